package mpi_test

import (
	"context"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/mpi"
)

func TestFileContents(t *testing.T) {
	underMainAndInit(t, 3, fileColumnBesideWhole, fileRandomReads, fileRandomWrites, fileWritesInGaps, fileOverwrites, fileWritesWhilePolled, fileOfTimeSteps)
}

func TestFileOnTwoHosts(t *testing.T) {
	onTwoHosts(t, fileColumnBesideWhole, fileByColumns, filesInCrossedOrder, fileOfTimeSteps)
}

// fileRounds is how many calls each random test makes.
var fileRounds = 24

// The random tests take a file for a square of this side.
const side = 100

// openSeries opens a file that holds the numbers from 1 to n.
func openSeries(t *testing.T, c *mpi.Comm, name string, n int, hints map[string]string) *mpi.File {
	require.NoError(t, c.Barrier())
	if c.Rank() == 0 {
		require.NoError(t, os.WriteFile(name, raw.Bytes(series(1, n)), 0o600))
	}
	require.NoError(t, c.Barrier())
	return must(mpi.OpenFile(c, name, os.O_RDWR, hints))(t)
}

func fileColumnBesideWhole(_ context.Context, t *testing.T, c *mpi.Comm) {
	f := openSeries(t, c, sharedName(t, c), side*side, nil)
	v, picked := block(0, side, 0, side)
	if c.Rank() == 0 {
		v, picked = block(0, side, 3, 4)
	}
	require.NoError(t, mpi.SetFileView[int](f, 0, v))
	got := make([]int, len(picked))
	require.Equal(t, len(got), must(mpi.ReadAtAll(f, got, 0))(t))
	for i, place := range picked {
		require.Equal(t, place+1, got[i])
	}
	require.NoError(t, f.Close())
}

// block returns a view of the square, and the places that it picks.
func block(top, bottom, left, right int) (v mpi.View, picked []int) {
	for row := top; row < bottom; row++ {
		picked = append(picked, series(row*side+left, right-left)...)
	}
	return mpi.Subarray([]int{side, side}, []int{bottom - top, right - left}, []int{top, left}), picked
}

// A portion is what one rank reads or writes: some places, from an offset in a view on.
type portion struct {
	view   mpi.View
	offset int64
	places []int
}

// randomPortions returns one for each rank. Those of a call are strips that lie
// apart, or the same with a halo, or any blocks and spans.
func randomPortions(random *rand.Rand, ranks int) []portion {
	between := func(n int) (from, to int) {
		a, b := random.IntN(n+1), random.IntN(n+1)
		return min(a, b), max(a, b)
	}
	portions, kind := make([]portion, ranks), random.IntN(4)
	for rank := range portions {
		p := &portions[rank]
		top, bottom := between(side)
		left, right := between(side)
		switch halo := kind; {
		case kind < 2:
			p.view, p.places = block(0, side, max(side*rank/ranks-halo, 0), min(side*(rank+1)/ranks+halo, side))
		case random.IntN(3) == 0:
			from, to := between(side * side)
			p.view, p.places = mpi.Span(from, to-from), series(from, to-from)
		default:
			p.view, p.places = block(top, bottom, left, right)
		}
		if from, to := between(len(p.places)); random.IntN(3) == 0 {
			p.offset, p.places = int64(from), p.places[from:to]
		}
	}
	return portions
}

func randomHints(random *rand.Rand) map[string]string {
	return []map[string]string{nil, {"cb_buffer_size": "30000"}, {"cb_nodes": "2", "cb_config_list": "*:*"}}[random.IntN(3)]
}

// Every rank draws the same numbers. Some files end before the square does.
func fileRandomReads(_ context.Context, t *testing.T, c *mpi.Comm) {
	name, random := sharedName(t, c), rand.New(rand.NewPCG(4, uint64(c.Size())))
	for range fileRounds / 6 {
		f := openSeries(t, c, name, min(random.IntN(3*side*side), side*side), randomHints(random))
		contents := raw.Slice[int](must(os.ReadFile(name))(t))
		for range 6 {
			p := randomPortions(random, c.Size())[c.Rank()]
			var want []int
			for _, place := range p.places {
				if place < len(contents) {
					want = append(want, contents[place])
				}
			}
			require.NoError(t, mpi.SetFileView[int](f, 0, p.view))
			for _, read := range []func(*mpi.File, []int, int64) (int, error){mpi.ReadAtAll[int], mpi.ReadAt[int]} {
				got := make([]int, len(p.places))
				n, err := read(f, got, p.offset)
				require.Equal(t, map[bool]error{true: io.EOF}[len(want) < len(got)], err)
				require.True(t, slices.Equal(want, got[:n]), "%+v from %d of a file of %d", p.view, p.offset, len(contents))
			}
		}
		require.NoError(t, f.Close())
	}
}

