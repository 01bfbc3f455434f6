package bench

import (
	"context"
	"time"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/mpi"
)

// An overlap is computing that is done while a nonblocking collective is under way.
type overlap struct {
	length time.Duration // to compute for in each step
	spent  time.Duration // computing, in all steps
}

// compute keeps the core busy, and tests the request at even intervals.
func (o *overlap) compute(request *mpi.Request, tests int) error {
	for part := 0; part <= tests && o.length > 0; part++ {
		if part > 0 {
			if _, _, err := request.Test(); err != nil {
				return err
			}
		}
		var took time.Duration
		for start := time.Now(); took <= o.length/time.Duration(tests+1); {
			took = time.Since(start)
		}
		o.spent += took
	}
	return nil
}

func iallreduce(r *run, size int) loop {
	send, recv := raw.Slice[float32](r.buffer(size)), raw.Slice[float32](r.buffer(size))
	o := new(overlap)
	l := collectiveLoop(r, send,
		func(ctx context.Context) error {
			request, err := mpi.Iallreduce(r.comm, send, recv, mpi.Sum)
			if err == nil {
				err = o.compute(request, r.TestCalls)
			}
			if err == nil {
				_, err = request.Wait(ctx)
			}
			return err
		},
		func(i int) error { return expect(recv, 0, r.ranks, i, 0) })
	l.overlap = o
	return l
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
	if err := r.summariseRanks(ctx, row, b, overall); err != nil {
		return err
	}
	row.Overlap = new(min(max(100 - 100*(row.Average-*row.Compute) / *row.PureComm, 0), 100))
	return nil
}
