package keyed

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
)

// WorldName is the name of the group of all ranks.
const WorldName = "world"

const worldID = 0

// A Group is a name and an ordered set of ranks, as one of them sees it. Exported
// methods of groups and calls count ranks from zero within the group.
type Group struct {
	ch   *Channel
	name string // its ancestors' names and its own, joined by slashes
	// nameID is a hash of the parent and the name. id is a hash of those and the members.
	// Frames carry id, so ranks that disagree on the members can never exchange data.
	// In the world, both are zero.
	nameID, id uint64
	roster

	// These are nil in the world.
	parent      *Group
	parentRanks []int       // each member's rank in the parent
	ranks       map[int]int // the inverse of worldRanks

	conflict *Conflict // guarded by ch.mu
}

// Rank returns the caller's rank.
func (g *Group) Rank() int { return g.rank }

// Size returns the number of members.
func (g *Group) Size() int { return g.size }

// Name returns a path such as "world/evens".
func (g *Group) Name() string { return g.name }

// IsWorld reports whether this is the group that [Channel.Start] returned.
func (g *Group) IsWorld() bool { return g.worldRanks == nil }

func (g *Group) rankOf(worldRank int) int {
	if g.IsWorld() {
		return worldRank
	}
	return g.ranks[worldRank]
}

// describe describes a member's call on a key.
func (g *Group) describe(key string, rank int, s Signature) CallInfo {
	return CallInfo{Signature: s, Group: g.name, Key: key, Rank: rank}
}

// Sub returns the group of the given ranks of g, which are distinct and include
// the caller. It waits for nobody. Calling it again returns the same group, or a
// [Conflict] if the ranks differ.
func (g *Group) Sub(name string, ranks []int) (*Group, error) {
	ch, sub := g.ch, g.newSub(name, ranks)
	ch.mu.Lock()
	known, err := ch.groups[sub.nameID], g.failureLocked()
	if known == nil && err == nil {
		ch.groups[sub.nameID] = sub
	}
	ch.mu.Unlock()
	switch {
	case err != nil:
		return nil, err
	case known == nil:
		g.declare(sub)
		return sub, nil
	case known.id != sub.id:
		return nil, &Conflict{sub.name, [2]int{g.rank, g.rank}, [2][]int{slices.Clone(known.parentRanks), sub.parentRanks}}
	}
	return known, nil
}

func (g *Group) newSub(name string, ranks []int) *Group {
	sub := &Group{
		ch: g.ch, name: g.name + "/" + name, parent: g,
		roster:      roster{slices.Index(ranks, g.rank), len(ranks), make([]int, len(ranks))},
		parentRanks: slices.Clone(ranks), ranks: make(map[int]int, len(ranks)),
	}
	for i, rank := range ranks {
		member := g.WorldRank(rank)
		sub.worldRanks[i], sub.ranks[member] = member, i
	}
	sub.nameID = digest(fmt.Appendf(nil, "%d %q", g.id, name))
	sub.id = digest(fmt.Appendf(nil, "%d %v", sub.nameID, ranks))
	return sub
}

func digest(b []byte) uint64 {
	sum := sha256.Sum256(b)
	return binary.LittleEndian.Uint64(sum[:])
}
