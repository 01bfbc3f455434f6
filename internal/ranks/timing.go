package ranks

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// A ChannelTime is the seconds that the channel takes for a message, and for each of its bytes.
type ChannelTime struct{ Message, Byte float64 }

// TimeChannel times messages to the next rank if sends is set, and answers those of
// the rank before if echoes is. Even ranks send first, so that no rank waits for a chain of others.
func TimeChannel(ctx context.Context, group *collectives.Group, sends, echoes bool) (t ChannelTime, err error) {
	const rounds, long = 3, 128 << 10 // few bytes, since a run may never use the link
	if !sends && !echoes {
		return t, nil
	}
	key, rank, buffer := group.Key("millrace timing"), group.Rank(), make([]byte, long)
	ask := func(bytes int) (best time.Duration) {
		best = math.MaxInt64
		for i := 0; i < rounds && err == nil; i++ {
			began := time.Now()
			if err = collectives.Send(ctx, key, rank+1, buffer[:bytes]); err == nil {
				_, _, err = collectives.RecvInto(ctx, key, rank+1, buffer[:1])
			}
			best = min(best, time.Since(began))
		}
		return best
	}
	for turn := range 2 {
		if mine := turn == rank%2; mine && sends {
			longTrip, shortTrip := ask(long), ask(1)
			t = ChannelTime{Message: shortTrip.Seconds() / 2, Byte: max(longTrip-shortTrip, 0).Seconds() / long}
		} else if !mine && echoes {
			for i := 0; i < 2*rounds && err == nil; i++ {
				if _, _, err = collectives.RecvInto(ctx, key, rank-1, buffer); err == nil {
					err = collectives.Send(ctx, key, rank-1, buffer[:1])
				}
			}
		}
	}
	return t, err
}

// TimeLinks opens links as [OpenLinks] does, times them and closes them. It returns how long this rank's
// device takes to read a slot of the rank before, or zero if they have no link, and the WhyNot of [Links].
func TimeLinks[T sparse.Float](ctx context.Context, group *collectives.Group, device stage.Device[T], t Traffic) (inlet time.Duration, whyNot string, err error) {
	l, err := OpenLinks(ctx, group, device, t)
	if err != nil {
		return 0, "", err
	}
	if timer, ok := device.(stage.InletTimer); ok && l.receiving {
		if inlet, err = timer.TimeInlet(); err != nil {
			return 0, "", err
		}
	}
	return inlet, cmp.Or(l.WhyNot, t.NeedsHost), l.Close(ctx)
}
