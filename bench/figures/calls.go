package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	api "github.com/millrace-hpc/millrace"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

func init() { register(section{name: "calls", place: 27, rounds: 5, measure: calls}) }

// calls measures what surrounds the kernels: a single row, many callers, loading, and making a batch.
func calls(ctx context.Context, s *session) error {
	m, path := newModel(4096, 10), s.scratchFile("model.safetensors")
	if err := m.writeTorch(path); err != nil {
		return err
	}
	if err := s.oneRow(ctx, m, path); err != nil {
		return err
	}
	if err := s.manyCallers(ctx, path); err != nil {
		return err
	}
	return s.makingBatches(ctx)
}

func (s *session) oneRow(ctx context.Context, m *model, path string) error {
	work, err := s.newWorkload(ctx, 1, m.widths[0], 51)
	if err != nil {
		return err
	}
	dense, err := s.densePeers(work, m, path)
	if err != nil {
		return err
	}
	now, then := work.onPeer("Millrace", "millrace", path, m), s.prunedPeer(work, "millrace-"+before, path, m)
	alone := program("Millrace on one thread", "env", "OMP_NUM_THREADS=1", built+"millrace", path, work.inputs, fmt.Sprint(work.runs))
	others := append([]*engine{alone, then}, dense...)
	if err := race(ctx, s.rounds, installed(append(others, now))...); err != nil {
		return err
	}
	add := s.table("row", 1, "One row", "Milliseconds", "Time ÷ Millrace's")
	add(now.name, figure(1e3*seconds(now)), "")
	for _, e := range ran(others...) {
		add(title(e), figure(1e3*seconds(e)), figure(seconds(e)/seconds(now)))
	}
	if err := errors.Join(sameSums(0, now, alone, then), sameSums(1e-4, now, dense...)); err != nil {
		return err
	}
	return s.loading(ctx, "infer", "--network", path, "--activation", "relu", "--input", work.inputs)
}

// loading times the command until it is ready to infer.
func (s *session) loading(ctx context.Context, args ...string) error {
	all := []*engine{ours("Millrace", args...)}
	if then := built + "command-" + before; exists(then) {
		all = append(all, program("Release "+before, slices.Concat([]string{then}, args, onAllThreads)...))
	}
	if err := race(ctx, s.rounds, all...); err != nil {
		return err
	}
	ready := func(e *engine) float64 { return e.median(func(r inference) float64 { return r.Load + r.Prepare }) }
	add := s.table("loading", 1, "Loading and preparing", "Milliseconds", "Time ÷ Millrace's")
	add(all[0].name, figure(1e3*ready(all[0])), "")
	for _, e := range all[1:] {
		add(e.name, figure(1e3*ready(e)), figure(ready(e)/ready(all[0])))
	}
	return nil
}

// withPipeline opens a model in this process.
func withPipeline(ctx context.Context, path string, use func(*api.Pipeline[float32]) error) error {
	network, err := files.OpenNetwork(path, files.Options{Activation: files.ReLU})
	if err != nil {
		return err
	}
	defer network.Close()
	p, err := api.Open(ctx, network, api.Options[float32]{Device: api.CPU, Threads: threads})
	if err != nil {
		return err
	}
	return errors.Join(use(p), p.Close())
}

func elapsed(c *contender[time.Duration]) float64 { return c.median(time.Duration.Seconds) }

func (s *session) manyCallers(ctx context.Context, path string) error {
	const rows = 1024
	batch := sparse.BatchOf[float32](denseRows(rows, 4096))
	return withPipeline(ctx, path, func(p *api.Pipeline[float32]) error {
		// callers is goroutines that take all of the rows between them, so many at a time.
		callers := func(name string, goroutines, each int) *contender[time.Duration] {
			return timed(name, func(ctx context.Context) error {
				group, ctx := errgroup.WithContext(ctx)
				for g := range goroutines {
					group.Go(func() (err error) {
						for first := g * each; first < rows && err == nil; first += goroutines * each {
							var part *sparse.Batch[float32]
							if part, err = batch.Slice(first, first+each); err == nil {
								_, err = p.Infer(ctx, part)
							}
						}
						return err
					})
				}
				return group.Wait()
			})
		}
		all := []*contender[time.Duration]{
			callers("One, with all rows at once", 1, rows), callers("64, each with a row at a time", 64, 1), callers("One, with a row at a time", 1, 1),
		}
		if err := race(ctx, s.rounds, all...); err != nil {
			return err
		}
		add := s.table("callers", 1, "Goroutines that call `Infer`", "Milliseconds a row", "Share of the full rate")
		for _, c := range all {
			add(c.name, figure(1e3*elapsed(c)/rows), percent(elapsed(all[0])/elapsed(c)))
		}
		return nil
	})
}

func (s *session) makingBatches(ctx context.Context) error {
	const rows, width = 4096, 1024
	x, path := denseRows(rows, width), s.scratchFile("small.safetensors")
	add := s.table("batches", 1, "Pruned", "Made by", "Making, milliseconds", "`Infer`, milliseconds", "Ratio")
	for _, kept := range []int{20, 10} {
		if err := newModel(width, kept).writeTorch(path); err != nil {
			return err
		}
		if err := withPipeline(ctx, path, func(p *api.Pipeline[float32]) error {
			var all []*contender[time.Duration]
			contend := func(name string, batchOf func() sparse.Inputs[float32]) {
				var batch sparse.Inputs[float32]
				all = append(all, timed(name, func(context.Context) error { batch = batchOf(); return nil }),
					timed("Infer", func(ctx context.Context) error { _, err := p.Infer(ctx, batch); return err }))
			}
			contend("`BatchOf`", func() sparse.Inputs[float32] { return sparse.BatchOf[float32](x) })
			contend("`DenseBatchOf`", func() sparse.Inputs[float32] { return sparse.DenseBatchOf[float32](x) })
			if err := race(ctx, 3*s.rounds, all...); err != nil {
				return err
			}
			for pair := range slices.Chunk(all, 2) {
				making, inferring := elapsed(pair[0]), elapsed(pair[1])
				add(fmt.Sprint(100-kept, "%"), pair[0].name, figure(1e3*making), figure(1e3*inferring), rounded(making/inferring, 2))
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}
