// Package ordered runs work in parallel and delivers its results in order.
package ordered

import (
	"context"
	"iter"
	"runtime"

	"github.com/millrace-hpc/millrace/internal/panics"
)

// maxAhead bounds the results held at once, which may each be a large layer.
const maxAhead = 16

// A Job makes one result.
type Job[T any] func() (T, error)

// Run starts jobs a few ahead of its consumer, each on a goroutine of its own,
// and yields their results in order. It stops after the first error, and no
// job outlives the loop. The jobs are drawn on the consumer's goroutine.
// A job that panics gives a [*panics.Error].
func Run[T any](ctx context.Context, jobs iter.Seq[Job[T]]) iter.Seq2[T, error] {
	return RunWithin(ctx, unlimited, jobs)
}

func unlimited() int { return maxAhead }

// RunWithin is [Run] for large results. It holds no more at once than most returns, but at least one.
func RunWithin[T any](ctx context.Context, most func() int, jobs iter.Seq[Job[T]]) iter.Seq2[T, error] {
	type result struct {
		value T
		err   error
	}
	return func(yield func(T, error) bool) {
		var running []chan result
		defer func() {
			for _, done := range running {
				<-done
			}
		}()
		deliver := func() bool {
			r := <-running[0]
			running = running[1:]
			if ctx.Err() != nil {
				r = result{err: context.Cause(ctx)}
			}
			return yield(r.value, r.err) && r.err == nil
		}

		ahead := min(2*runtime.GOMAXPROCS(0), maxAhead)
		for job := range jobs {
			done := make(chan result, 1)
			running = append(running, done)
			go func() {
				var r result
				r.err = panics.Catch(func() (err error) { r.value, err = job(); return err })
				done <- r
			}()
			for len(running) >= max(min(ahead, most()), 1) {
				if !deliver() {
					return
				}
			}
		}
		for len(running) > 0 && deliver() { //nolint:revive // the condition does the work
		}
	}
}

// Fail returns a job that ends a run with err, after the results before it.
func Fail[T any](err error) Job[T] {
	return func() (none T, _ error) { return none, err }
}
