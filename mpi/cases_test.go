package mpi_test

import (
	"context"
	"path"
	"reflect"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/mpi/mpitest"
)

type rankTest = func(ctx context.Context, t *testing.T, c *mpi.Comm)

// onRanks runs the cases in one job, since a job takes far longer to start than
// they take to run. Each is a subtest with a communicator of its own.
func onRanks(t *testing.T, ranks int, cases ...rankTest) {
	t.Helper()
	mpitest.Run(t, ranks, func(ctx context.Context, t *testing.T, world *mpi.Comm) { runCases(ctx, t, world, cases) })
}

func runCases(ctx context.Context, t *testing.T, world *mpi.Comm, cases []rankTest) {
	for _, test := range cases {
		name := path.Ext(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name())[1:]
		if !t.Run(name, func(t *testing.T) {
			c := must(world.Dup())(t)
			test(ctx, t, c)
			require.NoError(t, c.Free())
		}) {
			return
		}
	}
}

// must unwraps a result: must(f())(t).
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func errOf[T any](_ T, err error) error { return err }

// series returns n numbers, counting from first.
func series(first, n int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = first + i
	}
	return s
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, time.Millisecond)
}

// requireNonePending first lets Main's own messages arrive.
func requireNonePending(t *testing.T) {
	t.Helper()
	eventually(t, func() bool { return mpi.Pending() == 0 })
}

func within(ctx context.Context, t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(ctx, limit)
	t.Cleanup(cancel)
	return ctx
}
