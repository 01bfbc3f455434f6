package mpi_test

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/mpi"
)

var listCases = []rankTest{listsInMessages, listsOfStructs, listsToSelf, listsAreFreed, wrongLists, fileThroughLists, fileOfTimeSteps}

// A picking is a view, and the indices that it should pick.
type picking struct {
	mpi.View
	indices []int
}

func indexed(indices []int) picking { return picking{mpi.Indexed(indices), indices} }

func unite(parts ...picking) (all picking) {
	var views []mpi.View
	for _, part := range parts {
		views, all.indices = append(views, part.View), append(all.indices, part.indices...)
	}
	all.View = mpi.Union(views...)
	return all
}

// repeated is for an array of some length.
func (p picking) repeated(period, length int) picking {
	all := picking{View: mpi.Repeat(p.View, period)}
	for shift := 0; len(p.indices) > 0 && slices.Max(p.indices)+shift < length; shift += period {
		for _, index := range p.indices {
			all.indices = append(all.indices, index+shift)
		}
	}
	return all
}

func (p picking) from(array []int) []int {
	picked := make([]int, len(p.indices))
	for i, index := range p.indices {
		picked[i] = array[index]
	}
	return picked
}

// into returns an array of some length that has values at the picks, and zero elsewhere.
func (p picking) into(length int, values []int) []int {
	array := make([]int, length)
	for i, value := range values {
		array[p.indices[i]] = value
	}
	return array
}

// What a random picking may do, beyond ascending.
const ascending, anyOrder, anyRepeats = 0, 1, 2

// randomPicking cuts an array into stretches, and picks from each by another kind of view.
func randomPicking(random *rand.Rand, length, freedom int) picking {
	if length >= 8 && random.IntN(4) == 0 {
		period := length / (2 + random.IntN(3))
		return randomUnion(random, period, freedom).repeated(period, length)
	}
	return randomUnion(random, length, freedom)
}

func randomUnion(random *rand.Rand, length, freedom int) picking {
	var parts []picking
	kinds := 1 + random.IntN(4)
	for start, n := 0, 0; start < length; start += n {
		n = min(1+random.IntN(length), length-start)
		strided := func(first, run, stride int) (p picking) {
			for i := range n / stride {
				p.indices = append(p.indices, series(start+first+i*stride, run)...)
			}
			p.View = mpi.Strided(start+first, n/stride, run, stride)
			return p
		}
		switch list := series(start, n); random.IntN(kinds) {
		case 0:
			if random.IntN(3) > 0 {
				list = slices.DeleteFunc(list, func(int) bool { return random.IntN(2) == 0 })
			}
			if freedom >= anyOrder {
				random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
			}
			for i := 1; freedom == anyRepeats && i < len(list); i += 3 {
				list[i] = list[random.IntN(i)]
			}
			parts = append(parts, indexed(list))
		case 1:
			parts = append(parts, strided(1, 2, 5))
		case 2:
			parts = append(parts, picking{mpi.Span(start, n), list})
		case 3:
			if parts = append(parts, strided(1, 1, 2)); freedom >= anyOrder {
				parts = append(parts, strided(0, 1, 2))
			}
		}
	}
	if freedom == anyRepeats {
		parts = append(parts, parts[0])
	}
	if freedom >= anyOrder {
		random.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
	}
	return unite(parts...)
}

// listLengths reach the libraries' protocols for both short and long messages.
var listLengths = []int{3, 10, 40, 300, 30000}

func listsInMessages(ctx context.Context, t *testing.T, c *mpi.Comm) {
	random := rand.New(rand.NewPCG(1, 3))
	before, after := around(c)
	for round := range 30 {
		length := listLengths[round%len(listLengths)]
		out, in := randomPicking(random, length, anyRepeats), randomPicking(random, length, anyOrder)
		sending := must(mpi.IsendView(c, series(c.Rank(), length), out.View, after, 0))(t)
		packed, _, err := mpi.RecvAlloc[int](ctx, c, before, 0)
		require.NoError(t, err)
		require.True(t, slices.Equal(out.from(series(before, length)), packed), "%v", out.View)

		// A message may end before the view does.
		spread, values := make([]int, length), series(1, max(len(in.indices)-round%2, 0))
		receiving := must(mpi.RecvInitView(c, spread, in.View, before, 1))(t)
		for range 2 {
			clear(spread)
			require.NoError(t, receiving.Start())
			require.NoError(t, mpi.Send(c, values, after, 1))
			require.Equal(t, len(values), must(receiving.Wait(ctx))(t).Count)
			require.True(t, slices.Equal(in.into(length, values), spread), "%v", in.View)
		}
		require.NoError(t, receiving.Free())
		must(sending.Wait(ctx))(t)
	}

	// A view with no gaps still stops a message that is too long.
	buf := make([]int, 100000)
	sending := must(mpi.Isend(c, series(1, len(buf)), after, 2))(t)
	require.ErrorIs(t, errOf(mpi.RecvView(ctx, c, buf, mpi.Indexed([]int{2, 0, 1}), before, 2)), mpi.ErrTruncate)
	require.Zero(t, slices.Max(buf[3:]))
	must(sending.Wait(ctx))(t)
}

