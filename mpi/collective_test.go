package mpi_test

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/mpi"
)

// Two ranks use MPI's blocking calls where there are two cores, and five the yielding ones.
func TestCollectives(t *testing.T) {
	for _, ranks := range []int{1, 2, 5} {
		t.Run(fmt.Sprint(ranks, "ranks"), func(t *testing.T) {
			onRanks(t, ranks, everyForm, everyReduction, locations, nanWins, roomToSpare, everyOverlap, inPlaceOnSomeRanks, wrongShapes, yieldsWhenOversubscribed, overlappingGoroutines, workersTakeTurns)
		})
	}
}

// A form is one way to call every collective.
type form struct {
	*testing.T
	ctx                  context.Context
	c                    *mpi.Comm
	n                    int // elements a rank
	nonblocking, inPlace bool
}

func everyForm(ctx context.Context, t *testing.T, c *mpi.Comm) {
	mpi.SetPieceBytes(t, 16000)
	for _, n := range []int{0, 3, 5000} {
		for variant := range 4 {
			f := form{t, ctx, c, n, variant&1 != 0, variant&2 != 0}
			t.Logf("%d elements, nonblocking %t, in place %t", n, f.nonblocking, f.inPlace)
			f.even()
			f.uneven()
			f.reductions()
		}
	}
}

func (f form) call(blocking func() error, nonblocking func() (*mpi.Request, error)) {
	f.Helper()
	if f.nonblocking {
		must(must(nonblocking())(f.T).Wait(f.ctx))(f.T)
	} else {
		require.NoError(f, blocking())
	}
}

// part returns a slice that holds values: within whole if the form is in place, and else apart.
func (f form) part(whole []int, at int, values []int) []int {
	if !f.inPlace {
		return slices.Clone(values)
	}
	copy(whole[at:], values)
	return whole[at:][:len(values)]
}

func (f form) even() {
	c, n, me, size := f.c, f.n, f.c.Rank(), f.c.Size()
	root, mine, everyone := size-1, series(me*n, n), series(0, size*n)
	f.call(c.Barrier, c.Ibarrier)

	buf := slices.Clone(mine)
	f.call(func() error { return mpi.Bcast(c, buf, root) }, func() (*mpi.Request, error) { return mpi.Ibcast(c, buf, root) })
	require.Equal(f, series(root*n, n), buf)

	all := make([]int, size*n)
	send := f.part(all, me*n, mine)
	f.call(func() error { return mpi.Gather(c, send, all, root) }, func() (*mpi.Request, error) { return mpi.Igather(c, send, all, root) })
	if me == root {
		require.Equal(f, everyone, all)
	}

	recv := f.part(all, me*n, mine)
	if me != root {
		clear(recv)
	}
	f.call(func() error { return mpi.Scatter(c, all, recv, root) }, func() (*mpi.Request, error) { return mpi.Iscatter(c, all, recv, root) })
	require.Equal(f, mine, recv)

	clear(all)
	send = f.part(all, me*n, mine)
	f.call(func() error { return mpi.Allgather(c, send, all) }, func() (*mpi.Request, error) { return mpi.Iallgather(c, send, all) })
	require.Equal(f, everyone, all)

	send = f.part(all, 0, series(me*size*n, size*n))
	f.call(func() error { return mpi.Alltoall(c, send, all) }, func() (*mpi.Request, error) { return mpi.Ialltoall(c, send, all) })
	for from := range size {
		require.Equal(f, series((from*size+me)*n, n), all[from*n:][:n])
	}
}

// counts gives rank r the count r×n, so that rank 0 has nothing.
func (f form) counts() (counts []int, at, total int) {
	for r := range f.c.Size() {
		if r == f.c.Rank() {
			at = total
		}
		counts, total = append(counts, r*f.n), total+r*f.n
	}
	return counts, at, total
}

