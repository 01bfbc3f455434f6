package collectives

import (
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/collectives/internal/keyed"
)

// A Group is a name and an ordered set of ranks, as one of them sees it. Ranks
// and roots count from zero within the group. Any goroutine may use it.
//
// A nil or zero Group has no ranks, and every call on it fails.
type Group struct {
	channelRef
	ch        *channel
	members   *keyed.Group
	whole     *team
	placement *placement // nil unless it has several hosts, and several ranks on one
}

// These let package vars reach the protocol. The aliases keep the embedded fields unexported.
type (
	channelRef = keyed.ChannelRef
	roleRef    = keyed.RoleRef
)

// valid reports whether g came from Open, Run or Sub.
func (g *Group) valid() bool { return g != nil && g.ch != nil }

// Rank returns the caller's rank within the group.
func (g *Group) Rank() int {
	if !g.valid() {
		return 0
	}
	return g.members.Rank()
}

// Size returns the number of ranks in the group.
func (g *Group) Size() int {
	if !g.valid() {
		return 0
	}
	return g.members.Size()
}

// Name returns "world" for the group of all ranks, and a path such as
// "world/evens" for the others.
func (g *Group) Name() string {
	if !g.valid() {
		return ""
	}
	return g.members.Name()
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
	if err := g.checkMembers(ranks); err != nil {
		return nil, fmt.Errorf("group %q: %w", g.Name()+"/"+name, err)
	}
	members, err := g.members.Sub(name, ranks)
	if err != nil {
		return nil, publicError(err)
	}
	return g.ch.group(members), nil
}

func (g *Group) checkMembers(ranks []int) error {
	listed := make(map[int]bool, len(ranks))
	for _, rank := range ranks {
		if err := checkRank("rank", rank, g.Size()); err != nil {
			return err
		}
		if listed[rank] {
			return fmt.Errorf("rank %d is listed twice", rank)
		}
		listed[rank] = true
	}
	if !slices.Contains(ranks, g.Rank()) {
		return fmt.Errorf("rank %d is not among the members %v; only they call Sub", g.Rank(), ranks)
	}
	return nil
}

// A Key names a meeting point within a group. Calls match only if their keys do.
type Key struct {
	group *Group // nil, or valid
	name  string
	roleRef
}

// Key returns the key of that name, which may be up to 1,024 bytes long. Making
// one costs nothing, and a finished key leaves nothing behind.
func (g *Group) Key(name string) Key {
	if !g.valid() {
		return Key{}
	}
	return Key{group: g, name: name}
}

// size returns the size of the key's group. The zero Key passes for a group of
// one, so that arguments can be checked before perform refuses it.
func (k Key) size() int { return max(k.group.Size(), 1) }

// isRank reports whether the caller is that rank of the key's group.
func (k Key) isRank(rank int) bool { return k.group != nil && k.group.Rank() == rank }
