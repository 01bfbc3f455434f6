package cpu

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

func (d *device[T]) Run(ctx context.Context, job stage.Job[T]) (time.Duration, error) {
	if err := stage.CheckJob(ctx, job); err != nil {
		return 0, err
	}
	s, err := d.schedule(job)
	if err != nil {
		return 0, err
	}
	if err := stage.CheckRows(job.In, s.in); err != nil {
		return 0, err
	}
	if job.Top != 0 && (!job.IDsOnly || !d.Info().FindsBest(job.Top, s.out)) {
		return 0, fmt.Errorf("this job can't find the best %d of %d classes", job.Top, s.out)
	}
	in, keep := newJobInput(job.In), s.out
	if job.IDsOnly {
		keep = 0
	}

	var busy atomic.Int64
	threads, running := errgroup.WithContext(ctx)
	team := newTeam[T](min(cap(d.threads), in.tiles()*s.mostParts))
	finished := make([]*threadOutput[T], len(team.members))
	for i := range finished {
		finished[i] = &threadOutput[T]{stage.Rows[T]{Width: keep, Values: d.spareOutputs.Get(), Best: sparse.Best[T]{Top: job.Top}}}
		defer func() { d.spareOutputs.Put(finished[i].Values) }()
		threads.Go(panics.Guard(func() error {
			pool := d.takeThread(i < in.tiles())
			if pool == nil {
				return nil
			}
			defer func() { d.threads <- pool }()
			start := time.Now()
			pool.fit(s.widest)
			team.members[i].work = &pool.work
			th := thread[T]{
				schedule: s, kernels: &d.kernels, pool: pool, member: &team.members[i], finished: finished[i],
				waiting: make([]*tile[T], len(s.stops)), steps: stepper[T]{kernel: d.kernels.step, best: selection[T]{screen: d.kernels.screen}},
			}
			th.runAll(running, in)
			busy.Add(int64(time.Since(start)))
			if s.mostParts > 1 {
				busy.Add(int64(th.member.help(func() bool { return d.queued.Load() > 0 })))
			}
			return nil
		}))
	}
	if err := cmp.Or(threads.Wait(), context.Cause(ctx)); err != nil {
		return 0, err
	}

	collect(job.Out, finished, s.out, job.Top)
	return time.Duration(busy.Load()) / time.Duration(cap(d.threads)), nil
}

// takeThread returns the pool of a thread that is not computing. If there is none,
// it waits for one only if told to, and otherwise returns nil.
func (d *device[T]) takeThread(wait bool) *pool[T] {
	select {
	case pool := <-d.threads:
		return pool
	default:
	}
	if !wait {
		return nil
	}
	d.queued.Add(1)
	defer d.queued.Add(-1)
	return <-d.threads
}