func (f form) uneven() {
	c, me, root := f.c, f.c.Rank(), f.c.Size()-1
	counts, at, total := f.counts()
	mine, all := series(at, counts[me]), make([]int, total)
	rootCounts := counts
	if me != root {
		rootCounts = nil
	}

	send := f.part(all, at, mine)
	f.call(func() error { return mpi.Gatherv(c, send, all, rootCounts, root) },
		func() (*mpi.Request, error) { return mpi.Igatherv(c, send, all, rootCounts, root) })
	recv := f.part(all, at, mine)
	if me == root {
		require.Equal(f, series(0, total), all)
	} else {
		clear(recv)
	}
	f.call(func() error { return mpi.Scatterv(c, all, rootCounts, recv, root) },
		func() (*mpi.Request, error) { return mpi.Iscatterv(c, all, rootCounts, recv, root) })
	require.Equal(f, mine, recv)

	clear(all)
	send = f.part(all, at, mine)
	f.call(func() error { return mpi.Allgatherv(c, send, all, counts) },
		func() (*mpi.Request, error) { return mpi.Iallgatherv(c, send, all, counts) })
	require.Equal(f, series(0, total), all)

	// Each rank sends its share to every rank.
	own, spread := slices.Repeat([]int{len(mine)}, c.Size()), slices.Repeat(mine, c.Size())
	memory := make([]int, max(total, len(spread)))
	send, all = f.part(memory, 0, spread), memory[:total]
	f.call(func() error { return mpi.Alltoallv(c, send, own, all, counts) },
		func() (*mpi.Request, error) { return mpi.Ialltoallv(c, send, own, all, counts) })
	require.Equal(f, series(0, total), all)
}

// sums returns n elements, from first on, of the sum of series(r, …) over the first ranks.
func sums(ranks, first, n int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = ranks*(first+i) + ranks*(ranks-1)/2
	}
	return s
}

func (f form) reductions() {
	c, n, me, size := f.c, f.n, f.c.Rank(), f.c.Size()
	var send, recv []int
	fresh := func() {
		recv = series(me, n)
		send = f.part(recv, 0, recv)
	}
	for root := range min(size, 2) {
		fresh()
		f.call(func() error { return mpi.Reduce(c, send, recv, mpi.Sum, root) },
			func() (*mpi.Request, error) { return mpi.Ireduce(c, send, recv, mpi.Sum, root) })
		if me == root {
			require.Equal(f, sums(size, 0, n), recv)
		} else {
			require.Equal(f, series(me, n), recv)
		}
	}
	fresh()
	f.call(func() error { return mpi.Allreduce(c, send, recv, mpi.Sum) }, func() (*mpi.Request, error) { return mpi.Iallreduce(c, send, recv, mpi.Sum) })
	require.Equal(f, sums(size, 0, n), recv)
	fresh()
	f.call(func() error { return mpi.Scan(c, send, recv, mpi.Sum) }, func() (*mpi.Request, error) { return mpi.Iscan(c, send, recv, mpi.Sum) })
	require.Equal(f, sums(me+1, 0, n), recv)
	fresh()
	f.call(func() error { return mpi.Exscan(c, send, recv, mpi.Sum) }, func() (*mpi.Request, error) { return mpi.Iexscan(c, send, recv, mpi.Sum) })
	require.Equal(f, sums(max(me, 1), 0, n), recv, "rank 0 keeps what it had")

	send = series(me, size*n)
	recv = f.part(send, 0, send[:n])
	f.call(func() error { return mpi.ReduceScatterBlock(c, send, recv, mpi.Sum) },
		func() (*mpi.Request, error) { return mpi.IreduceScatterBlock(c, send, recv, mpi.Sum) })
	require.Equal(f, sums(size, me*n, n), recv)

	counts, at, total := f.counts()
	send = series(me, total)
	recv = f.part(send, 0, send[:counts[me]])
	f.call(func() error { return mpi.ReduceScatter(c, send, recv, counts, mpi.Sum) },
		func() (*mpi.Request, error) { return mpi.IreduceScatter(c, send, recv, counts, mpi.Sum) })
	require.Equal(f, sums(size, at, counts[me]), recv)
}

// reducesAsGo compares with Go's arithmetic, at a length that reaches an MPI's vector code.
func reducesAsGo[T mpi.Reducible](t *testing.T, c *mpi.Comm, values []T, ops map[mpi.Op]func(a, b T) T) {
	t.Helper()
	of := func(rank, i int) T { return values[(i+rank*(i/len(values)))%len(values)] }
	for op := mpi.Sum; op <= mpi.MaxLoc; op++ {
		got, want := make([]T, 200), make([]T, 200)
		for i := range got {
			got[i], want[i] = of(c.Rank(), i), of(0, i)
			for rank := 1; rank < c.Size() && ops[op] != nil; rank++ {
				want[i] = ops[op](want[i], of(rank, i))
			}
		}
		if err := mpi.Allreduce(c, got, got, op); ops[op] == nil {
			assert.ErrorIs(t, err, mpi.ErrOp)
		} else if assert.NoError(t, err) {
			assert.True(t, slices.Equal(want, got), "%v of %T", op, values)
		}
	}
}

func arithmetic[T integer | float32 | float64 | complex64 | complex128]() map[mpi.Op]func(a, b T) T {
	return map[mpi.Op]func(a, b T) T{mpi.Sum: func(a, b T) T { return a + b }, mpi.Prod: func(a, b T) T { return a * b }}
}

