package bench

import (
	"context"
	"time"

	"github.com/millrace-hpc/millrace/mpi"
)

// An overlap is computing that is done while a nonblocking collective is under way.
type overlap struct {
	length time.Duration // to compute for in each step
	tests  int           // of the request, at even intervals meanwhile
	spent  time.Duration // computing, in all steps
}

// finish keeps the core busy, and then waits for the request.
func (o *overlap) finish(ctx context.Context, request *mpi.Request) error {
	for part := 0; part <= o.tests && o.length > 0; part++ {
		if part > 0 {
			if _, _, err := request.Test(); err != nil {
				return err
			}
		}
		var took time.Duration
		for start := time.Now(); took <= o.length/time.Duration(o.tests+1); {
			took = time.Since(start)
		}
		o.spent += took
	}
	_, err := request.Wait(ctx)
	return err
}

// timeOverlap follows the timing of the collective alone. As OSU does, it then
// computes for that long in each step, and finds how much of the collective that hides.
func (r *run) timeOverlap(ctx context.Context, row *Row, b *benchmark, l loop, alone timing) error {
	l.overlap.length = time.Duration(alone.mean * float64(time.Microsecond))
	overall, err := r.time(ctx, l, row.Iterations, true)
	if err != nil {
		return err
	}
	row.Compute, row.PureComm = new(microseconds(l.overlap.spent)/float64(row.Iterations)), new(alone.mean)
	if err := r.summarise(ctx, row, b, l, overall); err != nil {
		return err
	}
	row.Overlap = new(min(max(100 - 100*(row.Average-*row.Compute) / *row.PureComm, 0), 100))
	return nil
}
