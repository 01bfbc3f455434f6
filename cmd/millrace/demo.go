package main

import (
	"context"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/source"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

// The demo's network neither dies nor saturates, so any fault shows in its output.
const (
	demoNeurons, demoLayers, demoRows = 512, 24, 2000
	demoRanks                         = 3
	demoTolerance                     = 1e-4
)

func newDemo() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Generate a network and inputs, run them, and check against the reference",
		Args:    cobra.NoArgs,
		PreRunE: refuseOverwrites,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return onRanks(cmd, &f, func(ctx context.Context, group *collectives.Group) error {
				if group == nil && f.ranks == 0 {
					f.ranks = max(demoRanks, min(f.stages, maxRanks))
				}
				if f.double {
					return demo[float64](ctx, cmd, &f, group)
				}
				return demo[float32](ctx, cmd, &f, group)
			})
		},
	}
	f.register(cmd)
	f.registerShape(cmd)
	return cmd
}

func demo[T sparse.Float](ctx context.Context, cmd *cobra.Command, f *runFlags, group *collectives.Group) error {
	spec, err := newSpec[T](cmd, f, group)
	if err != nil {
		return err
	}
	if spec.Network, err = generate.Random(demoNeurons, demoLayers, 1); err != nil {
		return err
	}
	inputs, err := inMemory(generate.Inputs[T](demoRows, demoNeurons, 1))
	if err != nil {
		return err
	}
	var outputs []*sparse.Output[T]
	spec.Inputs = func() (sparse.Inputs[T], error) { return inputs, nil }
	spec.Inspect = func(out *sparse.Output[T]) { outputs = append(outputs, out) }
	report, err := runJob(ctx, cmd, spec)
	if report == nil {
		return err
	}

	want, err := sparse.Reference(ctx, spec.Network, inputs.Batch)
	if err != nil {
		return err
	}
	rows, worst := 0, 0.0
	for _, out := range outputs {
		for i := range out.Rows {
			for j := range out.Width {
				worst = max(worst, math.Abs(out.At(i, j)-want.At(rows, j)))
			}
			rows++
		}
	}
	if rows != demoRows || !(worst <= demoTolerance) {
		return fmt.Errorf("%d of %d rows came back, and differ from the reference by up to %g", rows, demoRows, worst)
	}
	if err := printReport(cmd.OutOrStdout(), report, f.json); err != nil || f.json {
		return err
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "All %d activations match the float64 reference, to within %.1g.\n", rows*want.Width, worst)
	return err
}

// generated are inputs that have all been made, so that none is made in a timed
// run. Unlike a bare batch, the pipeline need not check them.
type generated[T sparse.Float] struct{ *sparse.Batch[T] }

func (g generated[T]) Source() source.Inputs[T] { return source.Inputs[T]{Self: g} }

func inMemory[T sparse.Float](inputs sparse.Inputs[T], err error) (generated[T], error) {
	if err != nil {
		return generated[T]{}, err
	}
	rows, _ := inputs.Dims()
	all, err := inputs.Slice(0, rows)
	return generated[T]{all}, err
}
