package collectives

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
)

const worldName = "world"

// A Group is a name and an ordered set of ranks, as one of them sees it. Ranks
// and roots count from zero within the group. Any goroutine may use it.
type Group struct {
	ch   *channel
	name string // its ancestors' names and its own, joined by slashes
	// nameID identifies the name within its parent, and id the members too, so
	// that groups which disagree can never exchange data. The world's are zero.
	nameID, id uint64
	rank, size int

	// These are nil in the world.
	chosen  []int       // the parent's rank of each member
	members []int       // the world rank of each member
	ranks   map[int]int // the inverse of members

	conflict *GroupError // guarded by ch.mu
}

// A Key names a meeting point within a group. Calls match only if their keys do.
type Key struct {
	group *Group
	name  string
}

// Key returns the key of that name, which may be up to 1,024 bytes long. Making
// one costs nothing, and a finished key leaves nothing behind.
func (g *Group) Key(name string) Key {
	if !g.valid() {
		return Key{}
	}
	return Key{g, name}
}

// valid reports whether g came from Open, Run or Sub.
func (g *Group) valid() bool { return g != nil && g.ch != nil }

// Rank returns the caller's rank within the group.
func (g *Group) Rank() int {
	if !g.valid() {
		return 0
	}
	return g.rank
}

// Size returns the number of ranks in the group.
func (g *Group) Size() int {
	if !g.valid() {
		return 0
	}
	return g.size
}

// Name returns "world" for the group of all ranks, and a path such as
// "world/evens" for the others.
func (g *Group) Name() string {
	if !g.valid() {
		return ""
	}
	return g.name
}

func (g *Group) worldRank(rank int) int {
	if g.members == nil {
		return rank
	}
	return g.members[rank]
}

func (g *Group) rankOf(worldRank int) int {
	if g.members == nil {
		return worldRank
	}
	return g.ranks[worldRank]
}

// size returns the size of the key's group. The zero Key, which perform refuses,
// passes for a group of one until then.
func (k Key) size() int {
	if k.group == nil {
		return 1
	}
	return k.group.size
}

// isRank reports whether the caller is that rank of the key's group.
func (k Key) isRank(rank int) bool { return k.group != nil && k.group.rank == rank }

func (k Key) checkRank(role string, rank int) error {
	if rank < 0 || rank >= k.size() {
		return fmt.Errorf("%s %d is outside 0..%d", role, rank, k.size()-1)
	}
	return nil
}

// Sub returns the group of the given ranks of g, in that order. Only its members
// call Sub, and it waits for none of them. Calling it again returns the same
// group, which lasts as long as the channel.
//
// A name must mean the same members on every rank. If it doesn't, Sub or the
// calls on the group fail with a [GroupError].
func (g *Group) Sub(name string, ranks ...int) (*Group, error) {
	if !g.valid() {
		return nil, errNoGroup
	}
	sub, err := g.newSub(name, ranks)
	if err != nil {
		return nil, fmt.Errorf("group %q: %w", g.name+"/"+name, err)
	}
	ch := g.ch
	ch.mu.Lock()
	known, err := ch.groups[sub.nameID], ch.failureLocked()
	if known == nil && err == nil {
		ch.groups[sub.nameID] = sub
	}
	ch.mu.Unlock()
	switch {
	case err != nil:
		return nil, err
	case known == nil:
		ch.send(g.worldRank(0), frame{
			header:  header{kind: frameDeclare, id: sub.nameID},
			payload: encodeNotice(declaration{sub.name, g.rank, ranks}),
		})
		return sub, nil
	case known.id != sub.id:
		return nil, &GroupError{sub.name, [2]int{g.rank, g.rank}, [2][]int{slices.Clone(known.chosen), sub.chosen}}
	}
	return known, nil
}

func (g *Group) newSub(name string, ranks []int) (*Group, error) {
	sub := &Group{
		ch: g.ch, name: g.name + "/" + name, size: len(ranks),
		chosen: slices.Clone(ranks), ranks: make(map[int]int, len(ranks)),
	}
	for i, rank := range ranks {
		if err := g.Key(name).checkRank("rank", rank); err != nil {
			return nil, err
		}
		member := g.worldRank(rank)
		if _, twice := sub.ranks[member]; twice {
			return nil, fmt.Errorf("rank %d is listed twice", rank)
		}
		sub.members, sub.ranks[member] = append(sub.members, member), i
	}
	if sub.rank = slices.Index(ranks, g.rank); sub.rank < 0 {
		return nil, fmt.Errorf("rank %d is not among the members %v; only they call Sub", g.rank, ranks)
	}
	sub.nameID = digest(fmt.Appendf(nil, "%d %q", g.id, name))
	sub.id = digest(fmt.Appendf(nil, "%d %v", sub.nameID, ranks))
	return sub, nil
}

func digest(b []byte) uint64 {
	sum := sha256.Sum256(b)
	return binary.LittleEndian.Uint64(sum[:])
}
