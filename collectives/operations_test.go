package collectives

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/collectives/internal/keyed"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// An oracle checks one rank's operations against plain arithmetic. Every rank
// can work out every other's input.
type oracle[T Number] struct {
	ctx     context.Context
	key     Key
	n, rank int
	length  int
	root    int
	op      Op
	convert func(float64) T
}

// input is 1, 2 or 4, so that sums and products are exact in every type.
func input(rank, i int) float64 {
	return float64(int(1) << (uint32((i+1)*(rank+3)*2654435761) >> 9 % 3))
}

func (o oracle[T]) fill(length int, value func(i int) float64) []T {
	values := make([]T, length)
	for i := range values {
		values[i] = o.convert(value(i))
	}
	return values
}

func (o oracle[T]) inputOf(rank, length int) []T {
	return o.fill(length, func(i int) float64 { return input(rank, i) })
}

// reduced returns the op over the first n ranks' inputs.
func (o oracle[T]) reduced(n, length int) []T {
	return o.fill(length, func(i int) float64 {
		result := input(0, i)
		for rank := 1; rank < n; rank++ {
			switch x := input(rank, i); o.op {
			case Sum, Mean:
				result += x
			case Product:
				result *= x
			case Min:
				result = min(result, x)
			case Max:
				result = max(result, x)
			}
		}
		if o.op == Mean {
			result /= float64(n)
		}
		return result
	})
}

// part is what one rank has for another in an uneven collective: empty, short or long.
func (o oracle[T]) part(from, to int) []T {
	return o.inputOf(from*o.n+to, []int{o.length, 0, min(o.length, 1), o.length / 2}[(from+3*to+o.root)%4])
}

func (o oracle[T]) each(f func(rank int) []T) [][]T {
	parts := make([][]T, o.n)
	for rank := range parts {
		parts[rank] = f(rank)
	}
	return parts
}

func same[T Number](err error, got, want []T) error {
	if err != nil {
		return err
	}
	if len(got) != len(want) {
		return fmt.Errorf("got %d elements, want %d", len(got), len(want))
	}
	for i := range got {
		if got[i] != want[i] {
			return fmt.Errorf("element %d is %v, want %v", i, got[i], want[i])
		}
	}
	return nil
}

func sameParts[T Number](err error, got, want [][]T) error {
	if err == nil && len(got) != len(want) {
		return fmt.Errorf("got %d parts, want %d", len(got), len(want))
	}
	for i := range got {
		err = same(err, got[i], want[i])
	}
	return err
}

func (o oracle[T]) check(kind keyed.Kind) error {
	ctx, key, n, rank, length, root := o.ctx, o.key, o.n, o.rank, o.length, o.root
	own, dst := o.inputOf(rank, length), make([]T, length)
	inputs := func() []T { return slices.Concat(o.each(func(r int) []T { return o.inputOf(r, length) })...) }
	block := func(s []T) []T { return s[rank*length:][:length] }
	switch kind {
	case keyed.KindSend, keyed.KindRecv:
		sent := background(func() error { return Send(ctx, key, (rank+1)%n, own) })
		from := (rank + n - 1) % n
		var sender int
		var err error
		if kind == keyed.KindSend {
			dst, sender, err = Recv[T](ctx, key, from)
		} else {
			_, sender, err = RecvInto(ctx, key, AnyRank, dst)
		}
		err = same(errors.Join(err, sent()), dst, o.inputOf(from, length))
		return same(err, []int{sender}, []int{from})
	case kindBarrier:
		return Barrier(ctx, key)
	case kindBroadcast:
		return same(Broadcast(ctx, key, root, own), own, o.inputOf(root, length))
	case kindBroadcastFromSource:
		found, err := BroadcastFromSource(ctx, key, rank == root, own)
		return same(same(err, own, o.inputOf(root, length)), []int{found}, []int{root})
	case kindReduce:
		want := slices.Clone(own)
		if rank == root {
			want = o.reduced(n, length)
		}
		return same(Reduce(ctx, key, root, own, o.op), own, want)
	case kindAllReduce:
		return same(AllReduce(ctx, key, own, o.op), own, o.reduced(n, length))
	case kindReduceScatter:
		src := o.inputOf(rank, n*length)
		err := same(ReduceScatter(ctx, key, dst, src, o.op), dst, block(o.reduced(n, n*length)))
		return same(err, src, o.inputOf(rank, n*length))
	case kindScan:
		return same(Scan(ctx, key, own, o.op), own, o.reduced(rank+1, length))
	case kindGather:
		if rank != root {
			return Gather(ctx, key, root, nil, own)
		}
		dst = make([]T, n*length)
		return same(Gather(ctx, key, root, dst, own), dst, inputs())
	case kindAllGather:
		dst = make([]T, n*length)
		return same(AllGather(ctx, key, dst, own), dst, inputs())
	case kindScatter:
		return same(Scatter(ctx, key, root, dst, o.inputOf(rank, n*length)), dst, block(o.inputOf(root, n*length)))
	case kindAllToAll:
		dst = make([]T, n*length)
		want := slices.Concat(o.each(func(r int) []T { return block(o.inputOf(r, n*length)) })...)
		return same(AllToAll(ctx, key, dst, o.inputOf(rank, n*length)), dst, want)
	case kindGatherV:
		got, err := GatherV(ctx, key, root, o.part(rank, 0))
		if rank != root {
			return sameParts(err, got, nil)
		}
		return sameParts(err, got, o.each(func(r int) []T { return o.part(r, 0) }))
	case kindAllGatherV:
		got, err := AllGatherV(ctx, key, o.part(rank, 0))
		return sameParts(err, got, o.each(func(r int) []T { return o.part(r, 0) }))
	case kindScatterV:
		got, err := ScatterV(ctx, key, root, o.each(func(r int) []T { return o.part(rank, r) }))
		return same(err, got, o.part(root, rank))
	default:
		got, err := AllToAllV(ctx, key, o.each(func(r int) []T { return o.part(rank, r) }))
		return sameParts(err, got, o.each(func(r int) []T { return o.part(r, rank) }))
	}
}