// One view serves any element, even one with padding.
func listsOfStructs(ctx context.Context, t *testing.T, c *mpi.Comm) {
	before, after := around(c)
	out, in := mpi.Union(mpi.Indexed([]int{3, 3}), mpi.Strided(0, 2, 1, 2)), mpi.Indexed([]int{1, 0, 4, 2})
	locs, gotLocs := []mpi.Loc[float64]{{1, 1}, {2, 2}, {3, 3}, {4, 4}}, make([]mpi.Loc[float64], 5)
	must(mpi.SendrecvView(ctx, c, locs, out, after, 0, gotLocs, in, before, 0))(t)
	require.Equal(t, []mpi.Loc[float64]{locs[3], locs[3], locs[2], {}, locs[0]}, gotLocs)
	pairs, gotPairs := [][2]int8{{1, 2}, {3, 4}, {5, 6}, {7, 8}}, make([][2]int8, 5)
	must(mpi.SendrecvView(ctx, c, pairs, out, after, 0, gotPairs, in, before, 0))(t)
	require.Equal(t, [][2]int8{pairs[3], pairs[3], pairs[2], {}, pairs[0]}, gotPairs)
	bytes := []int8{1, 2, 3, 4, 5}
	must(mpi.SendrecvView(ctx, c, bytes, out, after, 0, bytes, in, before, 0))(t)
	require.Equal(t, []int8{4, 4, 3, 4, 1}, bytes)
}

// A shuffle has as many elements as it spans, and must not be taken for a plain run.
func listsToSelf(ctx context.Context, t *testing.T, c *mpi.Comm) {
	const n = 5000
	shuffle, got := indexed(rand.New(rand.NewPCG(2, 3)).Perm(n)), make([]int, n)
	must(mpi.SendrecvView(ctx, c, series(0, n), shuffle.View, c.Rank(), 0, got, mpi.View{}, c.Rank(), 0))(t)
	require.True(t, slices.Equal(shuffle.indices, got))
	must(mpi.SendrecvView(ctx, c, shuffle.indices, mpi.View{}, c.Rank(), 0, got, shuffle.View, c.Rank(), 0))(t)
	require.True(t, slices.Equal(series(0, n), got))
}

// A request outlives its list, and the datatype that was kept for it.
func listsAreFreed(ctx context.Context, t *testing.T, c *mpi.Comm) {
	const n = 30000
	shuffle, buf := rand.New(rand.NewPCG(2, 4)).Perm(n), series(0, n)
	v := mpi.Indexed(shuffle)
	sending := must(mpi.IsendView(c, buf, v, c.Rank(), 0))(t)
	require.True(t, libmpi.KeptLists() > 0 || libmpi.MustStage(raw.Bytes(buf)))
	runtime.KeepAlive(v)
	eventually(t, func() bool { runtime.GC(); return libmpi.KeptLists() == 0 })
	got := make([]int, n)
	must(mpi.Recv(ctx, c, got, c.Rank(), 0))(t)
	must(sending.Wait(ctx))(t)
	require.True(t, slices.Equal(shuffle, got))
}

func listsInWindows(_ context.Context, t *testing.T, c *mpi.Comm) {
	random := rand.New(rand.NewPCG(1, 4))
	target := (c.Rank() + c.Size()/2) % c.Size()
	for _, length := range listLengths[1:] {
		w := zeroedWindow(t, c, length)
		for range 2 {
			written, read := randomPicking(random, length, anyOrder), randomPicking(random, length, anyRepeats)
			sources := make([]int, len(written.indices))
			for i := range sources {
				sources[i] = random.IntN(length)
			}
			origin := indexed(sources)
			clear(w.Local())
			require.NoError(t, w.Fence())
			require.NoError(t, mpi.PutView(w, series(1, length), origin.View, target, written.View))
			require.NoError(t, w.Fence())
			require.NoError(t, mpi.AccumulateView(w, series(1, length), origin.View, target, written.View, mpi.Prod))
			require.NoError(t, w.Fence())
			got, shuffle := make([]int, len(read.indices)), indexed(random.Perm(len(read.indices)))
			require.NoError(t, mpi.GetView(w, got, shuffle.View, target, read.View))
			require.NoError(t, w.Fence())
			want := written.into(length, origin.from(series(1, length)))
			for i := range want {
				want[i] *= want[i]
			}
			require.True(t, slices.Equal(want, w.Local()), "%v", written.View)
			require.True(t, slices.Equal(read.from(want), shuffle.from(got)), "%v", read.View)
		}
		require.NoError(t, w.Free())
	}
}

