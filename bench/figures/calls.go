package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	api "github.com/millrace-hpc/millrace"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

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
	now := s.peer("Millrace", "millrace", work.args(m, path)...)
	alone := program("Millrace on one thread", "env", "OMP_NUM_THREADS=1", built+"millrace", path, work.inputs, fmt.Sprint(work.runs))
	whole := ours("Millrace", "infer", "--network", path, "--activation", "relu", "--input", work.inputs)
	others := append([]*contender{alone}, dense...)
	if err := race(ctx, s.rounds, append(others, now, whole)...); err != nil {
		return err
	}
	s.compare("row", "One row", "Milliseconds", milliseconds, now, others...)
	add := s.table("loading", 1, "Loading and preparing", "Milliseconds")
	add(whole.name, figure(1e3*ready(whole)))
	return errors.Join(sameSums(0, now, alone), sameSums(1e-4, now, dense...))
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

func (s *session) manyCallers(ctx context.Context, path string) error {
	const rows = 1024
	batch := sparse.BatchOf[float32](denseRows(rows, 4096))
	return withPipeline(ctx, path, func(p *api.Pipeline[float32]) error {
		// callers is goroutines that take all of the rows between them, so many at a time.
		callers := func(name string, goroutines, each int) *contender {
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
		all := []*contender{
			callers("One, with all rows at once", 1, rows), callers("64, each with a row at a time", 64, 1), callers("One, with a row at a time", 1, 1),
		}
		if err := race(ctx, s.rounds, all...); err != nil {
			return err
		}
		add := s.table("callers", 1, "Goroutines that call `Infer`", "Milliseconds a row", "Share of the full rate")
		for _, c := range all {
			add(c.name, figure(1e3*seconds(c)/rows), percent(seconds(all[0])/seconds(c)))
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
			var all []*contender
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
				making, inferring := seconds(pair[0]), seconds(pair[1])
				add(fmt.Sprint(100-kept, "%"), pair[0].name, figure(1e3*making), figure(1e3*inferring), rounded(making/inferring, 2))
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}
