package collectives

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

type (
	velocity [3]float64
	particle struct {
		Alive bool
		At    velocity
		Kind  int16
	}
)

// everyElement moves and reduces elements whose sizes divide no chunk or segment, inline and at length.
func everyElement(ctx context.Context, t *testing.T, g *Group) {
	for _, length := range []int{1, 3001} {
		moves(ctx, t, g, length, func(i int) bool { return i%3 == 0 })
		moves(ctx, t, g, length, func(i int) [3]uint8 { return [3]uint8{uint8(i), uint8(i >> 8), 7} })
		moves(ctx, t, g, length, func(i int) particle { return particle{i%2 == 0, velocity{2: float64(i)}, int16(i)} })
	}
	for _, length := range []int{1, 101} {
		reduces(ctx, t, g, length, func(x float64) velocity { return velocity{x, 2 * x, -x} })
		reduces(ctx, t, g, length, func(x float64) [3][1]int16 { return [3][1]int16{{int16(x)}, {0}, {int16(2 * x)}} })
	}
}

func moves[T comparable](ctx context.Context, t *testing.T, g *Group, length int, at func(i int) T) {
	key, n, me := g.Key("moves"), g.Size(), g.Rank()
	all := make([]T, n*length)
	for i := range all {
		all[i] = at(i)
	}
	parts := slices.Collect(slices.Chunk(all, length))
	gives := func(want []T, call func(dst []T) error) {
		t.Helper()
		dst, err := AllocShared[T](g, len(want))
		require.NoError(t, err)
		require.NoError(t, call(dst))
		require.True(t, slices.Equal(want, dst), "%T", want)
		require.NoError(t, FreeShared(g, dst))
	}
	joined := func(dst []T) func([][]T, error) error {
		return func(parts [][]T, err error) error { copy(dst, slices.Concat(parts...)); return err }
	}
	gives(all, func(dst []T) error { return AllGather(ctx, key, dst, parts[me]) })
	gives(all, func(dst []T) error { return joined(dst)(AllGatherV(ctx, key, parts[me])) })
	gives(parts[1], func(dst []T) error { copy(dst, parts[me]); return Broadcast(ctx, key, 1, dst) })
	gives(parts[me], func(dst []T) error { return Scatter(ctx, key, 1, dst, all) })
	gives(slices.Repeat(parts[me], n), func(dst []T) error { return AllToAll(ctx, key, dst, all) })
	gives(slices.Repeat(parts[me], n), func(dst []T) error { return joined(dst)(AllToAllV(ctx, key, parts)) })
	gives(parts[(me+1)%n], func(dst []T) error {
		sent := background(func() error { return Send(ctx, key, (me+n-1)%n, parts[me]) })
		got, _, err := RecvInto(ctx, key, AnyRank, dst)
		require.NoError(t, err)
		require.Equal(t, length, got)
		return sent()
	})
}

// reduces needs an element that is linear in its argument. Rank r has 2(r+1) times the first's.
func reduces[T any](ctx context.Context, t *testing.T, g *Group, length int, element func(float64) T) {
	key, n, me := g.Key("reduces"), g.Size(), g.Rank()
	times := func(factor int) (values []T) {
		for i := range n * length {
			values = append(values, element(float64(factor*i)))
		}
		return values
	}
	mean, scanned, share := times(2*me+2), times(2*me+2), make([]T, length)
	require.NoError(t, ReduceScatter(ctx, key, share, mean, Sum))
	require.Equal(t, times(n * (n + 1))[me*length:][:length], share)
	require.NoError(t, AllReduce(ctx, key, mean, Mean))
	require.Equal(t, times(n+1), mean)
	require.NoError(t, Scan(ctx, key, scanned, Sum))
	require.Equal(t, times((me+1)*(me+2)), scanned)
}

func wrongElements(ctx context.Context, t *testing.T, g *Group) {
	key, first := g.Key("k"), g.Rank() == 0
	disagree := func(byFirst, byOthers func() error) string {
		return as[*MismatchError](t, map[bool]func() error{true: byFirst, false: byOthers}[first]()).Error()
	}
	require.Contains(t, disagree(
		func() error { return AllReduce(ctx, key, make([]velocity, 2), Sum) },
		func() error { return AllReduce(ctx, key, make([][2]float64, 2), Sum) },
	), "rank 0 called AllReduce(2 [3]float64, sum); ranks 1, 2 called AllReduce(2 [2]float64, sum)")
	type point struct{ X, Y float32 }
	type place struct{ Lat, Lon float32 }
	require.Regexp(t, `Broadcast\(1 (collectives.point|struct#\w+), root 0\); .*Broadcast\(1 (collectives.place|struct#\w+), root 0\)`, disagree(
		func() error { return Broadcast(ctx, key, 0, []point{{}}) },
		func() error { return Broadcast(ctx, key, 0, []place{{}}) },
	))

	// A named type matches its base, and nesting makes no difference.
	require.NoError(t, Send(ctx, key, g.Rank(), []velocity{{1, 2, 3}}))
	_, _, err := Recv[float64](ctx, key, g.Rank())
	require.ErrorAs(t, err, new(*MismatchError))
	got, _, err := Recv[[1][3]float64](ctx, key, g.Rank())
	require.NoError(t, err)
	require.Equal(t, [][1][3]float64{{{1, 2, 3}}}, got)

	for i, refused := range []struct {
		want string
		call func(Key) error
	}{
		{"string cannot be sent", func(key Key) error { return Send(ctx, key, 0, []string{""}) }},
		{"[2]*int cannot be sent", func(key Key) error { return AllReduce(ctx, key, [][2]*int{{}}, Sum) }},
		{"struct {} cannot be sent", func(key Key) error { _, err := AllGatherV(ctx, key, []struct{}{{}}); return err }},
		{"[]int cannot be sent", func(Key) error { _, err := AllocShared[[]int](g, 1); return err }},
		{"sum is not defined for collectives.particle", func(key Key) error { return AllReduce(ctx, key, []particle{{}}, Sum) }},
		{"max is not defined for [2]bool", func(key Key) error { return Scan(ctx, key, [][2]bool{{}}, Max) }},
	} {
		require.ErrorContains(t, refused.call(g.Key(fmt.Sprint("refused ", i))), refused.want)
	}
}