func wrongLists(_ context.Context, t *testing.T, c *mpi.Comm) {
	buf := make([]int, 12)
	for want, v := range map[string]mpi.View{
		"Indexed has -1 at place 1":              mpi.Indexed([]int{0, -1}),
		"view 1 of a Union: the zero View":       mpi.Union(mpi.Span(0, 1), mpi.View{}),
		"view 0 of a Union: the zero View":       mpi.Union(mpi.Repeat(mpi.Span(0, 1), 2)),
		"view 0 of a Union: Strided(0, 2, 2, 1)": mpi.Union(mpi.Strided(0, 2, 2, 1)),
		"more elements than an int can count":    mpi.Union(mpi.Span(0, math.MaxInt), mpi.Span(0, 1)),
		"the period 3, and needs at least 4":     mpi.Repeat(mpi.Indexed([]int{5, 2}), 3),
		"the view of a Repeat: the zero View":    mpi.Repeat(mpi.View{}, 3),
		"picks element 4 of the buffer twice":    mpi.Indexed([]int{4, 9, 4}),
		"picks element 6 of the buffer twice":    mpi.Union(mpi.Strided(0, 4, 1, 3), mpi.Strided(2, 3, 1, 4)),
		"picks element 1 of the buffer twice":    mpi.Repeat(mpi.Indexed([]int{1, 1}), 2),
	} {
		err := errOf(mpi.IrecvView(c, buf, v, 0, 0))
		require.ErrorIs(t, err, mpi.ErrArg)
		require.ErrorContains(t, err, want)
	}
	require.ErrorIs(t, mpi.SendView(c, buf, mpi.Indexed([]int{12, 0}), 0, 0), mpi.ErrBuffer)
	require.ErrorIs(t, mpi.SendView(c, buf, mpi.Repeat(mpi.Span(10, 3), 3), 0, 0), mpi.ErrBuffer)

	twice, two := mpi.Indexed([]int{1, 1}), mpi.Span(0, 2)
	w := zeroedWindow(t, c, 2)
	require.ErrorContains(t, mpi.PutView(w, buf, two, 0, twice), "element 1 of the target's part twice")
	require.ErrorContains(t, mpi.AccumulateView(w, buf, two, 0, twice, mpi.Sum), "element 1 of the target's part twice")
	require.ErrorContains(t, mpi.GetView(w, buf, twice, 0, two), "element 1 of the buffer twice")
	require.NoError(t, w.Free())

	f := must(mpi.OpenFile(c, sharedName(t, c), os.O_CREATE|os.O_RDWR, nil))(t)
	require.ErrorContains(t, errOf(mpi.ReadAtView(f, buf, twice, 0)), "element 1 of the buffer twice")
	require.ErrorContains(t, mpi.SetFileView[int](f, 0, mpi.Union(mpi.Strided(0, 2, 1, 2), mpi.Span(1, 1))), "picks element 1 after 2")
	require.ErrorContains(t, mpi.SetFileView[int](f, 0, twice), "element 1 of the file twice")
	require.NoError(t, f.Close())
}

// Each rank stores its picks from a shuffled buffer. Ranks that write to one place write the same number.
func fileThroughLists(_ context.Context, t *testing.T, c *mpi.Comm) {
	name, random := sharedName(t, c), rand.New(rand.NewPCG(1, 5))
	for round := range 10 {
		length := listLengths[round%len(listLengths)]
		f, want := openSeries(t, c, name, length, randomHints(random)), series(1, length)
		var own picking
		for rank := range c.Size() {
			p := randomPicking(random, length, ascending)
			for _, index := range p.indices {
				want[index] = -index
			}
			if rank == c.Rank() {
				own = p
			}
		}
		require.NoError(t, mpi.SetFileView[int](f, 0, own.View))
		shuffle := indexed(rand.New(rand.NewPCG(2, uint64(round))).Perm(len(own.indices)))
		buf := shuffle.into(len(own.indices), own.from(want))
		write := []func(*mpi.File, []int, mpi.View, int64) error{mpi.WriteAtAllView[int], mpi.WriteAtView[int]}[round%2]
		require.NoError(t, write(f, buf, shuffle.View, 0))
		settle(t, c, f)
		require.True(t, slices.Equal(want, raw.Slice[int](must(os.ReadFile(name))(t))), "%v", own.View)
		got := make([]int, len(buf))
		require.Equal(t, len(got), must(mpi.ReadAtAllView(f, got, shuffle.View, 0))(t))
		require.True(t, slices.Equal(buf, got), "%v", own.View)

		// The same from any offset, in a file that ends early.
		stored := random.IntN(length)
		require.NoError(t, c.Barrier())
		require.NoError(t, f.Truncate(int64(8*stored)))
		settle(t, c, f)
		skipped := random.IntN(length) % (len(got) + 1)
		rest := slices.DeleteFunc(own.from(want)[skipped:], func(value int) bool { return -value >= stored })
		for _, read := range []func(*mpi.File, []int, int64) (int, error){mpi.ReadAtAll[int], mpi.ReadAt[int]} {
			n, err := read(f, got[skipped:], int64(skipped))
			require.Equal(t, map[bool]error{true: io.EOF}[len(rest) < len(got)-skipped], err)
			require.True(t, slices.Equal(rest, got[skipped:][:n]), "%v from %d of a file of %d", own.View, skipped, stored)
		}
		require.NoError(t, f.Close())
	}
}