func ordered[T integer | float32 | float64]() map[mpi.Op]func(a, b T) T {
	ops := arithmetic[T]()
	ops[mpi.Min], ops[mpi.Max] = func(a, b T) T { return min(a, b) }, func(a, b T) T { return max(a, b) }
	return ops
}

type integer interface {
	int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64 | uintptr
}

func integersReduceAsGo[T integer](t *testing.T, c *mpi.Comm) {
	t.Helper()
	truth := map[bool]T{true: 1}
	ops := ordered[T]()
	ops[mpi.BAnd] = func(a, b T) T { return a & b }
	ops[mpi.BOr] = func(a, b T) T { return a | b }
	ops[mpi.BXor] = func(a, b T) T { return a ^ b }
	ops[mpi.LAnd] = func(a, b T) T { return truth[a != 0 && b != 0] }
	ops[mpi.LOr] = func(a, b T) T { return truth[a != 0 || b != 0] }
	ops[mpi.LXor] = func(a, b T) T { return truth[(a != 0) != (b != 0)] }
	top := T(1)
	for top<<1 != 0 {
		top <<= 1
	}
	reducesAsGo(t, c, []T{0, 1, 3, 100, top, top - 1, ^T(0)}, ops)
}

func everyReduction(_ context.Context, t *testing.T, c *mpi.Comm) {
	for _, test := range []func(*testing.T, *mpi.Comm){
		integersReduceAsGo[int], integersReduceAsGo[int8], integersReduceAsGo[int16], integersReduceAsGo[int32], integersReduceAsGo[int64],
		integersReduceAsGo[uint], integersReduceAsGo[uint8], integersReduceAsGo[uint16], integersReduceAsGo[uint32], integersReduceAsGo[uint64],
		integersReduceAsGo[uintptr],
	} {
		test(t, c)
	}
	reducesAsGo(t, c, []float32{0, 0.5, -3, 8}, ordered[float32]())
	reducesAsGo(t, c, []float64{0, 0.5, -3, 1 << 30}, ordered[float64]())
	reducesAsGo(t, c, []complex64{1, 2i, 3 - 1i}, arithmetic[complex64]())
	reducesAsGo(t, c, []complex128{1, 2i, 3 - 1i}, arithmetic[complex128]())
	reducesAsGo(t, c, []bool{false, true}, map[mpi.Op]func(a, b bool) bool{
		mpi.LAnd: func(a, b bool) bool { return a && b },
		mpi.LOr:  func(a, b bool) bool { return a || b },
		mpi.LXor: func(a, b bool) bool { return a != b },
	})
}

// located returns pairs with ties among them, and how to combine them.
func located[T int | int32 | int64 | float32 | float64]() ([]mpi.Loc[T], map[mpi.Op]func(a, b mpi.Loc[T]) mpi.Loc[T]) {
	best := func(sign int) func(a, b mpi.Loc[T]) mpi.Loc[T] {
		return func(a, b mpi.Loc[T]) mpi.Loc[T] {
			if cmp.Or(sign*cmp.Compare(a.Value, b.Value), cmp.Compare(a.Index, b.Index)) < 0 {
				return a
			}
			return b
		}
	}
	return []mpi.Loc[T]{{Value: 5, Index: 9}, {Value: -2, Index: 4}, {Value: 5, Index: 1}, {Value: -2, Index: 7}, {}},
		map[mpi.Op]func(a, b mpi.Loc[T]) mpi.Loc[T]{mpi.MinLoc: best(1), mpi.MaxLoc: best(-1)}
}

func locations(_ context.Context, t *testing.T, c *mpi.Comm) {
	ints, intOps := located[int]()
	reducesAsGo(t, c, ints, intOps)
	shorts, shortOps := located[int32]()
	reducesAsGo(t, c, shorts, shortOps)
	longs, longOps := located[int64]()
	reducesAsGo(t, c, longs, longOps)
	floats, floatOps := located[float32]()
	reducesAsGo(t, c, floats, floatOps)
	doubles, doubleOps := located[float64]()
	reducesAsGo(t, c, doubles, doubleOps)
}

