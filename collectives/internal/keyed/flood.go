package keyed

import (
	"math/bits"
	"slices"
)

// News that every member of a group must hear is flooded: each member passes it to
// its neighbours when it first hears it. They are the ranks 1, 2, 4 … places to
// either side, so news arrives within log₂ n steps and costs each rank at most
// 2 log₂ n frames. It is a binomial tree from every rank at once, and so gets round
// ranks that have stopped.

// A roster is a group's members, and the caller's place among them.
type roster struct {
	rank, size int
	worldRanks []int // nil in the world
}

// rosterOf returns this rank's place among the members that a notice lists. It must
// pass the notice on even if it has yet to make their group.
func (ch *Channel) rosterOf(worldRanks []int) roster {
	if worldRanks == nil {
		return roster{rank: ch.rank, size: ch.size}
	}
	return roster{slices.Index(worldRanks, ch.rank), len(worldRanks), worldRanks}
}

func (r roster) worldRank(rank int) int {
	if r.worldRanks == nil || rank == AnyRank {
		return rank
	}
	return r.worldRanks[rank]
}

// ahead returns the world rank of the member so many places on, round the group.
func (r roster) ahead(places int) int { return r.worldRank((r.rank + places + r.size) % r.size) }

// doublings returns ⌈log₂ size⌉.
func (r roster) doublings() int { return bits.Len(uint(r.size - 1)) }

// flood sends a frame to this rank's neighbours.
func (ch *Channel) flood(r roster, f *frame) {
	var neighbours []int
	for distance := 1; distance < r.size; distance *= 2 {
		neighbours = append(neighbours, r.ahead(distance), r.ahead(-distance))
	}
	slices.Sort(neighbours)
	for _, rank := range slices.Compact(neighbours) {
		ch.send(ch.peer(rank), f)
	}
}

// news is a frame, and the members who must all hear it.
type news struct {
	members roster
	frame   *frame
}

// announceAndUnlock floods news that this rank has just recorded under ch.mu. That
// may have ended its calls, and Close must not overtake the news.
func (ch *Channel) announceAndUnlock(all ...news) {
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
