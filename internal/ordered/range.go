package ordered

import (
	"context"
	"iter"
)

// Range is [Run] for the jobs f(first) up to f(end). Their context ends with the loop.
func Range[T any](ctx context.Context, first, end int, f func(context.Context, int) (T, error)) iter.Seq2[T, error] {
	return RangeWithin(ctx, unlimited, first, end, func(ctx context.Context, i int, _ func() error) (T, error) { return f(ctx, i) })
}

// RangeWithin is [Range] with the limit of [RunWithin]. The limit may fall after a job has begun,
// as when the job finds that it is large. Its awaitTurn then holds it back until it is within the limit.
func RangeWithin[T any](ctx context.Context, most func() int, first, end int,
	f func(ctx context.Context, i int, awaitTurn func() error) (T, error),
) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		// underWay has a channel for each job, oldest first, which is closed once its result has been consumed.
		var underWay []chan struct{}
		jobs := func(start func(Job[T]) bool) {
			for i := first; i < end; i++ {
				earlier := underWay
				underWay = append(underWay, make(chan struct{}))
				awaitTurn := func() error { return awaitAllBut(ctx, earlier, max(most(), 1)-1) }
				if !start(func() (T, error) { return f(ctx, i, awaitTurn) }) {
					return
				}
			}
		}
		RunWithin(ctx, most, jobs)(func(value T, err error) (more bool) {
			defer func() {
				if !more {
					stop() // the run is about to wait for its jobs, which may be waiting for their turn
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

// awaitAllBut waits until at most n of some channels, which close in order, are open.
func awaitAllBut(ctx context.Context, channels []chan struct{}, n int) error {
	if len(channels) <= n {
		return nil
	}
	select {
	case <-channels[len(channels)-n-1]:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
