package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/mpi"
)

// Each rank adds twice to one element, and so fetches two sums that no other does.
func fetchAndAddFloats(_ context.Context, t *testing.T, c *mpi.Comm) {
	w := must(mpi.AllocRemote[float64](c, 1))(t)
	w.Local()[0] = 0
	mine, all := make([]float64, 2), make([]float64, 2*c.Size())
	require.NoError(t, errors.Join(w.Fence(), mpi.FetchAndOp(w, 1.5, &mine[0], 0, 0, mpi.Sum), mpi.FetchAndOp(w, 1.5, &mine[1], 0, 0, mpi.Sum), w.Fence()))
	require.NoError(t, errors.Join(mpi.Allgather(c, mine, all), w.Free()))
	for i, sum := range slices.Sorted(slices.Values(all)) {
		require.Equal(t, 1.5*float64(i), sum)
	}
}

// atomicsOfEveryType requires the right result or a refusal from every atomic call.
func atomicsOfEveryType(_ context.Context, t *testing.T, c *mpi.Comm) {
	atomicsOfIntegers[int8](t, c)
	atomicsOfIntegers[uint8](t, c)
	atomicsOfIntegers[int16](t, c)
	atomicsOfIntegers[uint16](t, c)
	atomicsOfIntegers[int32](t, c)
	atomicsOfIntegers[uint32](t, c)
	atomicsOfIntegers[int64](t, c)
	atomicsOfIntegers[uint64](t, c)
	atomicsOf(t, c, 1.5, -2.25, false, ordered[float32]())
	atomicsOf(t, c, 1.5, -2.25, false, ordered[float64]())
	atomicsOf(t, c, 1.5+1i, 2-3i, false, arithmetic[complex64]())
	atomicsOf(t, c, 1.5+1i, 2-3i, false, arithmetic[complex128]())
	atomicsOf(t, c, false, true, true, map[mpi.Op]func(a, b bool) bool{
		mpi.LAnd: func(a, b bool) bool { return a && b },
		mpi.LOr:  func(a, b bool) bool { return a || b },
	})
	atomicsOfLocs(t, c, mpi.Loc[int32]{Value: -2, Index: 7}, mpi.Loc[int32]{Value: 3, Index: 5})
	atomicsOfLocs(t, c, mpi.Loc[int64]{Value: -2, Index: 7}, mpi.Loc[int64]{Value: 3, Index: 5})
	atomicsOfLocs(t, c, mpi.Loc[float32]{Value: -2, Index: 7}, mpi.Loc[float32]{Value: 3, Index: 5})
	atomicsOfLocs(t, c, mpi.Loc[float64]{Value: -2, Index: 7}, mpi.Loc[float64]{Value: 3, Index: 5})
}

func atomicsOfIntegers[T integer](t *testing.T, c *mpi.Comm) {
	ops := ordered[T]()
	ops[mpi.BXor] = func(a, b T) T { return a ^ b }
	atomicsOf(t, c, 100, ^T(6), true, ops) // the second has its top bit set, and an unsigned sum wraps
	atomicsOf(t, c, 100, 101, false, arithmetic[T]())
}

func atomicsOfLocs[T mpi.Reducible](t *testing.T, c *mpi.Comm, least, greatest T) {
	atomicsOf(t, c, greatest, least, false, map[mpi.Op]func(a, b T) T{
		mpi.MinLoc: func(_, _ T) T { return least },
		mpi.MaxLoc: func(_, _ T) T { return greatest },
	})
}

// atomicsOf starts each call on elements of its own, in the part of the rank that is furthest away.
func atomicsOf[T mpi.Reducible](t *testing.T, c *mpi.Comm, element, value T, swaps bool, ops map[mpi.Op]func(element, value T) T) {
	// Accumulate takes enough elements for a library's vector code. Those that follow a call's own must stay as they are.
	const run, room = 70, 73
	ops[mpi.Replace], ops[mpi.NoOp] = func(_, b T) T { return b }, func(a, _ T) T { return a }
	target := (c.Rank() + c.Size()/2) % c.Size()
	w := must(mpi.AllocRemote[T](c, room*(4*len(ops)+2)))(t)
	copy(w.Local(), slices.Repeat([]T{element}, len(w.Local())))
	require.NoError(t, w.Fence())

	var checks []func()
	try := func(name string, want []T, fetches bool, start func(old *T, at int) error) {
		name = fmt.Sprintf("%s of %T", name, value)
		at, old := room*len(checks), []T{value, value}
		err := start(&old[0], at)
		if errors.Is(err, mpi.ErrOp) || errors.Is(err, mpi.ErrType) {
			assert.True(t, mayRefuse[T](), "%s: %v", name, err)
			want, fetches = nil, false
		} else {
			require.NoError(t, err, name)
		}
		checks = append(checks, func() {
			want = append(want, slices.Repeat([]T{element}, room-len(want))...)
			got := w.Local()[at:][:room]
			assert.True(t, slices.Equal(want, got), "%s left %v, not %v", name, slices.Compact(slices.Clone(got)), slices.Compact(slices.Clone(want)))
			assert.True(t, !fetches || old[0] == element && old[1] == value, "%s fetched %v", name, old)
		})
	}
	for _, op := range slices.Sorted(maps.Keys(ops)) {
		want := []T{ops[op](element, value)}
		try("FetchAndOp "+op.String(), want, true, func(old *T, at int) error { return mpi.FetchAndOp(w, value, old, target, at, op) })
		if op == mpi.NoOp {
			continue
		}
		for _, n := range []int{1, run} {
			try(fmt.Sprint("Accumulate ", n, " ", op), slices.Repeat(want, n), false, func(_ *T, at int) error {
				return mpi.Accumulate(w, slices.Repeat([]T{value}, n), target, at, op)
			})
		}
		try("AccumulateView "+op.String(), slices.Repeat([]T{want[0], element}, 3), false, func(_ *T, at int) error {
			return mpi.AccumulateView(w, slices.Repeat([]T{value}, 9), mpi.Strided(0, 3, 1, 3), target, mpi.Strided(at, 3, 1, 2), op)
		})
	}
	if swaps {
		try("a swap", []T{value}, true, func(old *T, at int) error { return mpi.CompareAndSwap(w, value, element, old, target, at) })
		try("a failed swap", nil, true, func(old *T, at int) error { return mpi.CompareAndSwap(w, value, value, old, target, at) })
	}
	require.NoError(t, w.Fence())
	for _, check := range checks {
		check()
	}
	require.NoError(t, w.Free())
}

// mayRefuse reports whether the manual lets some library refuse an atomic call on a type.
func mayRefuse[T any]() bool {
	switch any(*new(T)).(type) {
	case bool, int8, uint8, int16, uint16, uint32, uint64, mpi.Loc[int64], mpi.Loc[float64]:
		return true
	}
	return false
}
