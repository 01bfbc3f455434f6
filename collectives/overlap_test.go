package collectives

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// overlaps passes each call that takes two buffers a short one that lies before,
// within or after the long one, in private and in shared memory. A block has one
// of the given lengths.
func overlaps(lengths ...int) func(context.Context, *testing.T, *Group) {
	return func(ctx context.Context, t *testing.T, g *Group) {
		for _, length := range lengths {
			all := g.Size() * length
			shared, err := AllocShared[int](g, all+2*length)
			require.NoError(t, err)
			for i, memory := range [][]int{make([]int, len(shared)), shared} {
				for _, shift := range []int{-length / 2, 0, length / 2, length, all - 1} {
					checkOverlap(ctx, t, g, memory[length:][:all], memory[length+shift:][:length], shift/length%g.Size())
				}
				checkRefusal(ctx, t, g.Key(fmt.Sprint("refused", length, i)), g.Rank() == 1, memory, all)
			}
			require.NoError(t, FreeShared(g, shared))
		}
	}
}

func checkOverlap(ctx context.Context, t *testing.T, g *Group, long, short []int, root int) {
	key, n, me, length := g.Key("k"), g.Size(), g.Rank(), len(short)
	// count fills buf with first, first+step, and so on.
	count := func(buf []int, first, step int) []int {
		for i := range buf {
			buf[i] = first + i*step
		}
		return buf
	}
	wantLong, wantShort := count(make([]int, len(long)), 0, 1), make([]int, length)

	err := ReduceScatter(ctx, key, short, count(long, 0, 1), Sum)
	require.NoError(t, same(err, short, count(wantShort, n*me*length, n)), "ReduceScatter")
	err = Scatter(ctx, key, root, short, count(long, 0, 1))
	require.NoError(t, same(err, short, count(wantShort, me*length, 1)), "Scatter")
	err = AllGather(ctx, key, long, count(short, me*length, 1))
	require.NoError(t, same(err, long, wantLong), "AllGather")
	clear(long)
	if err = Gather(ctx, key, root, long, count(short, me*length, 1)); me == root {
		err = same(err, long, wantLong)
	}
	require.NoError(t, err, "Gather")

	// Parts are only read, so all of them may be the same memory.
	parts := slices.Repeat([][]int{count(short, me, 1)}, n)
	part, err := ScatterV(ctx, key, root, parts)
	require.NoError(t, same(err, part, count(wantShort, root, 1)), "ScatterV")
	parts, err = AllToAllV(ctx, key, parts)
	require.NoError(t, err)
	for from, part := range parts {
		require.NoError(t, same(nil, part, count(wantShort, from, 1)), "AllToAllV")
	}
}

// checkRefusal has the buffers of an AllToAll overlap on one rank alone. The
// others must hear why, and not wait.
func checkRefusal(ctx context.Context, t *testing.T, key Key, overlapping bool, memory []int, length int) {
	dst := make([]int, length)
	if overlapping {
		dst = memory[1:][:length]
	}
	require.ErrorContains(t, AllToAll(ctx, key, dst, memory[:length]), "dst and src overlap")
}
