package main

import (
	"context"
	"encoding/json"
	"io"
	"path/filepath"
	"strings"
	"time"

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
		Use:                name,
		Short:              summary,
		DisableFlagParsing: true, // for parseMicrobenchFlags
		RunE: func(cmd *cobra.Command, args []string) error {
			flags := cmd.Flags()
			switch err := parseMicrobenchFlags(flags, args); {
			case err != nil:
				return usageErrorf("%w (see %s --help)", err, cmd.CommandPath())
			case flags.Changed("help"):
				return cmd.Help()
			case flags.NArg() > 0 && m.Percentiles:
				return usageErrorf("unexpected argument %q; a list of percentiles follows -z with no space", flags.Arg(0))
			case flags.NArg() > 0:
				return usageErrorf("unexpected argument %q", flags.Arg(0))
			}
			if err := m.checkFlags(flags.Changed("ranks")); err != nil {
				return err
			}
			m.out = cmd.OutOrStdout()
			return m.launch(cmd.Context())
		},
	}
	m.register(cmd.Flags())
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
	m.Started = time.Now()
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