// An operation is one call that every rank of a group makes.
type operation struct {
	Kind    keyed.Kind
	Element int // an index of elementTypes
	Length  int
	Root    int // modulo the group's size
	Op      Op
}

type celsius float32

var elementTypes = []func(context.Context, Key, operation) error{
	checker(func(x float64) float64 { return x }),
	checker(func(x float64) celsius { return celsius(x) }),
	checker(func(x float64) int { return int(x) }),
	checker(func(x float64) int32 { return int32(int64(x)) }),
	checker(func(x float64) uint16 { return uint16(int64(x)) }),
	checker(func(x float64) int8 { return int8(int64(x)) }),
	checker(func(x float64) complex128 { return complex(x, 0) }),
}

func checker[T Number](convert func(float64) T) func(context.Context, Key, operation) error {
	return func(ctx context.Context, key Key, p operation) error {
		if _, err := reductionOf[T](p.Op); err != nil {
			p.Op = Sum
		}
		g := key.group
		return oracle[T]{ctx, key, g.Size(), g.Rank(), p.Length, p.Root % g.Size(), p.Op, convert}.check(p.Kind)
	}
}

func (p operation) check(ctx context.Context, key Key) error {
	if err := elementTypes[p.Element](ctx, key, p); err != nil {
		return fmt.Errorf("%s %+v: %w", kindNames[p.Kind], p, err)
	}
	return nil
}

// everyOperation runs each kind at each length on one key, with ever different
// types, ops and roots.
func everyOperation(lengths ...int) func(context.Context, *testing.T, *Group) {
	return func(ctx context.Context, t *testing.T, g *Group) {
		turn := 0
		for _, length := range lengths {
			for kind := range keyed.Kind(numericKinds) {
				turn++
				p := operation{kind, turn % len(elementTypes), length, turn / 2, Op(1 + turn%5)}
				require.NoError(t, p.check(ctx, g.Key("reused")))
			}
		}
	}
}

// sameBits reduces values whose sum depends on the order, and has every rank
// compare with a run in one process.
func sameBits(ctx context.Context, t *testing.T, g *Group) {
	reduce := func(ctx context.Context, g *Group, length int) ([]float32, error) {
		values := make([]float32, length)
		for i := range values {
			values[i] = float32(math.Tan(float64(i*g.Size() + g.Rank())))
		}
		return values, AllReduce(ctx, g.Key("bits"), values, Sum)
	}
	for _, length := range []int{100, 20_000} {
		var want []float32
		require.NoError(t, Run(ctx, g.Size(), func(ctx context.Context, g *Group) error {
			values, err := reduce(ctx, g, length)
			if g.Rank() == 0 {
				want = values
			}
			return err
		}))
		got, err := reduce(ctx, g, length)
		require.NoError(t, same(err, got, want))
	}
}

