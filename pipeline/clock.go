package pipeline

import (
	"context"
	"math"
	"time"

	"github.com/millrace-hpc/millrace/collectives"
)

// clockRounds is how many round trips measure one rank's clock.
const clockRounds = 8

// clockOffsets returns, on rank 0, what to add to each rank's time to get its
// own. It takes a rank's reading as made midway through the shortest round
// trip (Cristian's method), so the error is under half of that trip.
func (e *endpoint[T]) clockOffsets(ctx context.Context) ([]time.Duration, error) {
	key := e.key("clock")
	if e.group.Rank() != 0 {
		for range clockRounds {
			if _, _, err := collectives.Recv[int64](ctx, key, 0); err != nil {
				return nil, err
			}
			if err := collectives.Send(ctx, key, 0, []int64{int64(e.now())}); err != nil {
				return nil, err
			}
		}
		return nil, nil
	}

	offsets := make([]time.Duration, e.group.Size())
	for rank := 1; rank < len(offsets); rank++ {
		shortest := time.Duration(math.MaxInt64)
		for range clockRounds {
			var theirs [1]int64
			asked := e.now()
			if err := collectives.Send(ctx, key, rank, []int64{}); err != nil {
				return nil, err
			}
			if _, _, err := collectives.RecvInto(ctx, key, rank, theirs[:]); err != nil {
				return nil, err
			}
			if trip := e.now() - asked; trip < shortest {
				shortest, offsets[rank] = trip, asked+trip/2-time.Duration(theirs[0])
			}
		}
	}
	return offsets, nil
}
