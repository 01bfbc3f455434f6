package mpi_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/mpi"
)

var fileCases = []rankTest{fileAtOffsets, fileByColumns, fileThroughRandomViews, fileErrors, fileNamesWithColons}

// sharedName returns the same name on every rank. Rank 0 removes it once all have finished the test.
func sharedName(t *testing.T, c *mpi.Comm) string {
	own := must(c.Dup())(t)
	name := must(mpi.BcastValue(c, filepath.Join(t.TempDir(), "file"), 0))(t)
	t.Cleanup(func() {
		if !t.Failed() {
			require.NoError(t, own.Barrier())
			require.NoError(t, own.Free())
		}
	})
	return name
}

func settle(t *testing.T, c *mpi.Comm, f *mpi.File) {
	require.NoError(t, f.Sync())
	require.NoError(t, c.Barrier())
	require.NoError(t, f.Sync())
}

func fileAtOffsets(_ context.Context, t *testing.T, c *mpi.Comm) {
	name, n := sharedName(t, c), 8*c.Size()
	f := must(mpi.OpenFile(c, name, os.O_CREATE|os.O_EXCL|os.O_RDWR, map[string]string{"cb_buffer_size": "65536"}))(t)
	require.Equal(t, "65536", must(f.Hints())(t)["cb_buffer_size"])
	first := 8 * c.Rank()
	require.NoError(t, mpi.WriteAtAll(f, series(first, 4), int64(8*first)))
	var writers errgroup.Group
	for i := first + 4; i < first+8; i++ {
		writers.Go(func() error { return mpi.WriteAtView(f, []int{-1, i}, mpi.Span(1, 1), int64(8*i)) })
	}
	require.NoError(t, writers.Wait())
	settle(t, c, f)
	require.EqualValues(t, 8*n, must(f.Size())(t))

	for _, read := range []func(*mpi.File, []int, int64) (int, error){mpi.ReadAt[int], mpi.ReadAtAll[int]} {
		buf := make([]int, n)
		require.Equal(t, n, must(read(f, buf, 0))(t))
		require.Equal(t, series(0, n), buf)
		for _, skipped := range []int{3, n, n + 5} {
			got, err := read(f, buf, int64(8*skipped))
			require.Equal(t, io.EOF, err)
			require.Equal(t, series(skipped, max(n-skipped, 0)), buf[:got])
		}
	}
	require.NoError(t, f.Close())
	require.NoError(t, c.Barrier())
	f = must(mpi.OpenFile(c, name, os.O_WRONLY|os.O_TRUNC, nil))(t)
	require.Zero(t, must(f.Size())(t))
	require.NoError(t, f.Close())
}

func fileByColumns(_ context.Context, t *testing.T, c *mpi.Comm) {
	const rows, header = 1000, 5
	name, writers := sharedName(t, c), c.Size()
	f := must(mpi.OpenFile(c, name, os.O_CREATE|os.O_RDWR, nil))(t)
	whole := raw.Slice[int64](make([]byte, 8*rows*writers))
	for i := range whole {
		whole[i] = int64(i)
	}
	column := mpi.Strided(c.Rank(), rows, 1, writers)
	require.NoError(t, mpi.SetFileView[int64](f, header, column))
	require.NoError(t, mpi.WriteAtAllView(f, whole, column, 0))
	require.ErrorIs(t, mpi.WriteAt(f, whole[:2], rows-1), mpi.ErrArg)
	require.ErrorIs(t, mpi.WriteAt(f, []int32{1}, 0), mpi.ErrType)
	settle(t, c, f)
	require.Equal(t, raw.Bytes(whole), must(os.ReadFile(name))(t)[header:])

	// Rank 0 takes part with nothing.
	n := min(c.Rank(), 1)
	require.NoError(t, mpi.SetFileView[int64](f, header, mpi.Strided(0, 2*n, 1, writers)))
	got := make([]int64, 3)
	require.Equal(t, 2*n, must(mpi.ReadAtAllView(f, got, mpi.Strided(0, 2*n, 1, 2), 0))(t))
	require.Equal(t, []int64{0, 0, int64(n * writers)}, got)
	require.NoError(t, f.Close())
}

