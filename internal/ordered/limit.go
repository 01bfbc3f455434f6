package ordered

import (
	"context"
	"iter"
)

type (
	limitKey struct{}
	placeKey struct{}
)

// WithLimit makes [RunLarge] hold no more results at once than most returns, but at least one.
func WithLimit(ctx context.Context, most func() int) context.Context {
	return context.WithValue(ctx, limitKey{}, most)
}

func limitOf(ctx context.Context) int {
	if most, limited := ctx.Value(limitKey{}).(func() int); limited {
		return max(min(most(), maxAhead), 1)
	}
	return maxAhead
}

// RunLarge is [Run] for results as large as layers, of which there may be room for only a few.
func RunLarge[T any](ctx context.Context, jobs iter.Seq[Job[T]]) iter.Seq2[T, error] {
	return run(ctx, jobs, func() int { return limitOf(ctx) })
}

// A place is a job's position in a [Range]. It has a channel for each job that was under way
// when this one began, oldest first, which is closed once that job's result has been consumed.
type place []chan struct{}

// Range is [RunLarge] for the jobs f(first) up to f(end). Their context ends with the loop.
func Range[T any](ctx context.Context, first, end int, f func(context.Context, int) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		var underWay place
		jobs := func(start func(Job[T]) bool) {
			for i := first; i < end; i++ {
				ctx := context.WithValue(ctx, placeKey{}, underWay)
				if underWay = append(underWay, make(chan struct{})); !start(func() (T, error) { return f(ctx, i) }) {
					return
				}
			}
		}
		RunLarge(ctx, jobs)(func(value T, err error) (more bool) {
			defer func() {
				if !more {
					stop() // the run is about to wait for its jobs, which may be waiting for room
				}
			}()
			if more = yield(value, err) && err == nil; more {
				close(underWay[0])
				underWay = underWay[1:]
			}
			return more
		})
	}
}

// AwaitRoom holds back a job of a [Range] until it is within the limit, which may have
// fallen since the job began. A job calls it once it has made its size known.
func AwaitRoom(ctx context.Context) error {
	earlier, _ := ctx.Value(placeKey{}).(place)
	if last := len(earlier) - limitOf(ctx); last >= 0 {
		select {
		case <-earlier[last]:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
