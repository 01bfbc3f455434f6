package mpi_test

import (
	"context"
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/mpi"
)

func TestFileGoroutines(t *testing.T) {
	t.Run("Main", func(t *testing.T) { onRanks(t, 3, filesInCrossedOrder, filesInGoroutines, fileRefusedOnOneRank) })
	t.Run("Init", func(t *testing.T) {
		launch.Each(t, func(t *testing.T, l launch.Launcher) { runUnderInit(t, l, 2, nil, fileCallBehindCollective) })
	})
}

// Each rank starts a write to one file and then to another, but not all in the same order.
func filesInCrossedOrder(_ context.Context, t *testing.T, c *mpi.Comm) {
	var files [2]*mpi.File
	for i := range files {
		files[i] = must(mpi.OpenFile(c, sharedName(t, c), os.O_CREATE|os.O_RDWR, nil))(t)
	}
	first, second := files[c.Rank()%2], files[1-c.Rank()%2]
	write := func(f *mpi.File) error { return mpi.WriteAtAll(f, []int{c.Rank()}, int64(8*c.Rank())) }
	var early errgroup.Group
	early.Go(func() error { return write(first) })
	eventually(t, func() bool { return mpi.InFileCollective(first) })
	require.Zero(t, must(first.Size())(t), "an independent call goes on meanwhile")
	require.NoError(t, c.Barrier())
	require.NoError(t, write(second))
	require.NoError(t, early.Wait())
	for _, f := range files {
		got := make([]int, c.Size())
		must(mpi.ReadAtAll(f, got, 0))(t)
		require.Equal(t, series(0, c.Size()), got)
		require.NoError(t, f.Close())
	}
}

// The communicators order the ranks differently, and each leaves out another.
func filesInGoroutines(_ context.Context, t *testing.T, world *mpi.Comm) {
	const rounds = 5
	var all errgroup.Group
	for i := range 4 {
		name, color := sharedName(t, world), 0
		if world.Rank() == i-1 {
			color = mpi.Undefined
		}
		c := must(world.Split(color, (world.Rank()+i)%world.Size()))(t)
		if c == nil {
			continue
		}
		all.Go(func() error {
			f, err := mpi.OpenFile(c, name, os.O_CREATE|os.O_TRUNC|os.O_RDWR, nil)
			if err == nil {
				err = mpi.SetFileView[int](f, 0, mpi.Strided(c.Rank(), rounds, 1, c.Size()))
			}
			for round := 0; round < rounds && err == nil; round++ {
				err = mpi.WriteAtAll(f, []int{round*c.Size() + c.Rank()}, int64(round))
			}
			if err == nil {
				err = f.Close()
			}
			return err
		})
		defer func() {
			require.Equal(t, series(0, rounds*c.Size()), raw.Slice[int](must(os.ReadFile(name))(t)))
			require.NoError(t, c.Free())
		}()
	}
	require.NoError(t, all.Wait())
}

func fileRefusedOnOneRank(_ context.Context, t *testing.T, c *mpi.Comm) {
	f := must(mpi.OpenFile(c, sharedName(t, c), os.O_CREATE|os.O_RDWR, nil))(t)
	err := mpi.WriteAtAll(f, []int{1}, int64(8*c.Rank()-1))
	require.ErrorIs(t, err, mpi.ErrArg)
	if c.Rank() > 0 {
		require.ErrorContains(t, err, "mpi.WriteAtAll: on rank 0: 8 elements at the offset -1")
	}
	require.Zero(t, must(f.Size())(t))
	require.NoError(t, f.Close())
}

// Rank 1 joins rank 0's collective call only once rank 0's other calls have returned.
func fileCallBehindCollective(_ context.Context, t *testing.T, c *mpi.Comm) {
	mpi.SetFilePatience(t, time.Millisecond)
	f := must(mpi.OpenFile(c, sharedName(t, c), os.O_CREATE|os.O_RDWR, nil))(t)
	other := must(mpi.OpenFile(mpi.Self(), t.TempDir()+"/own", os.O_CREATE|os.O_RDWR, nil))(t)
	var writer errgroup.Group
	if c.Rank() == 0 {
		writer.Go(func() error { return mpi.SetFileView[int](f, 0, mpi.View{}) })
		eventually(t, func() bool { return mpi.HoldsFileLock(f) })
		require.ErrorContains(t, errOf(f.Size()), "the ranks may be waiting for each other")
		if err := errOf(mpi.ReadAtAll(other, []int{0}, 0)); libmpi.UsesROMIO() {
			require.ErrorIs(t, err, mpi.ErrFile)
		} else {
			require.Equal(t, io.EOF, err)
		}
	}
	require.NoError(t, c.Barrier())
	if c.Rank() == 1 {
		require.NoError(t, mpi.SetFileView[int](f, 0, mpi.View{}))
	}
	require.NoError(t, writer.Wait())
	require.NoError(t, other.Close())
	require.NoError(t, f.Close())
}
