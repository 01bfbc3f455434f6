// Command messages is Millrace's side of ../mpi.c, and has that program's trials and output.
//
//	mpirun -n 2 messages mpi|channel|shared NAME:BYTES:ITERATIONS...
//
// A name is that of a loop of this program, or else of a benchmark of "millrace bench".
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/bench"
	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/mpi"
)

type trial struct {
	name              string
	bytes, iterations int
}

func (t trial) warmup() int { return t.iterations/10 + 1 }

// loops are those that "millrace bench" lacks. Each returns its figure on rank 0.
var loops = map[string]func(context.Context, *mpi.Comm, trial) (float64, error){
	"latency_view":     latencyView,
	"write_all":        writeAll,
	"atomic_alone":     atomicAlone,
	"atomic_in_a_row":  atomicInARow,
	"idle_recv":        idleRecv,
	"idle_recv_window": idleRecvWithWindow,
	"idle_sleep":       idleSleep,
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == "mpi" {
		mpi.KeepRegistrationCaches() // as "millrace bench" does
	}
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		if len(os.Args) < 3 || !slices.Contains([]string{"mpi", "channel", "shared"}, os.Args[1]) || world.Size() != 2 {
			return errors.New("usage: mpirun -n 2 messages mpi|channel|shared NAME:BYTES:ITERATIONS")
		}
		api, trials := os.Args[1], os.Args[2:]
		if api == "mpi" {
			return runEach(ctx, world, trials, func(c bench.Config) (*bench.Report, error) { return bench.MPI(ctx, world, c, nil) })
		}
		all, err := collectives.Open(world)
		if err != nil {
			return err
		}
		if err := runEach(ctx, world, trials, func(c bench.Config) (*bench.Report, error) {
			c.Shared = api == "shared"
			return bench.Channel(ctx, all, c, nil)
		}); err != nil {
			all.Abort(err)
			return err
		}
		return all.Close()
	})
}

// A benchmarker runs a benchmark of "millrace bench" on the chosen layer.
type benchmarker func(bench.Config) (*bench.Report, error)

func runEach(ctx context.Context, world *mpi.Comm, trials []string, benchmark benchmarker) error {
	for _, text := range trials {
		var t trial
		if _, err := fmt.Sscan(strings.ReplaceAll(text, ":", " "), &t.name, &t.bytes, &t.iterations); err != nil || t.bytes < 0 || t.iterations < 1 {
			return fmt.Errorf("the trial %q is not NAME:BYTES:ITERATIONS", text)
		}
		figure, err := t.run(ctx, world, benchmark)
		if err != nil {
			return fmt.Errorf("%s: %w", text, err)
		}
		if world.Rank() == 0 {
			fmt.Printf("{\"figure\": %g}\n", figure)
		}
	}
	return nil
}

func (t trial) run(ctx context.Context, world *mpi.Comm, benchmark benchmarker) (float64, error) {
	if loop, ok := loops[t.name]; ok {
		return loop(ctx, world, t)
	}
	c := bench.Defaults(t.name)
	c.MinBytes, c.MaxBytes, c.Iterations, c.Warmup = t.bytes, t.bytes, t.iterations, t.warmup()
	report, err := benchmark(c)
	if report == nil {
		return 0, err
	}
	return report.Rows[0].Average, nil
}