// Ranks that write to one place write the same number. What none writes must stay.
func fileRandomWrites(_ context.Context, t *testing.T, c *mpi.Comm) {
	name, random := sharedName(t, c), rand.New(rand.NewPCG(5, uint64(c.Size())))
	for range fileRounds / 6 {
		f, want := openSeries(t, c, name, side*side, randomHints(random)), series(1, side*side)
		for round := range 6 {
			portions := randomPortions(random, c.Size())
			var mine []int
			for rank, p := range portions {
				for _, place := range p.places {
					if want[place] = -6*place - round; rank == c.Rank() {
						mine = append(mine, want[place])
					}
				}
			}
			p := portions[c.Rank()]
			require.NoError(t, mpi.SetFileView[int](f, 0, p.view))
			require.NoError(t, mpi.WriteAtAll(f, mine, p.offset))
			got := make([]int, len(mine))
			read := []func(*mpi.File, []int, int64) (int, error){mpi.ReadAtAll[int], mpi.ReadAt[int]}[round%2]
			must(read(f, got, p.offset))(t)
			require.True(t, slices.Equal(mine, got), "a rank reads what it has written")
			require.NoError(t, c.Barrier())
			require.True(t, slices.Equal(want, raw.Slice[int](must(os.ReadFile(name))(t))), "%+v from %d", p.view, p.offset)
			require.NoError(t, c.Barrier())
		}
		require.NoError(t, f.Close())
	}
}

// To write through a view with gaps, ROMIO reads them and writes them back. Meanwhile other ranks write there.
func fileWritesInGaps(_ context.Context, t *testing.T, c *mpi.Comm) {
	const rows = 1 << 14
	name, width := sharedName(t, c), c.Size()
	f := openSeries(t, c, name, rows*width, nil)
	if c.Rank() == 0 {
		require.NoError(t, mpi.SetFileView[int](f, 0, mpi.Strided(0, rows, 1, width)))
		for done := false; !done; _, done, _ = c.Iprobe(1, 0) {
			require.NoError(t, mpi.WriteAt(f, make([]int, rows), 0))
		}
		must(mpi.Recv[int](t.Context(), c, nil, 1, 0))(t)
	} else {
		require.NoError(t, mpi.SetFileView[int](f, 0, mpi.View{}))
		for row := range rows {
			require.NoError(t, mpi.WriteAt(f, []int{0}, int64(row*width+c.Rank())))
		}
		if c.Rank() == 1 {
			require.NoError(t, mpi.Send[int](c, nil, 0, 0))
		}
	}
	require.NoError(t, f.Close())
	require.NoError(t, c.Barrier())
	require.Zero(t, slices.Max(raw.Slice[int](must(os.ReadFile(name))(t))))
}

// A rank's later write wins, although another rank may have stored the earlier one for it.
func fileOverwrites(_ context.Context, t *testing.T, c *mpi.Comm) {
	const rows = 1 << 12
	for _, flag := range []int{os.O_RDWR, os.O_WRONLY} {
		name := sharedName(t, c)
		f := must(mpi.OpenFile(c, name, os.O_CREATE|flag, nil))(t)
		require.NoError(t, mpi.SetFileView[int](f, 0, mpi.Strided(c.Rank(), rows, 1, c.Size())))
		require.NoError(t, mpi.WriteAtAllView(f, series(0, 2*rows), mpi.Strided(0, rows, 1, 2), 0))
		err := mpi.WriteAt(f, []int{-1}, rows-1)
		if underInit && flag == os.O_WRONLY && !libmpi.UsesROMIO() {
			require.ErrorContains(t, err, "call Sync first")
			require.NoError(t, f.Sync())
			err = mpi.WriteAt(f, []int{-1}, rows-1)
		}
		require.NoError(t, err)
		require.NoError(t, f.Close())
		require.NoError(t, c.Barrier())
		require.Equal(t, slices.Repeat([]int{-1}, c.Size()), raw.Slice[int](must(os.ReadFile(name))(t))[(rows-1)*c.Size():])
	}
}

// Any thread that polls Open MPI also polls the asynchronous writes of a large collective call.
func fileWritesWhilePolled(_ context.Context, t *testing.T, c *mpi.Comm) {
	var done atomic.Bool
	var poller errgroup.Group
	poller.Go(func() (err error) {
		for err == nil && !done.Load() {
			_, _, err = c.Iprobe(mpi.AnySource, 0)
		}
		return err
	})
	name := sharedName(t, c)
	f, write := writing{1 << 13, 1 << 13, true, map[string]string{"cb_buffer_size": "8192"}}.open(t, c, name)
	require.NoError(t, write())
	done.Store(true)
	require.NoError(t, poller.Wait())
	require.NoError(t, f.Close())
	require.NoError(t, c.Barrier())
	require.True(t, slices.Equal(series(0, c.Size()<<13), raw.Slice[int](must(os.ReadFile(name))(t))))
}
