package transport

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// Ranks arrive, and their signals are delivered, in a random order.
func TestBarrierReleasesEachRankOnceAllHaveArrived(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for size := 1; size <= 33; size++ {
		var events []func()
		arrived, signals := 0, 0
		barriers, releases := make([]*Barrier, size), make([]int, size)
		for rank := range size {
			barriers[rank] = NewBarrier(rank, size, BarrierSignals{
				Arrive:  func(parent int) { events, signals = append(events, barriers[parent].Arrive), signals+1 },
				Release: func(child int) { events, signals = append(events, barriers[child].Release), signals+1 },
				Released: func() {
					require.Equal(t, size, arrived)
					releases[rank]++
				},
			})
			events = append(events, func() {
				arrived++
				barriers[rank].Arrive()
			})
		}
		for len(events) > 0 {
			i := random.IntN(len(events))
			next := events[i]
			events = slices.Delete(events, i, i+1)
			next()
		}
		require.Equal(t, slices.Repeat([]int{1}, size), releases)
		require.Equal(t, 2*(size-1), signals)
	}
}
