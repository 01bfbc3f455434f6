package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-hpc/millrace"
	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/job"
	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/internal/memory/bytesize"
	"github.com/millrace-hpc/millrace/sparse"
)

// Limits on flags, far beyond any real use.
const (
	maxRanks   = 1024
	maxThreads = 4096
	maxRepeat  = 1 << 20
)

// runFlags are the flags that say how to run a network.
type runFlags struct {
	device                                millrace.Device
	threads, batch, ranks, stages, repeat int
	memory                                int64
	autoStages, double, fold, json        bool
	timeout                               time.Duration
	results                               job.Results
}

// register adds all the flags but those of registerShape.
func (f *runFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Func("device", "compute on `auto|cpu|cuda` (default auto)", oneOf(func(text string) { f.device = millrace.Device(text) }, "auto", "cpu", "cuda"))
	flags.Func("threads", "`N` threads a rank (default a rank's share of the cores)", setCount(&f.threads, maxThreads))
	flags.Func("precision", "compute in `32|64` bits (default 32)", oneOf(func(text string) { f.double = text == "64" }, "32", "64"))
	flags.Func("stages", "`N|auto` stages; with fewer than ranks, copies of the pipeline share the inputs (default one a rank)", func(text string) error {
		if f.stages, f.autoStages = 0, text == "auto"; f.autoStages {
			return nil
		}
		if err := setCount(&f.stages, math.MaxInt32)(text); err != nil {
			return fmt.Errorf("%w, or auto", err)
		}
		return nil
	})
	flags.Func("memory", "a rank may use `SIZE` of memory, such as 2GiB (default its share of what the job may have)", func(text string) (err error) {
		f.memory, err = bytesize.Parse(text)
		return err
	})
	flags.BoolVar(&f.fold, "fold", false, "also merge identical neurons and identical rows")
	flags.Func("repeat", "run `N` times and report the median", setCount(&f.repeat, maxRepeat))
	f.timeout = time.Minute
	flags.Func("timeout", "end the job if a rank gives no sign of life for `D`, or never for 0 (default 60s)", func(text string) (err error) {
		if f.timeout, err = time.ParseDuration(text); err != nil || f.timeout < 0 {
			return errors.New("want a duration such as 90s or 5m")
		}
		return nil
	})
	flags.BoolVar(&f.json, "json", false, "print the report as one JSON object")
}

// registerShape adds the flags of a single run, which a benchmark sweeps or lacks.
func (f *runFlags) registerShape(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Func("ranks", "run `N` ranks in this process, where there is no launcher", setCount(&f.ranks, maxRanks))
	flags.Func("batch", "send `N` rows at a time (default chosen from the devices and inputs)", setCount(&f.batch, math.MaxInt32))
	flags.StringVar(&f.results.Trace, "trace", "", "write a timeline of all ranks to `FILE`, for Perfetto")
}

// newSpec returns a job that is run as the flags say, on a group or in this process.
func newSpec[T sparse.Float](cmd *cobra.Command, f *runFlags, group *collectives.Group) (job.Spec[T], error) {
	ranks := max(f.ranks, 1)
	if group != nil {
		ranks = group.Size()
	}
	if f.stages > ranks {
		return job.Spec[T]{}, usageErrorf("--stages %d needs as many ranks, and there are %d", f.stages, ranks)
	}
	memory.Dedicate(max(f.ranks, 1), f.memory)
	return job.Spec[T]{
		Start: time.Now(), Repeat: f.repeat, Results: f.results,
		Options: millrace.Options[T]{
			Ranks: f.ranks, Group: group, Device: f.device, Threads: f.threads, Kernel: os.Getenv("MILLRACE_CPU_KERNEL"),
			Stages: f.stages, AutoStages: f.autoStages, Memory: f.memory, Batch: f.batch, Fold: f.fold, Warn: warnOn(cmd),
		},
	}, nil
}
