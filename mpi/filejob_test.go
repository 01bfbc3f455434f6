package mpi_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/mpi"
)

// underMainAndInit is onRanks, and then the same in a job that Init starts.
func underMainAndInit(t *testing.T, ranks int, cases ...rankTest) {
	t.Helper()
	t.Run(fmt.Sprint("Main", ranks), func(t *testing.T) { onRanks(t, ranks, cases...) })
	t.Run(fmt.Sprint("Init", ranks), func(t *testing.T) {
		launch.Each(t, func(t *testing.T, l launch.Launcher) {
			runUnderInit(t, l, ranks, nil, func(ctx context.Context, t *testing.T, world *mpi.Comm) { runCases(ctx, t, world, cases) })
		})
	})
}

// runUnderInit runs a test on some ranks. others are the launcher's arguments for more, which come first.
func runUnderInit(t *testing.T, l launch.Launcher, ranks int, others []string, test rankTest) {
	t.Helper()
	const mark = "this rank has finalized"
	if underInit {
		world := must(mpi.Init())(t)
		if !t.Run(fmt.Sprint("rank", world.Rank()), func(t *testing.T) { test(t.Context(), t, world) }) {
			world.Abort(1)
		}
		require.NoError(t, mpi.Finalize())
		t.Log(mark)
		return
	}
	if others != nil {
		l.Argv = slices.Concat(l.Argv, others, []string{":"})
	}
	args := []string{"-test.run=" + launch.Pattern(t), "-test.v"}
	ctx := t.Context()
	if deadline, ok := t.Deadline(); ok { // the ranks time out first, and print their stacks
		args = append(args, fmt.Sprint("-test.timeout=", time.Until(deadline)*7/10))
		ctx = within(ctx, t, time.Until(deadline)*8/10)
	}
	cmd := l.Command(ctx, ranks, must(os.Executable())(t), args...)
	cmd.Env = append(cmd.Env, "MILLRACE_TEST_UNDER_INIT=1")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Equal(t, ranks, strings.Count(string(output), mark), "%s", output)
}

// onRankZero returns on every rank the text that rank 0 makes.
func onRankZero(t *testing.T, c *mpi.Comm, produce func() string) (text string) {
	if c.Rank() == 0 {
		text = produce()
	}
	return must(mpi.BcastValue(c, text, 0))(t)
}

// requireFailure requires an error that matches cause: on every rank under Main, and on at least one under Init.
func requireFailure(t *testing.T, c *mpi.Comm, err, cause error, what ...any) {
	t.Helper()
	failed := 0
	if err != nil || !underInit {
		require.ErrorIs(t, err, cause, what...)
		failed = 1
	}
	require.Positive(t, must(mpi.AllreduceValue(c, failed, mpi.Sum))(t), what...)
}
