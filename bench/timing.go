package bench

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

// A loop is the work of a benchmark at one size. Iteration i belongs to thread i%threads.
type loop struct {
	threads int
	bytes   int // that a step of a stream moves
	step    func(ctx context.Context, thread, i int) error
	// Around each step, outside its time, when validating:
	before, after func(thread, i int) error

	finish  func() error // if not nil, it follows the last step
	overlap *overlap     // nil unless the step is a nonblocking collective
}

// A timing is in microseconds an iteration.
type timing struct {
	mean float64
	each []float64 // nil unless some column needs it
}

// time makes n iterations. It reads the clock around each only if it must,
// since that takes a tenth of a small ping-pong.
func (r *run) time(ctx context.Context, l loop, n int, fenced bool) (timing, error) {
	var t timing
	if r.Full || r.percentiles() != nil {
		t.each = make([]float64, n)
	}
	singly := fenced || r.Validate || t.each != nil
	spent := make([]time.Duration, l.threads)
	work := func(ctx context.Context, thread int) error {
		epoch := time.Now()
		if !singly {
			for i := thread; i < n; i += l.threads {
				if err := l.step(ctx, thread, i); err != nil {
					return err
				}
			}
			spent[thread] = time.Since(epoch)
			return nil
		}
		for i := thread; i < n; i += l.threads {
			took, err := r.timeStep(ctx, l, thread, i, fenced, epoch)
			if err != nil {
				return err
			}
			if spent[thread] += took; t.each != nil {
				t.each[i] = microseconds(took)
			}
		}
		return nil
	}

	var err error
	if l.threads == 1 {
		err = work(ctx, 0)
	} else {
		group, ctx := errgroup.WithContext(ctx)
		for thread := range l.threads {
			group.Go(func() error { return work(ctx, thread) })
		}
		err = group.Wait()
	}
	for _, d := range spent {
		t.mean += microseconds(d) / float64(n)
	}
	return t, err
}

// timeStep measures from an epoch because time.Since reads one clock, and time.Now two.
func (r *run) timeStep(ctx context.Context, l loop, thread, i int, fenced bool, epoch time.Time) (time.Duration, error) {
	if r.Validate {
		if err := l.before(thread, i); err != nil {
			return 0, err
		}
	}
	if fenced {
		if err := r.layer.barrier(ctx); err != nil {
			return 0, err
		}
	}
	start := time.Since(epoch)
	err := l.step(ctx, thread, i)
	took := time.Since(epoch) - start
	if err == nil && r.Validate {
		err = l.after(thread, i)
	}
	return took, err
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