func sharedBuffers(ctx context.Context, t *testing.T, g *Group) {
	const length = 300_001
	buf, err := AllocShared[int32](g, length)
	require.NoError(t, err)
	require.NoError(t, same(nil, buf, make([]int32, length)))
	if region := g.ch.endpoint.Region; region != nil {
		require.True(t, region.Holds(raw.Bytes(buf)))
	}
	o := oracle[int32]{op: Sum, convert: func(x float64) int32 { return int32(x) }}
	copy(buf, o.inputOf(g.Rank(), length))
	mixed := buf
	if g.Rank() == 1 {
		mixed = slices.Clone(buf)
	}
	require.NoError(t, same(AllReduce(ctx, g.Key("shared"), mixed, Sum), mixed, o.reduced(g.Size(), length)))
	require.NoError(t, FreeShared(g, buf))

	_, err = AllocShared[int32](g, -1)
	require.ErrorContains(t, err, "can't allocate -1 elements")
}

// nanReachesAll has each rank in turn hold NaNs, at both ends and in the middle.
func nanReachesAll(lengths ...int) func(context.Context, *testing.T, *Group) {
	return func(ctx context.Context, t *testing.T, g *Group) {
		for _, length := range lengths {
			for holder := range g.Size() {
				checkNaN[float32](ctx, t, g, length, holder, Min+Op(length+holder)%2)
				checkNaN[float64](ctx, t, g, length, holder, Max-Op(length+holder)%2)
			}
		}
	}
}

func checkNaN[T float32 | float64](ctx context.Context, t *testing.T, g *Group, length, holder int, op Op) {
	key, marked := g.Key("NaN"), func(i int) bool { return i == 0 || i == length/2 || i == length-1 }
	values := func() []T {
		buf := make([]T, length)
		for i := range buf {
			if buf[i] = T(g.Rank() - i%3); g.Rank() == holder && marked(i) {
				buf[i] = T(math.NaN())
			}
		}
		return buf
	}
	check := func(name string, err error, buf []T, reached bool) {
		require.NoError(t, err)
		for i, v := range buf {
			if math.IsNaN(float64(v)) != (reached && marked(i)) {
				t.Fatalf("%s of %d %T with %v, NaNs on rank %d: element %d is %v", name, length, v, op, holder, i, v)
			}
		}
	}
	buf := values()
	check("AllReduce", AllReduce(ctx, key, buf, op), buf, true)
	buf = values()
	check("Reduce", Reduce(ctx, key, 1, buf, op), buf, g.Rank() == 1 || g.Rank() == holder)
	buf = values()
	check("Scan", Scan(ctx, key, buf, op), buf, g.Rank() >= holder)
	check("ReduceScatter", ReduceScatter(ctx, key, buf, slices.Repeat(values(), g.Size()), op), buf, true)
}

// nilContext checks that the peers of a rank with no context don't wait for it.
func nilContext(ctx context.Context, t *testing.T, g *Group) {
	if g.Rank() == 1 {
		ctx = nil
	}
	require.ErrorContains(t, Barrier(ctx, g.Key("k")), "the context is nil")
}

func TestOperations(t *testing.T) {
	everywhere(t, 3,
		scenario{name: "small", run: everyOperation(0, 1, 100)},
		scenario{name: "large", run: everyOperation(70_001)},
		scenario{name: "segments", run: everyOperation(2, 999), options: []Option{tiny}},
		scenario{name: "overlaps", run: overlaps(1, 7, 100), options: []Option{tiny}},
		scenario{name: "long overlaps", run: overlaps(1<<17 + 5)},
		scenario{name: "NaN", run: nanReachesAll(1, 2, 3, 7, 16, 64, 65, 333), options: []Option{tiny}},
		scenario{name: "NaN in long buffers", run: nanReachesAll(40_001)},
		scenario{name: "elements", run: everyElement, options: []Option{tiny}},
		scenario{name: "wrong elements", run: wrongElements},
		scenario{name: "nil context", run: nilContext},
		scenario{name: "same bits", run: sameBits},
		scenario{name: "shared buffers", run: sharedBuffers},
		scenario{name: "shared memory is short", run: func(ctx context.Context, t *testing.T, g *Group) {
			buf, err := AllocShared[byte](g, 1<<20)
			require.NoError(t, err)
			buf[0] = 1
			require.NoError(t, AllReduce(ctx, g.Key("k"), buf, Sum))
			require.EqualValues(t, 3, buf[0])
			require.NoError(t, FreeShared(g, buf))
		}, options: []Option{WithSharedMemory(1 << 16)}},
	)
}