func wrongShapes(_ context.Context, t *testing.T, c *mpi.Comm) {
	me, size := c.Rank(), c.Size()
	one, all, long := make([]int, 1), make([]int, size), make([]int, size+1)
	ones := slices.Repeat([]int{1}, size)
	for class, errs := range map[mpi.ErrorClass][]error{
		mpi.ErrRoot: {mpi.Bcast(c, one, -1), mpi.Reduce(c, one, one, mpi.Sum, size), mpi.Gather(c, one, all, mpi.AnySource)},
		mpi.ErrCount: {
			mpi.Gather(c, one, long, me), mpi.Scatter(c, long, one, me), mpi.Allgather(c, one, nil), mpi.Alltoall(c, long, all),
			mpi.Gatherv(c, one, all, nil, me), mpi.Scatterv(c, all[1:], ones, one, me), mpi.Allgatherv(c, nil, all, ones),
			mpi.Allgatherv(c, one, all, slices.Repeat([]int{-1}, size)), mpi.Allgatherv(c, one, all, slices.Repeat([]int{math.MaxInt}, size)),
			mpi.Allgatherv(c, one, all, slices.Repeat([]int{1<<32 + 1}, size)),
			mpi.Alltoallv(c, all, ones, all[1:], ones), mpi.Allreduce(c, long, one, mpi.Sum), mpi.Reduce(c, long, one, mpi.Sum, me),
			mpi.Exscan(c, one, nil, mpi.Sum), mpi.ReduceScatterBlock(c, long, one, mpi.Sum), mpi.ReduceScatter(c, all, nil, ones, mpi.Sum),
		},
		mpi.ErrOp:   {mpi.Allreduce(c, one, one, 0), mpi.Allreduce(c, one, one, 99)},
		mpi.ErrType: {mpi.Bcast(c, []string{""}, 0), mpi.Allgatherv(c, []*int{nil}, make([]*int, size), ones)},
	} {
		for i, err := range errs {
			assert.ErrorIs(t, err, class, "call %d", i)
		}
	}
	three := make([]int, 3)
	require.ErrorIs(t, mpi.Allreduce(c, three[:2], three[1:], mpi.Sum), mpi.ErrBuffer)
	require.NoError(t, c.Barrier(), "a refused call leaves the communicator usable")
}

func yieldsWhenOversubscribed(_ context.Context, t *testing.T, c *mpi.Comm) {
	var cores unix.CPUSet
	require.NoError(t, unix.SchedGetaffinity(0, &cores))
	require.NoError(t, mpi.Allreduce(c, cores[:], cores[:], mpi.BOr))
	if must(c.SplitNode())(t).Size() == c.Size() {
		require.Equal(t, c.Size() > cores.Count(), mpi.Oversubscribed())
	}
}

func overlappingGoroutines(ctx context.Context, t *testing.T, parent *mpi.Comm) {
	if parent.Size() == 1 {
		return
	}
	c := must(parent.Dup())(t)
	if c.Rank() != 0 {
		must(mpi.Recv(ctx, parent, []int{}, 0, 0))(t)
		require.NoError(t, c.Barrier())
		return
	}
	var intruder errgroup.Group
	intruder.Go(func() error {
		eventually(t, func() bool { return mpi.CollectivesStarted(c) > 0 })
		err := mpi.Bcast(c, []int{1}, 0)
		for rank := 1; rank < c.Size(); rank++ {
			assert.NoError(t, mpi.Send(parent, []int{}, rank, 0))
		}
		return err
	})
	require.ErrorIs(t, c.Barrier(), mpi.ErrConcurrent)
	require.ErrorContains(t, intruder.Wait(), "collectives/")
	require.ErrorIs(t, errOf(c.Dup()), mpi.ErrConcurrent)
}

func workersTakeTurns(_ context.Context, t *testing.T, c *mpi.Comm) {
	var workers errgroup.Group
	turns := []chan int{make(chan int, 1), make(chan int, 1)}
	for i := range turns {
		workers.Go(func() error {
			for range 15 {
				<-turns[i]
				assert.NoError(t, c.Barrier())
				turns[1-i] <- 0
			}
			return nil
		})
	}
	turns[0] <- 0
	require.NoError(t, workers.Wait())
}

func roomToSpare(_ context.Context, t *testing.T, c *mpi.Comm) {
	me, size := c.Rank(), c.Size()
	ones, want := slices.Repeat([]int{1}, size), append(series(0, size), -1)
	fresh := func() []int { return slices.Repeat([]int{-1}, size+1) }
	all := fresh()
	require.NoError(t, mpi.Alltoallv(c, slices.Repeat([]int{me}, size+2), ones, all, ones))
	require.Equal(t, want, all)
	all = fresh()
	require.NoError(t, mpi.Allgatherv(c, []int{me}, all, ones))
	require.Equal(t, want, all)
	require.NoError(t, mpi.Scatterv(c, want, ones, all[size:], 0))
	require.Equal(t, me, all[size])
}
