package mpi_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/testing/launch"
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
			func() (*mpi.Request, error) { return persistent, persistent.Start() },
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

// The real libfabric runs over TCP, on a host that claims to have a Slingshot card.
func TestBuffersAreStagedForLibfabric(t *testing.T) {
	launch.OnHosts(t, 1, 2, func() {
		require.NoError(t, syscall.Mount("tmpfs", "/sys/class", "tmpfs", 0, ""))
		require.NoError(t, os.MkdirAll("/sys/class/cxi/cxi0", 0o700))
		launch.Each(t, func(t *testing.T, l launch.Launcher) {
			const staged, direct = `staged: true, count: ""`, `staged: false, count: ""`
			const anyProvider, byKernel = "FI_PROVIDER=tcp,ofi_rxm", "FI_MR_CACHE_MONITOR=userfaultfd"
			ofi := []string{"MPIR_CVAR_CH4_NETMOD=ofi", "OMPI_MCA_pml=cm", "OMPI_MCA_mtl=ofi", "OMPI_MCA_mtl_ofi_provider_include=tcp,tcp;ofi_rxm"}
			jobs := []job{{name: "another transport", env: []string{anyProvider, "MPIR_CVAR_CH4_NETMOD=ucx", "UCX_TLS=self,sm", "UCX_NET_DEVICES=all"}, everyRank: direct}}
			if l.Argv[0] != "/usr/bin/mpirun.mpich" { // which is built without libfabric
				jobs = append(jobs,
					job{name: "its defaults", env: append([]string{anyProvider}, ofi...), everyRank: staged},
					job{name: "a provider with no cache", env: append([]string{"FI_PROVIDER=tcp"}, ofi...), everyRank: direct},
					job{name: "the kernel's monitor", env: append([]string{anyProvider, byKernel}, ofi...),
						everyRank: map[string]string{"openmpi": staged, "mpich": direct}[l.Name]},
				)
			}
			for _, j := range jobs {
				j.program, j.ranks, j.never = "staging", 2, []string{"warning"}
				t.Run(j.name, func(t *testing.T) { j.run(t, l) })
			}
		})
	})
}
