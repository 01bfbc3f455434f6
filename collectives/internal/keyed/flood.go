package keyed

import (
	"math/bits"
	"slices"
)

// A frame that every member of a group must get is flooded: each member passes it to its
// neighbours when it first gets it. They are the members 1, 2, 4 … places to either side.
// So the frame reaches all within log₂ n steps, and costs each rank at most 2 log₂ n sends.
// Every member is reached by several paths, so ranks that have stopped don't hold it up.

// A roster is a group's members, and the caller's place among them.
type roster struct {
	rank, size int
	worldRanks []int // nil in the world
}

// rosterOf returns the roster of some world ranks, or of the world for nil. A notice lists its
// group's members, since a rank must pass it on even if it has not yet called Sub for that group.
func (ch *Channel) rosterOf(worldRanks []int) roster {
	if worldRanks == nil {
		return roster{rank: ch.rank, size: ch.size}
	}
	return roster{slices.Index(worldRanks, ch.rank), len(worldRanks), worldRanks}
}

// WorldRank returns a member's rank in the whole channel.
func (r roster) WorldRank(rank int) int {
	if r.worldRanks == nil || rank == AnyRank {
		return rank
	}
	return r.worldRanks[rank]
}

// offset returns the world rank of the member so many places after this one, wrapping round.
func (r roster) offset(places int) int { return r.WorldRank((r.rank + places + r.size) % r.size) }

// doublings returns ⌈log₂ size⌉.
func (r roster) doublings() int { return bits.Len(uint(r.size - 1)) }

// flood sends a frame to this rank's neighbours.
func (ch *Channel) flood(r roster, f *frame) {
	var neighbours []int
	for distance := 1; distance < r.size; distance *= 2 {
		neighbours = append(neighbours, r.offset(distance), r.offset(-distance))
	}
	slices.Sort(neighbours)
	for _, rank := range slices.Compact(neighbours) {
		ch.send(ch.peer(rank), f)
	}
}

// An announcement is a frame to flood, and the members who must all get it.
type announcement struct {
	members roster
	frame   *frame
}

// announceAndUnlock floods what this rank has just recorded under ch.mu. Recording it may have
// ended the rank's calls, and so let Close begin. ch.announcing keeps the links open until the flood is sent.
func (ch *Channel) announceAndUnlock(all ...announcement) {
	ch.announcing++
	ch.mu.Unlock()
	defer func() {
		ch.mu.Lock()
		defer ch.mu.Unlock()
		ch.announcing--
		ch.changed.Broadcast()
	}()
	for _, n := range all {
		ch.flood(n.members, n.frame)
	}
}
