package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/fileio/dataset"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/job"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
)

type inferFlags struct {
	fileFlags
	runFlags
	answers  job.Answers
	warnings chan os.Signal
}

func newInfer() *cobra.Command {
	f := &inferFlags{runFlags: runFlags{results: job.Results{Top: 1}}, answers: job.Answers{Tolerance: 1e-4}, warnings: make(chan os.Signal, 1)}
	cmd := &cobra.Command{
		Use:   "infer --network PATH --input PATH",
		Short: "Run a network",
		Long: `Run inputs through a network, with one stage on each rank.

Start it with mpirun or srun, or with no launcher and --ranks.`,
		Example: `  mpirun -n 4 millrace infer --network neuron1024 --input sparse-images-1024.tsv.gz --categories found.tsv
  millrace infer --network model.onnx --input test.csv --expect expected.npy --predictions best.tsv`,
		Args:    cobra.NoArgs,
		PreRunE: refuseOverwrites,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.validate(cmd); err != nil {
				return err
			}
			// Slurm's warning of the time limit may come while MPI is still starting.
			signal.Notify(f.warnings, syscall.SIGUSR1)
			return onRanks(cmd, &f.runFlags, func(ctx context.Context, group *collectives.Group) error {
				if f.double {
					return infer[float64](ctx, cmd, f, group)
				}
				return infer[float32](ctx, cmd, f, group)
			})
		},
	}
	f.fileFlags.register(cmd)
	f.runFlags.register(cmd)
	f.registerShape(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.results.Categories, "categories", "", "write the 1-based rows that end non-zero to `FILE`")
	flags.StringVar(&f.results.Output, "output", "", "write the last layer's activations to `FILE`: .npy, .mtx, .tsv, or - for standard output")
	flags.StringVar(&f.results.Predictions, "predictions", "", "write each row's best classes and their scores to `FILE`")
	flags.Var((*namesFlag)(&f.options.Keep), "keep", "copy a table's columns `A,B,…`, such as an id, into --predictions, which then has a header and the classes' names")
	flags.Func("top", "`K` classes a row in --predictions (default 1)", setCount(&f.results.Top, math.MaxInt32))
	flags.StringVar(&f.answers.Truth, "truth", "", "compare the categories with those in `FILE`")
	flags.StringVar(&f.answers.Labels, "labels", "", "report the accuracy against the true classes in `FILE`: text, .npy or idx")
	flags.StringVar(&f.answers.Expect, "expect", "", "compare the outputs with the matrix in `FILE`")
	flags.Func("tolerance", "outputs may differ from --expect by `T`, or by T times a value above 1 (default 1e-4)", func(text string) (err error) {
		if f.answers.Tolerance, err = strconv.ParseFloat(text, 64); err != nil || !(f.answers.Tolerance >= 0) {
			return errors.New("want a number that is not negative")
		}
		return nil
	})
	flags.StringVar(&f.results.Checkpoint, "checkpoint", "", "record finished rows in the folder `DIR`, and resume from them")
	return cmd
}

func (f *inferFlags) validate(cmd *cobra.Command) error {
	if f.network == "" || len(f.inputs) == 0 {
		return usageErrorf("infer needs --network and --input")
	}
	if cmd.Flags().Changed("top") && f.results.Predictions == "" {
		return usageErrorf("--top needs --predictions")
	}
	if f.results.Named = len(f.options.Keep) > 0; f.results.Named && f.results.Predictions == "" {
		return usageErrorf("--keep needs --predictions")
	}
	if cmd.Flags().Changed("tolerance") && f.answers.Expect == "" {
		return usageErrorf("--tolerance needs --expect")
	}
	f.options.Guess = f.answers.Expect != ""
	if f.results.Checkpoint != "" && f.repeat > 1 {
		return usageErrorf("--repeat computes every row again, so it can't go with --checkpoint")
	}
	return nil
}

