package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/mpi"
)

func init() {
	programs["one more Allreduce"] = oneMore(func(c *mpi.Comm) error { return mpi.Allreduce(c, []int{1}, []int{0}, mpi.Sum) })
	programs["one more Bcast"] = oneMore(func(c *mpi.Comm) error { return mpi.Bcast(c, []int{1}, c.Rank()) })
	programs["slow to save"] = func(ctx context.Context, world *mpi.Comm) error {
		if world.Rank() == 0 {
			return errors.New("the cause")
		}
		<-ctx.Done()
		time.Sleep(4500 * time.Millisecond) // longer than a rank that is not the arbiter gets by default
		fmt.Println("the state is saved")
		return nil
	}
	programs["Allgatherv"] = func(_ context.Context, world *mpi.Comm) error {
		return mpi.Allgatherv(world, []int{1}, make([]int, world.Size()), slices.Repeat([]int{1}, world.Size()))
	}
	programs["parent"] = func(ctx context.Context, world *mpi.Comm) error {
		child := exec.CommandContext(ctx, os.Args[0], "program", "hello")
		child.Stdout, child.Stderr = os.Stdout, os.Stderr
		return errors.Join(child.Run(), world.Barrier())
	}
	programs["folders"] = func(context.Context, *mpi.Comm) error {
		folders, err := filepath.Glob(filepath.Join(os.TempDir(), "ompi.*"))
		fmt.Println(len(folders), "in use")
		return err
	}
	programs["folders around a child"] = func(ctx context.Context, world *mpi.Comm) error {
		child := exec.CommandContext(ctx, os.Args[0], "program", "folders")
		child.Stdout, child.Stderr = os.Stdout, os.Stderr
		return errors.Join(child.Run(), programs["folders"](ctx, world))
	}
}

// oneMore has the world's rank 2 make a collective that rank 0, its only peer in a communicator, never joins.
func oneMore(call func(*mpi.Comm) error) func(context.Context, *mpi.Comm) error {
	return func(_ context.Context, world *mpi.Comm) error {
		c, err := world.Split(world.Rank()%2, 0)
		if err == nil {
			err = c.Barrier()
		}
		if world.Rank() == 2 {
			err = errors.Join(err, call(c))
		}
		return errors.Join(err, c.Free())
	}
}

func TestEndingEarlyOrLate(t *testing.T) {
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		t.Parallel()
		const absent = ", but rank 0 has freed the communicator"
		runJobs(t, l,
			job{name: "a rank left waiting", program: "one more Allreduce", ranks: 3, status: anyFailure, once: []string{"rank 2: started mpi.Allreduce(1 int, Sum) at", absent}},
			job{name: "a root that need not wait", program: "one more Bcast", ranks: 3, status: anyFailure, once: []string{"rank 2: started mpi.Bcast(1 int, root 1) at", absent}},
			job{name: "time to clean up", program: "slow to save", ranks: 2, env: []string{"MILLRACE_CLEANUP_TIME=50s"}, status: 1, clean: true,
				once: []string{"the cause", "the state is saved"}},
			job{name: "a time with no unit", program: "hello", env: []string{"MILLRACE_CLEANUP_TIME=5"}, status: 1, once: []string{"such as 30s"}},
			job{name: "no leaks", program: "Allgatherv", ranks: 2, check: func(t *testing.T, output string) { require.Empty(t, output) }},
			job{name: "a rank's child", program: "parent", ranks: 2, everyRank: "hello from 1 "},
		)
	})
}

func TestLoneProcessesShareNoSessionFolder(t *testing.T) {
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		if l.Name != "openmpi" {
			return
		}
		if version := must(exec.CommandContext(t.Context(), l.Argv[0], "--version").Output())(t); !strings.Contains(string(version), ") 4.") {
			t.Skip("only Open MPI 4 has such a folder")
		}
		runJobs(t, l, job{name: "a child", program: "folders around a child", env: []string{"MILLRACE_MPI_LIB=libmpi.so.40"},
			check: func(t *testing.T, output string) { require.Equal(t, "2 in use\n1 in use\n", output) }})
	})
}

func TestDroppedRequestsAreReclaimed(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, c *mpi.Comm) { dropSends(ctx, t, c, 20_000) })
}

// dropSends keeps at most two rounds of sends unreceived, and never waits for any.
func dropSends(ctx context.Context, t *testing.T, c *mpi.Comm, n int) {
	const round = 500
	buf := make([]byte, 16<<10)
	for range n / round {
		for range round {
			if c.Rank() == 0 {
				must(mpi.Isend(c, buf, 1, 0))(t)
			} else {
				must(mpi.Recv(ctx, c, buf, 0, 0))(t)
			}
		}
		require.NoError(t, c.Barrier())
		require.Less(t, mpi.Pending(), 5*round)
	}
}
