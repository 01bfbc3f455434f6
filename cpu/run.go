package cpu

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/internal/stage"
)

func (d *device[T]) Run(ctx context.Context, job stage.Job[T]) (time.Duration, error) {
	stops, widest, err := route(d.programs, job)
	if err != nil {
		return 0, err
	}
	in, err := newIntake(job.In, stops[0].in)
	if err != nil {
		return 0, err
	}
	width := stops[len(stops)-1].out
	keep := width
	if job.IDsOnly {
		keep = 0
	}

	var busy atomic.Int64
	var threads sync.WaitGroup
	finished := make([]*harvest[T], min(cap(d.threads), in.tiles()))
	for i := range finished {
		finished[i] = &harvest[T]{stage.Rows[T]{Width: keep, Values: d.harvests.Get()}}
		defer func() { d.harvests.Put(finished[i].Values) }()
		threads.Go(func() {
			pool := <-d.threads
			defer func() { d.threads <- pool }()
			start := time.Now()
			pool.fit(widest)
			w := walker[T]{
				kernels: &d.kernels, pool: pool, stops: stops, finished: finished[i],
				waiting: make([]*tile[T], len(stops)), live: make([]T, lanes[T]()),
			}
			for ctx.Err() == nil {
				t := in.next(pool, d.kernels.transpose)
				if t == nil {
					break
				}
				w.walk(ctx, t, 0)
			}
			w.flush(ctx)
			busy.Add(int64(time.Since(start)))
		})
	}
	threads.Wait()
	if err := context.Cause(ctx); err != nil {
		return 0, err
	}

	collect(job.Out, finished, width)
	return time.Duration(busy.Load()) / time.Duration(cap(d.threads)), nil
}
