package mpi_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/launch"
	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/mpi"
)

func init() {
	programs["staging"] = func(context.Context, *mpi.Comm) error {
		_, err := fmt.Printf("staged: %v, count: %q\n", libmpi.MustStage([]byte{0}), os.Getenv("FI_MR_CACHE_MAX_COUNT"))
		return err
	}
}

func TestTruncationOnTwoHosts(t *testing.T) {
	launch.OnHosts(t, 2, 1, func() { onRanks(t, 2, truncation, truncationFromItself) })
}

func truncationFromItself(ctx context.Context, t *testing.T, c *mpi.Comm) {
	for _, n := range []int{60, 65, 127, 1 << 17} {
		sent := series(0, n)
		persistent := must(mpi.SendInit(c, sent, c.Rank(), 0))(t)
		for _, start := range []func() (*mpi.Request, error){
			func() (*mpi.Request, error) { return mpi.Isend(c, sent, c.Rank(), 0) },
			func() (*mpi.Request, error) { return mpi.Issend(c, sent, c.Rank(), 0) },
		} {
			sent[0] += 0x1ff
			got, r := make([]int, n), must(start())(t)
			require.ErrorIs(t, errOf(mpi.Recv(ctx, c, got[:10], mpi.AnySource, 0)), mpi.ErrTruncate)
			require.Zero(t, slices.Max(got[10:]), "of %d", n)
			must(r.Wait(ctx))(t)

			r = must(start())(t)
			require.Equal(t, n, must(mpi.Recv(ctx, c, got, c.Rank(), 0))(t).Count)
			require.True(t, slices.Equal(sent, got))
			must(r.Wait(ctx))(t)
		}
		require.NoError(t, persistent.Free())
	}
}

func TestRanksMustAgreeOnSomeWorkarounds(t *testing.T) {
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		t.Parallel()
		other := []string{"-n", "1", must(os.Executable())(t), "program", "hello"}
		runJobs(t, l,
			job{name: "one that is agreed", program: "hello", ranks: 1, others: other, env: []string{"MILLRACE_WORKAROUNDS=-tcp-flags"},
				until: "turns off tcp-flags on only one of ranks 0 and 1"},
			job{name: "one that is not", program: "hello", ranks: 1, others: other, env: []string{"MILLRACE_WORKAROUNDS=-recv-guard"}},
		)
	})
}
