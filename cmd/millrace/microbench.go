package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-hpc/millrace/bench"
	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/mpi"
)

type microbenchmark struct {
	bench.Config
	api, plot string
	ranks     int
	json      bool
	out       io.Writer
}

func newMicrobenchmarks() (commands []*cobra.Command) {
	for name, summary := range bench.All() {
		commands = append(commands, newMicrobenchmark(name, summary))
	}
	return commands
}

func newMicrobenchmark(name, summary string) *cobra.Command {
	m := &microbenchmark{Config: bench.Defaults(name)}
	cmd := &cobra.Command{
		Use:   name,
		Short: summary,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usageErrorf("unexpected argument %q", args[0])
			}
			if err := m.checkFlags(cmd.Flags().Changed("ranks")); err != nil {
				return err
			}
			m.out = cmd.OutOrStdout()
			return m.launch(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.VarP(&pairFlag{&m.MinBytes, &m.MaxBytes, "[MIN:]MAX", func(n int) int { return min(1, n) }},
		"message-size", "m", "the sizes in bytes, which double")
	flags.VarP((*countFlag)(&m.Iterations), "iterations", "i", "timed iterations at each size")
	flags.VarP((*countFlag)(&m.Warmup), "warmup", "x", "untimed iterations before them")
	flags.IntVarP(&m.Window, "window-size", "W", m.Window, "messages in flight, for the bandwidths")
	if name == "iallreduce" { // OSU's -t has two meanings
		flags.IntVarP(&m.TestCalls, "num-test-calls", "t", 0, "tests of the request while computing")
	} else {
		flags.VarP(&pairFlag{&m.Senders, &m.Receivers, "[SENDERS:]N", func(n int) int { return n }},
			"num-threads", "t", "goroutines on each rank, for latency_mt")
	}
	switch name {
	case "mbw_mr":
		flags.IntVarP(&m.Pairs, "num-pairs", "p", 0, "the most pairs of ranks that take part (default all)")
	case "put_latency", "get_bw":
		flags.StringVarP(&m.Sync, "sync-option", "s", "flush", "how calls are completed: flush, lock, lock_all or fence")
	}
	flags.BoolVarP(&m.Full, "full", "f", false, "add the minimum, the maximum and the iterations")
	flags.BoolVarP(&m.Validate, "validation", "c", false, "check all data in every iteration")
	flags.BoolVarP(&m.Percentiles, "tail-lat", "z", false, "add P50, P90 and P99")
	flags.StringVar(&m.api, "api", "mpi", "the layer to measure: mpi or channel")
	flags.BoolVar(&m.Shared, "shared", false, "use the channel's node-shared buffers")
	flags.IntVar(&m.ranks, "ranks", 2, "ranks in this process, for --api channel with no launcher")
	flags.BoolVar(&m.json, "json", false, "print one JSON object instead of the table")
	flags.StringVar(&m.plot, "plot", "", "also draw the results in this .svg or .png `FILE`")
	return cmd
}

func (m *microbenchmark) checkFlags(ranksGiven bool) error {
	switch {
	case m.api != "mpi" && m.api != "channel":
		return usageErrorf("--api must be mpi or channel, not %q", m.api)
	case m.Shared && m.api != "channel":
		return usageErrorf("--shared needs --api channel")
	case m.plot != "" && m.plotFormat() != "svg" && m.plotFormat() != "png":
		return usageErrorf("--plot %s: the name must end in .svg or .png", quote.Name(m.plot))
	case ranksGiven && mpi.Launched():
		return usageErrorf("--ranks cannot be used under a launcher, which sets the number of ranks")
	case m.ranks > maxRanks:
		return usageErrorf("--ranks must be at most %d, not %d", maxRanks, m.ranks)
	}
	if err := m.checkConfig(m.ranks); err != nil || mpi.Launched() {
		return err
	}
	if m.api == "mpi" || m.Shared {
		return usageErrorf("this needs a launcher, as in \"mpirun -n 2 millrace bench %s\"; only --api channel without --shared runs in one process", m.Name)
	}
	return nil
}

func (m *microbenchmark) checkConfig(ranks int) error {
	if err := m.Check(ranks); err != nil {
		return usageErrorf("%w", err)
	}
	return nil
}

func (m *microbenchmark) plotFormat() string {
	return strings.ToLower(strings.TrimPrefix(filepath.Ext(m.plot), "."))
}

func (m *microbenchmark) launch(ctx context.Context) error {
	measureChannel := func(ctx context.Context, all *collectives.Group) error {
		return m.run(all.Rank(), func(table io.Writer) (*bench.Report, error) { return bench.Channel(ctx, all, m.Config, table) })
	}
	if !mpi.Launched() {
		return collectives.Run(ctx, m.ranks, measureChannel)
	}
	if m.api == "mpi" {
		mpi.KeepRegistrationCaches() // as in C; its buffers come from mpi.Alloc
	}
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		if err := m.checkConfig(world.Size()); err != nil {
			return err
		}
		if m.api == "mpi" {
			return m.run(world.Rank(), func(table io.Writer) (*bench.Report, error) { return bench.MPI(ctx, world, m.Config, table) })
		}
		return onChannel(ctx, world, measureChannel)
	})
	return nil
}

// run creates the plot's file first, so that a wrong path wastes no measuring.
func (m *microbenchmark) run(rank int, measure func(table io.Writer) (*bench.Report, error)) (err error) {
	var plot *atomicfile.File
	if rank == 0 && m.plot != "" {
		if plot, err = atomicfile.Create(m.plot); err != nil {
			return err
		}
		defer plot.Discard()
	}
	table := m.out
	if m.json {
		table = io.Discard
	}
	report, err := measure(table)
	if report == nil {
		return err
	}
	if m.json {
		if err := json.NewEncoder(m.out).Encode(report); err != nil {
			return err
		}
	}
	if plot == nil {
		return nil
	}
	if err := report.Plot(plot, m.plotFormat()); err != nil {
		return err
	}
	return plot.Commit()
}

// A countFlag is a whole number whose default depends on the size.
type countFlag int

func (c *countFlag) Type() string { return "N" }

func (c *countFlag) String() string {
	if *c == bench.Auto {
		return "by size, as in OSU"
	}
	return strconv.Itoa(int(*c))
}

func (c *countFlag) Set(text string) error {
	n, err := parseCount(text)
	*c = countFlag(n)
	return err
}

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, errors.New("expected a whole number, zero or more")
	}
	return n, nil
}

// A pairFlag is "FIRST:SECOND", or the second alone. A side left empty keeps its value.
type pairFlag struct {
	first, second *int
	syntax        string
	firstOf       func(second int) int // where only the second is given
}

func (p *pairFlag) Type() string   { return p.syntax }
func (p *pairFlag) String() string { return fmt.Sprintf("%d:%d", *p.first, *p.second) }

func (p *pairFlag) Set(text string) (err error) {
	first, second, both := strings.Cut(text, ":")
	if !both {
		*p.second, err = parseCount(text)
		*p.first = p.firstOf(*p.second)
		return err
	}
	if first != "" {
		*p.first, err = parseCount(first)
	}
	if second != "" && err == nil {
		*p.second, err = parseCount(second)
	}
	return err
}
