package main

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	api "github.com/millrace-hpc/millrace"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// calls measures what surrounds the kernels: a single row, many callers, and loading.
func calls(ctx context.Context, s *session) error {
	m, path := newModel(4096, 10), s.scratchFile("model.safetensors")
	if err := m.writeTorch(path); err != nil {
		return err
	}
	if err := s.oneRow(ctx, m, path); err != nil {
		return err
	}
	return s.manyCallers(ctx, path)
}

func (s *session) oneRow(ctx context.Context, m *model, path string) error {
	work, err := s.newWorkload(ctx, 1, m.widths[0], 31)
	if err != nil {
		return err
	}
	peers, err := s.densePeers(work, m, path)
	if err != nil {
		return err
	}
	packed, row := s.scratchFile("packed.safetensors"), s.scratchFile("row.safetensors")
	if err := errors.Join(command(ctx, "convert", "--network", path, "--activation", "relu", "--out", packed),
		files.ConvertInputs(ctx, row, work.inputs, files.Options{})); err != nil {
		return err
	}
	one := work.onMillrace(path)
	now := s.library(one)
	alone := program("Millrace on one thread", "env", "OMP_NUM_THREADS=1", built+"millrace", one.String())
	peers = append(peers, s.python(modelCase{Method: csrWeights, Network: packed, Inputs: row, Runs: work.runs}))
	whole := ours("Millrace", "infer", "--network", path, "--activation", "relu", "--input", work.inputs)
	others := append([]*contender{alone}, peers...)
	if err := race(ctx, s.rounds, append(others, now, whole)...); err != nil {
		return err
	}
	s.compare("row", "One row", "Milliseconds", milliseconds, now, others...)
	add := s.table("loading", 1, "Loading and preparing", "Milliseconds")
	add(whole.name, ready(whole).times(1e3).String())
	return errors.Join(sameSums(0, now, alone), sameSums(1e-4, now, peers...))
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
	const rows = 512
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
		add := s.table("callers", 1, "Goroutines that call `Infer`", "Milliseconds a row", "Time ÷ the first's")
		perRow := func(c *contender) string { return milliseconds(c).times(1.0 / rows).String() }
		add(all[0].name, perRow(all[0]), "")
		for _, c := range all[1:] {
			add(c.name, perRow(c), ratioOf(seconds(c), seconds(all[0])).String())
		}
		return nil
	})
}
