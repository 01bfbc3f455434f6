package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/ranks"
	"github.com/millrace-hpc/millrace/internal/topology"
	"github.com/millrace-hpc/millrace/mpi"
)

// A rankFunc is what a command does on one rank of a launcher's job. With no
// launcher the group is nil, and the pipeline starts its own ranks.
type rankFunc func(ctx context.Context, group *collectives.Group) error

// onRanks calls run, on a watched data channel if a launcher started this
// process. In that case it exits instead of returning.
func onRanks(cmd *cobra.Command, f *runFlags, run rankFunc) error {
	interrupted := interruptible(cmd.Context(), f.results.Checkpoint)
	if !mpi.Launched() {
		if err := run(interrupted, nil); err != nil {
			return cmp.Or(context.Cause(interrupted), err)
		}
		return nil
	}
	if cmd.Flags().Changed("ranks") {
		return usageErrorf("--ranks is for runs with no launcher: here the launcher sets the number of ranks")
	}
	libmpi.OutliveSignals(syscall.SIGTERM, syscall.SIGINT, syscall.SIGUSR1)
	started := awaitRanks("start", f.timeout)
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		if err := libmpi.BeginComputing(); err != nil {
			return err
		}
		// The watchdog tells a dead rank from a slow one, which a stall warning cannot.
		group, err := collectives.Open(world, collectives.WithStallWarning(0))
		if started(); err != nil {
			return err
		}
		ctx, cancel := context.WithCancelCause(ctx)
		context.AfterFunc(interrupted, func() {
			exitOnPanic(func() {
				group.Abort(context.Cause(interrupted))
				cancel(context.Cause(interrupted))
			})
		})
		// This is the watchdog of Options.RankTimeout, started here because the command
		// also reads files before its pipeline opens, and writes them after it closes.
		stopWatching := ranks.Watchdog{
			Group: group, Timeout: f.timeout, SetBy: "--timeout",
			OnSilence: func(err error) {
				// An orderly end would only wait for the silent rank again.
				fmt.Fprintln(os.Stderr, "millrace:", err)
				world.Abort(exitFailure)
			},
		}.Start(ctx)
		if err = ranks.Agree(ctx, group, commandSettings(cmd)...); err == nil {
			err = run(ctx, group)
		}
		if status := exitStatus(err); err == nil || status == exitDiffers || status == exitResume {
			// No rank may leave while rank 0 is still writing.
			err = cmp.Or(collectives.Barrier(ctx, group.Key("finished")), err)
		} else {
			group.Abort(err)
		}
		stopWatching()
		awaitRanks("end", f.timeout)
		closed := group.Close()
		if err != nil {
			return cmp.Or(context.Cause(interrupted), err)
		}
		return closed
	})
	return nil
}

// onChannel calls run on a data channel over world, and aborts that if run fails.
func onChannel(ctx context.Context, world *mpi.Comm, run rankFunc) error {
	group, err := collectives.Open(world)
	if err != nil {
		return err
	}
	if err = run(ctx, group); err != nil {
		group.Abort(err)
	}
	return cmp.Or(err, group.Close())
}

// mpiAllowance is added to the timeout while MPI starts or ends, which takes seconds on a large job.
const mpiAllowance = 10 * time.Second

// awaitRanks exits unless arrived is called in time. It covers MPI's start and end,
// when there is no channel for heartbeats. MPI can't be interrupted then, nor say
// which rank it is waiting for.
func awaitRanks(to string, timeout time.Duration) (arrived func()) {
	if timeout == 0 {
		return func() {}
	}
	return ranks.After(timeout+mpiAllowance, func() {
		exit(fmt.Errorf("a rank on %s has waited %v for the others to %s: one is stopped, or can't be reached (--timeout sets the limit)",
			topology.ThisHost().Name, timeout+mpiAllowance, to))
	})
}

// commandSettings lists what the ranks of a job must have in common. Devices may
// differ, and so may the paths of copies of one network.
func commandSettings(cmd *cobra.Command) []ranks.Setting {
	settings := []ranks.Setting{ranks.Same("the version", buildVersion()), ranks.Same("the command", cmd.CommandPath())}
	given := map[string]string{}
	_, args, _ := cmd.Root().Find(os.Args[1:])
	// These have been parsed once without error. Parsing again gives each one's text.
	_ = cmd.Flags().ParseAll(args, func(flag *pflag.Flag, value string) error {
		given[flag.Name] = strings.TrimSpace(fmt.Sprintf("%s %q", given[flag.Name], value))
		return nil
	})
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "device" && flag.Name != "threads" && flag.Name != "memory" && flag.Name != "network" {
			settings = append(settings, ranks.Same("--"+flag.Name, cmp.Or(given[flag.Name], "none")))
		}
	})
	return settings
}

// printsReport is true on rank 0, and where there is no launcher.
func printsReport(group *collectives.Group) bool { return group == nil || group.Rank() == 0 }