func fileThroughRandomViews(_ context.Context, t *testing.T, c *mpi.Comm) {
	const stored = 40
	f := must(mpi.OpenFile(c, sharedName(t, c), os.O_CREATE|os.O_RDWR, nil))(t)
	if c.Rank() == 0 {
		require.NoError(t, mpi.WriteAt(f, series(0, stored), 0))
	}
	settle(t, c, f)
	random := rand.New(rand.NewPCG(3, uint64(c.Rank())))
	for range 15 {
		v, _, picked := randomBox(random)
		require.NoError(t, mpi.SetFileView[int](f, 0, v))
		want := slices.DeleteFunc(slices.Clone(picked), func(i int) bool { return i >= stored })
		buf := make([]int, len(picked))
		n, err := mpi.ReadAtView(f, buf, mpi.View{}, 0)
		require.True(t, slices.Equal(want, buf[:n]), "%v, not %v", buf[:n], want)
		require.Equal(t, map[bool]error{true: io.EOF}[len(want) < len(picked)], err)
	}
	require.NoError(t, f.Close())
}

func fileErrors(_ context.Context, t *testing.T, c *mpi.Comm) {
	name := sharedName(t, c)
	err := errOf(mpi.OpenFile(c, name, os.O_RDONLY, nil))
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.ErrorContains(t, err, "open "+name+": no such file")
	require.ErrorIs(t, errOf(mpi.OpenFile(c, name+"/below", os.O_CREATE|os.O_WRONLY, nil)), fs.ErrNotExist)
	require.ErrorIs(t, errOf(mpi.OpenFile(c, name, os.O_WRONLY|os.O_APPEND, nil)), mpi.ErrArg)
	require.ErrorIs(t, errOf(mpi.OpenFile(c, name, os.O_RDONLY, map[string]string{"": "1"})), mpi.ErrArg)

	f := must(mpi.OpenFile(c, name, os.O_CREATE|os.O_WRONLY, nil))(t)
	require.ErrorIs(t, errOf(mpi.ReadAt(f, []int{0}, 0)), fs.ErrPermission)
	require.ErrorIs(t, mpi.WriteAt(f, []int{0}, -1), mpi.ErrArg)
	require.NoError(t, f.Close())
	require.ErrorIs(t, f.Close(), fs.ErrClosed)
	require.ErrorIs(t, mpi.WriteAtAll(f, []int{0}, 0), fs.ErrClosed)
	require.ErrorIs(t, errOf(mpi.OpenFile(c, name, os.O_CREATE|os.O_EXCL|os.O_RDWR, nil)), fs.ErrExist)

	f = must(mpi.OpenFile(c, name, os.O_RDONLY, nil))(t)
	require.ErrorIs(t, mpi.WriteAt(f, []int{0}, 0), fs.ErrPermission)
	require.NoError(t, f.Close())

	if f, err = mpi.OpenFile(c, strings.Repeat("/.", 200)+name, os.O_RDONLY, nil); err != nil {
		require.ErrorContains(t, err, "Open MPI can crash")
	}
	require.NoError(t, f.Close())
}

func fileNamesWithColons(_ context.Context, t *testing.T, c *mpi.Comm) {
	name := sharedName(t, c)
	// Intel MPI uses its driver for NFS on every file, unless it is told to choose.
	alwaysNFS := strings.Contains(must(mpi.Load())(t).Version, "Intel") && os.Getenv("I_MPI_FILESYSTEM") == ""
	for i, prefix := range []string{"", "nfs:", "UFS:"} {
		path := fmt.Sprint(name, ":12:0", i)
		f := must(mpi.OpenFile(c, prefix+path, os.O_CREATE|os.O_RDWR, nil))(t)
		require.NoError(t, mpi.WriteAtAll(f, []int{c.Rank()}, int64(8*c.Rank())))
		if driver, told := must(f.Hints())(t)["romio_filesystem_type"]; told {
			require.Equal(t, prefix == "nfs:" || alwaysNFS, strings.HasPrefix(driver, "NFS"), driver)
		}
		require.NoError(t, f.Close())
		require.NoError(t, c.Barrier())
		require.Equal(t, series(0, c.Size()), raw.Slice[int](must(os.ReadFile(path))(t)))
		require.ErrorIs(t, errOf(mpi.OpenFile(c, prefix+path+":missing", os.O_RDONLY, nil)), fs.ErrNotExist)
	}
}