func infer[T sparse.Float](ctx context.Context, cmd *cobra.Command, f *inferFlags, group *collectives.Group) error {
	spec, err := newSpec[T](cmd, &f.runFlags, group)
	if err != nil {
		return err
	}
	// All ranks would give the same warnings on opening the network, so only rank 0 does.
	// Afterwards each reads different layers, and warns of those itself.
	var opened atomic.Bool
	network, err := f.openNetwork(cmd, func(message string) {
		if printsReport(group) || opened.Load() {
			warnOn(cmd)(message)
		}
	})
	if err != nil {
		return err
	}
	defer network.Close()
	opened.Store(true)
	if assumed := withFlags(network.Assumed()); assumed != "" && printsReport(group) {
		fmt.Fprintln(cmd.ErrOrStderr(), assumed)
	}

	options, err := f.datasetOptions(warnOn(cmd))
	if err != nil {
		return err
	}
	options.Features = network.Features()
	if err := options.CheckFeatures(network.Width()); err != nil {
		return usageErrorf("%w", flagError{err})
	}
	spec.Network, spec.Answers = network, f.answers
	spec.Inputs = func() (sparse.Inputs[T], error) {
		return dataset.Open[T](context.Background(), f.inputs, network.Width(), &options, "")
	}
	spec.SharedInputs = func(ctx context.Context, peers dataset.Peers) (sparse.Inputs[T], error) {
		return dataset.OpenShared[T](ctx, f.inputs, network.Width(), &options, peers)
	}
	spec.Answers.Classes = network.Classes()
	spec.Answers.Required = f.answers.Labels != "" || f.options.LabelColumn != ""
	if spec.Answers.Labelled, spec.Answers.LabelSets, err = f.labelled(ctx, group, network.Width(), options); err != nil {
		return err
	}
	spec.Drain = drainOn(ctx, f.warnings, group)
	if f.results.Checkpoint == "" {
		go exitOnPanic(func() {
			<-spec.Drain.Done()
			warnOn(cmd)("SIGUSR1 asks the run to stop, but without --checkpoint that would lose its work, so it goes on")
		})
	}
	report, err := runJob(ctx, cmd, spec)
	if errors.Is(err, job.ErrDrained) {
		return resumable(fmt.Errorf("SIGUSR1: %w", err))
	}
	if report == nil {
		return fileUsage(err)
	}
	// The Graph Challenge's networks are as wide at both ends, and have no use for classes.
	report.Classifier = f.results.Categories == "" && f.answers.Truth == "" && (report.Accuracy != nil || report.PrecisionAt1 != nil || f.results.Predictions != "" || f.options.Softmax || report.Outputs != report.Neurons)
	if err := printReport(reportTo(cmd), report, f.json); err != nil {
		return err
	}
	if report.Mismatch != "" {
		return &exitError{errors.Join(fmt.Errorf("the outputs differ from %s: %s", quote.Name(f.answers.Expect), report.Mismatch), truthError(report, f.answers.Truth)), exitDiffers}
	}
	return truthError(report, f.answers.Truth)
}

// labelled reports whether the run may have an accuracy to report, for which the last stage must
// find classes, and whether a row may have several labels. Only rank 0 can tell what the inputs have.
func (f *inferFlags) labelled(ctx context.Context, group *collectives.Group, width int, options matrix.Options) (labelled, sets bool, err error) {
	if f.answers.Labels != "" || f.options.LabelColumn != "" {
		return true, false, nil
	}
	labelled = f.results.Predictions != ""
	// A checkpoint of categories alone holds no activations, and must still resume.
	if !labelled && f.results.Checkpoint != "" && (f.results.Categories != "" || f.answers.Truth != "") && f.results.Output == "" && f.answers.Expect == "" {
		return false, false, nil
	}
	options.Warn = nil // opening the inputs gives the warnings
	const none, one, several = 0, 1, 2
	labels := []byte{none}
	if printsReport(group) && (labelled || dataset.MayHaveLabels(f.inputs, width, &options)) {
		if labels[0] = one; dataset.MayHaveLabelSets(f.inputs, &options) {
			labels[0] = several
		}
	}
	if group != nil {
		err = collectives.Broadcast(ctx, group.Key("labelled"), 0, labels)
	}
	return labels[0] != none, labels[0] == several, err
}

// runJob runs a job, and shows its progress.
func runJob[T sparse.Float](ctx context.Context, cmd *cobra.Command, spec job.Spec[T]) (*job.Report, error) {
	if os.Getenv("GOGC") == "" {
		// The heap is mostly weights and tiles. They hold no pointers, so collecting often is
		// cheap, and the default of letting the heap double would waste much memory.
		debug.SetGCPercent(40)
	}
	shown := newProgress(cmd.ErrOrStderr())
	spec.Progress = shown.update
	report, err := job.Run(ctx, spec)
	shown.finish()
	if err != nil {
		return nil, flagError{err}
	}
	if report != nil {
		report.Version = buildVersion()
	}
	return report, nil
}

func truthError(report *job.Report, path string) error {
	if report.Difference == "" {
		return nil
	}
	return &exitError{fmt.Errorf("the categories differ from %s: %s", quote.Name(path), report.Difference), exitDiffers}
}
