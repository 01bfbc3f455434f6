package cpu

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/stage"
)

func (d *device[T]) Run(ctx context.Context, job stage.Job[T]) (time.Duration, error) {
	if err := stage.CheckJob(ctx, job); err != nil {
		return 0, err
	}
	stops, widest, err := route(d.programs, job)
	if err != nil {
		return 0, err
	}
	if err := stage.CheckRows(job.In, stops[0].in); err != nil {
		return 0, err
	}
	in := newJobInput(job.In, stops[0].in)
	width := stops[len(stops)-1].out
	keep := width
	if job.IDsOnly {
		keep = 0
	}

	var busy atomic.Int64
	threads, running := errgroup.WithContext(ctx)
	finished := make([]*threadOutput[T], min(cap(d.threads), in.tiles()))
	for i := range finished {
		finished[i] = &threadOutput[T]{stage.Rows[T]{Width: keep, Values: d.spareOutputs.Get()}}
		defer func() { d.spareOutputs.Put(finished[i].Values) }()
		threads.Go(panics.Guard(func() error {
			pool := <-d.threads
			defer func() { d.threads <- pool }()
			start := time.Now()
			pool.fit(widest)
			th := thread[T]{
				kernels: &d.kernels, pool: pool, stops: stops, finished: finished[i],
				waiting: make([]*tile[T], len(stops)), live: make([]T, lanes[T]()), steps: stepper[T]{kernel: d.kernels.step},
			}
			for running.Err() == nil {
				t := in.next(pool, d.kernels.transpose)
				if t == nil {
					break
				}
				th.run(running, t, 0)
			}
			th.flush(running)
			busy.Add(int64(time.Since(start)))
			return nil
		}))
	}
	if err := cmp.Or(threads.Wait(), context.Cause(ctx)); err != nil {
		return 0, err
	}

	collect(job.Out, finished, width)
	return time.Duration(busy.Load()) / time.Duration(cap(d.threads)), nil
}
