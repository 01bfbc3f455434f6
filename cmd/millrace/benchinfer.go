package main

import (
	"context"
	"fmt"
	"math"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/job"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

const (
	challengeRows = 60000
	sweepColumns  = "%-9v %7v %6v %8v %7v %11v %13v %13v\n"
)

type sweepFlags struct {
	runFlags
	neurons, layers, rankCounts, batches []int
	pattern, mnist, truth                string
	rows                                 int
	seed                                 uint64
}

func newBenchInfer() *cobra.Command {
	f := &sweepFlags{neurons: []int{1024}, layers: []int{120}, rankCounts: []int{0}, batches: []int{0}, rows: challengeRows}
	cmd := &cobra.Command{
		Use:   "infer",
		Short: "Time generated networks, over sizes, ranks and batch sizes",
		Long: `Time generated networks, for each combination of the listed values.

Layers are made in memory as they are loaded, so no size needs a download.
With --mnist, the inputs are the Graph Challenge's. With --json, each run's
report is one line.`,
		Example: "  millrace bench infer --neurons 1024,4096 --layers 120,480 --mnist train-images-idx3-ubyte.gz",
		Args:    cobra.NoArgs,
		PreRunE: refuseOverwrites,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.validate(cmd); err != nil {
				return err
			}
			return onRanks(cmd, &f.runFlags, func(ctx context.Context, group *collectives.Group) error {
				if f.double {
					return sweep[float64](ctx, cmd, f, group)
				}
				return sweep[float32](ctx, cmd, f, group)
			})
		},
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.Func("neurons", "widths `N,...` (default 1024)", setCounts(&f.neurons, sparse.MaxWidth))
	flags.Func("layers", "depths `L,...` (default 120)", setCounts(&f.layers, math.MaxInt32))
	flags.Func("ranks", "ranks `N,...` in this process, where there is no launcher (default 1)", setCounts(&f.rankCounts, maxRanks))
	flags.Func("batch", "batch sizes `N,...` (default chosen from the devices and inputs)", setCounts(&f.batches, math.MaxInt32))
	flags.StringVar(&f.pattern, "pattern", "radixnet", "`radixnet|random`")
	flags.StringVar(&f.mnist, "mnist", "", "make the inputs from the MNIST images in `FILE`")
	flags.Func("rows", "make `R` random inputs (default 60000)", setCount(&f.rows, math.MaxInt32))
	flags.Uint64Var(&f.seed, "seed", 1, "seed `S` of random networks and inputs")
	flags.StringVar(&f.truth, "truth", "", "compare each run's categories with those in `FILE`")
	return cmd
}

func setCounts(dst *[]int, most int) func(string) error {
	return func(text string) error {
		parts := strings.Split(text, ",")
		*dst = make([]int, len(parts))
		for i, part := range parts {
			if err := setCount(&(*dst)[i], most)(strings.TrimSpace(part)); err != nil {
				return err
			}
		}
		return nil
	}
}

func (f *sweepFlags) validate(cmd *cobra.Command) error {
	if f.mnist != "" && cmd.Flags().Changed("rows") {
		return usageErrorf("the inputs come from --mnist or --rows, not both")
	}
	for _, neurons := range f.neurons {
		if _, err := generateNetwork(f.pattern, neurons, 1, f.seed); err != nil {
			return err
		}
	}
	return nil
}

func sweep[T sparse.Float](ctx context.Context, cmd *cobra.Command, f *sweepFlags, group *collectives.Group) error {
	if printsReport(group) && !f.json {
		kind := "every edge"
		if f.fold {
			kind = "folded"
		}
		fmt.Fprintf(cmd.OutOrStdout(), "# Millrace inference: %s, %s\n"+sweepColumns, f.pattern, kind,
			"# Neurons", "Layers", "Ranks", "Inputs", "Batch", "Categories", "Infer (s)", "Edges/s")
	}
	var differs error
	for _, neurons := range f.neurons {
		var inputs generated[T]
		var err error
		switch {
		case !printsReport(group):
		case f.mnist != "":
			inputs, err = inMemory(generate.MNIST[T](ctx, f.mnist, neurons))
		default:
			inputs, err = inMemory(generate.Inputs[T](f.rows, neurons, f.seed))
		}
		if err != nil {
			return err
		}
		for _, layers := range f.layers {
			for _, f.ranks = range f.rankCounts {
				for _, f.batch = range f.batches {
					report, err := timeOne(ctx, cmd, f, group, inputs, neurons, layers)
					if err != nil {
						return err
					}
					if report != nil && differs == nil {
						differs = truthError(report, f.truth)
					}
				}
			}
		}
	}
	return differs
}

func timeOne[T sparse.Float](ctx context.Context, cmd *cobra.Command, f *sweepFlags, group *collectives.Group, inputs generated[T], neurons, layers int) (*job.Report, error) {
	debug.FreeOSMemory() // the last run's layers must not add to this one's
	spec, err := newSpec[T](cmd, &f.runFlags, group)
	if err != nil {
		return nil, err
	}
	if spec.Network, err = generateNetwork(f.pattern, neurons, layers, f.seed); err != nil {
		return nil, err
	}
	spec.Inputs, spec.Answers.Truth = func() (sparse.Inputs[T], error) { return inputs, nil }, f.truth
	r, err := runJob(ctx, cmd, spec)
	switch {
	case r == nil:
	case f.json:
		err = printReport(cmd.OutOrStdout(), r, true)
	default:
		_, err = fmt.Fprintf(cmd.OutOrStdout(), sweepColumns, r.Neurons, r.Layers, r.Ranks, r.Inputs, r.Batch, r.Categories,
			fmt.Sprintf("%.4f", r.InferSeconds), fmt.Sprintf("%.3e", *r.EdgesPerSecond))
	}
	return r, err
}
