package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/mpi"
)

// collectBetweenTransfers lends MPI large slices in each kind of call, and has Go give their pages back.
func collectBetweenTransfers(ctx context.Context, world *mpi.Comm) error {
	const n = 1 << 18
	me, peer := world.Rank(), 1-world.Rank()
	for round := range 2 {
		in, sum := make([]int, n), make([]int, n)
		sending, err := mpi.Isend(world, series(me, n), peer, 1)
		if err != nil {
			return err
		}
		probed, _, err := mpi.RecvAlloc[int](ctx, world, peer, 1)
		if err = errors.Join(err, errOf(sending.Wait(ctx)),
			errOf(mpi.Sendrecv(ctx, world, series(round, n), peer, 0, in, peer, 0)),
			mpi.Allreduce(world, series(me, n), sum, mpi.Sum)); err != nil {
			return err
		}
		if !slices.Equal(probed, series(peer, n)) || !slices.Equal(in, series(round, n)) || !slices.Equal(sum, sums(2, 0, n)) {
			return errors.New("a message was corrupted")
		}
		debug.FreeOSMemory()
		if err := world.Barrier(); err != nil {
			return err
		}
	}
	buf, err := mpi.Alloc[int](n)
	if err != nil {
		return err
	}
	fmt.Printf("allocated %p\n", buf)
	return errors.Join(mpi.Allreduce(world, buf, buf, mpi.Sum), mpi.Free(buf), world.Barrier())
}

func TestNoCacheKeepsAPageThatGoGaveBack(t *testing.T) {
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		t.Parallel()
		home := t.TempDir()
		watcher := filepath.Join(home, "regcache.so")
		l.Compile(t, "-shared", "-fPIC", "-o", watcher, "testdata/regcache.c", "-lucp", "-lucm")

		own := struct{ variable, file, line string }{"UCX_RCACHE_ENABLE=y", "ucx.conf", "UCX_RCACHE_ENABLE = y"}
		if l.Name == "openmpi" {
			own.variable, own.file, own.line = "OMPI_MCA_mpi_leave_pinned=1", ".openmpi/mca-params.conf", "mpi_leave_pinned = 1"
		}
		require.NoError(t, os.Mkdir(filepath.Join(home, ".openmpi"), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(home, own.file), []byte("# ours\n"+own.line+"\n"), 0o600))

		const off, safe, stale = "was off, with no stale", "was on, with no stale", "was on, with some stale"
		jobs := []job{
			{name: "by default", everyRank: off},
			{name: "with no workaround", env: []string{"MILLRACE_WORKAROUNDS=-registration-caches,-staging"}, everyRank: stale},
			{name: "kept by the environment", env: []string{"MILLRACE_WORKAROUNDS=-registration-caches"}, everyRank: safe},
			{name: "kept by the program", env: []string{keepCachesVariable + "=1"}, everyRank: safe, check: allocatedIsNotCopied},
			{name: "the user's variable", env: []string{own.variable}, everyRank: safe, once: []string{"warning: with " + own.variable}},
			{name: "the user's file", env: []string{"HOME=" + home}, everyRank: safe, once: []string{"warning:", own.file}},
		}
		for i := range jobs {
			j := &jobs[i]
			j.program, j.ranks, j.env = "collect between transfers", 2, append(j.env, "LD_PRELOAD="+watcher)
			if j.once == nil {
				j.never = []string{"warning", "WARN"}
			}
		}
		runJobs(t, l, jobs...)
	})
}

func allocatedIsNotCopied(t *testing.T, output string) {
	addresses := allocated.FindAllStringSubmatch(output, -1)
	require.Len(t, addresses, 2)
	for _, address := range addresses {
		require.Contains(t, output, "registered "+address[1])
	}
}

var allocated = regexp.MustCompile(`allocated (0x\w+)`)

func TestEveryCallWorksOnStagedCopies(t *testing.T) {
	t.Setenv("MILLRACE_WORKAROUNDS", "-registration-caches")
	onRanks(t, 2, everyForm, inPlaceOnSomeRanks, everyTypeAndLength, probes, cancelledReceiveLosesNothing, allocAndFree)
}

func allocAndFree(ctx context.Context, t *testing.T, c *mpi.Comm) {
	buf := must(mpi.Alloc[int](1000))(t)
	require.Equal(t, make([]int, 1000), buf)
	r := must(mpi.Irecv(c, buf[500:], c.Rank(), 0))(t)
	require.ErrorContains(t, mpi.Free(buf), "still uses")
	require.NoError(t, mpi.Send(c, series(1, 500), c.Rank(), 0))
	must(r.Wait(ctx))(t)
	require.Equal(t, series(1, 500), buf[500:])

	require.ErrorIs(t, mpi.Free(buf[1:]), mpi.ErrBuffer)
	require.ErrorIs(t, mpi.Free(make([]int, 1)), mpi.ErrBuffer)
	require.NoError(t, mpi.Free(buf[:0]))
	require.ErrorIs(t, mpi.Free(buf), mpi.ErrBuffer)

	require.ErrorIs(t, errOf(mpi.Alloc[int](-1)), mpi.ErrCount)
	require.ErrorIs(t, errOf(mpi.Alloc[string](1)), mpi.ErrType)
	require.ErrorIs(t, errOf(mpi.Alloc[byte](1<<60)), mpi.ErrNoMem)
}