// As in NAS BT-IO, a rank has one cell in each layer of a cube, a point has five numbers, and each cell has a halo in memory.
func fileOfTimeSteps(_ context.Context, t *testing.T, c *mpi.Comm) {
	const steps, header, edge, halo = 2, 16, 3, 2
	type point = [5]float64
	cells, padded := c.Size(), edge+2*halo
	grid := []int{cells * edge, edge, cells * edge}
	points := grid[0] * grid[1] * grid[2]
	valueAt := func(step, index int) point { return point{float64(step), float64(index), 2, 3, 4} }

	var inFile, inMemory []mpi.View
	field := make([][]point, steps)
	for step := range field {
		field[step] = make([]point, cells*padded*padded*padded)
	}
	for cell := range cells {
		z, x := cell*edge, (cell+c.Rank())%cells*edge
		inFile = append(inFile, mpi.Subarray(grid, []int{edge, edge, edge}, []int{z, 0, x}))
		inMemory = append(inMemory, mpi.Subarray([]int{cells, padded, padded, padded}, []int{1, edge, edge, edge}, []int{cell, halo, halo, halo}))
		for n := range edge * edge * edge {
			k, j, i := n/edge/edge, n/edge%edge, n%edge
			for step := range field {
				field[step][((cell*padded+halo+k)*padded+halo+j)*padded+halo+i] = valueAt(step, ((z+k)*grid[1]+j)*grid[2]+x+i)
			}
		}
	}
	own, interior := mpi.Union(inFile...), mpi.Union(inMemory...)

	name := sharedName(t, c)
	f := must(mpi.OpenFile(c, name, os.O_CREATE|os.O_RDWR, nil))(t)
	require.NoError(t, mpi.SetFileView[point](f, header, mpi.Repeat(own, points)))
	for step := range steps {
		require.NoError(t, mpi.WriteAtAllView(f, field[step], interior, int64(step*own.Len())))
	}
	settle(t, c, f)
	stored := raw.Slice[point](must(os.ReadFile(name))(t)[header:])
	require.Len(t, stored, steps*points)
	for i, p := range stored {
		require.Equal(t, valueAt(i/points, i%points), p)
	}
	for step := range steps {
		got := make([]point, len(field[step]))
		require.Equal(t, own.Len(), must(mpi.ReadAtAllView(f, got, interior, int64(step*own.Len())))(t))
		require.True(t, slices.Equal(field[step], got))
	}
	n, err := mpi.ReadAtAll(f, make([]point, 3*own.Len()), 1)
	require.Equal(t, io.EOF, err)
	require.Equal(t, steps*own.Len()-1, n)

	// A single run repeats too, with gaps or without.
	for _, period := range []int{points, 2} {
		require.NoError(t, mpi.SetFileView[point](f, header, mpi.Repeat(mpi.Span(2*c.Rank(), 2), period)))
		got, at := make([]point, 2), 2*c.Rank()
		must(mpi.ReadAtAll(f, got, 1))(t)
		require.Equal(t, []point{stored[at+1], stored[at+period]}, got)
	}
	require.NoError(t, f.Close())
}

func TestViewLenAndString(t *testing.T) {
	for want, v := range map[string]mpi.View{
		"-1 every element":                             {},
		"0 no elements":                                mpi.Union(mpi.Indexed(nil), mpi.Span(3, 0)),
		"1 1 element: 4":                               mpi.Span(4, 1),
		"6 6 elements: 2-4, 9, 7, 7":                   mpi.Indexed([]int{2, 3, 4, 9, 7, 7}),
		"-1 4 elements in every 12: 5-6, 9-10":         mpi.Repeat(mpi.Subarray([]int{3, 4}, []int{2, 2}, []int{1, 1}), 12),
		"99 99 elements: 0, 2, 4, 6, 8, 10, 12, 14, …": mpi.Strided(0, 99, 1, 2),
		"0 invalid view: 1 elements from -1 on do not lie within any array": mpi.Span(-1, 1),
	} {
		require.Equal(t, want, fmt.Sprint(v.Len(), " ", v))
	}
}
