package collectives

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestValuesAndFailedGroups(t *testing.T) {
	everywhere(t, 3,
		scenario{name: "values", run: values},
		scenario{name: "unfit values", run: unfitValues},
		scenario{name: "values of other types", run: valuesOfOtherTypes},
		scenario{name: "failed group", run: failedGroup},
		scenario{name: "transport", run: func(_ context.Context, t *testing.T, g *Group) {
			want := map[string]string{"process": "one process", "messages": "MPI", "default": "shared memory", "rings": "shared memory"}
			route := strings.Split(t.Name(), "/")
			require.True(t, strings.HasPrefix(g.Transport(), want[route[len(route)-2]]) || g.Transport() == "MPI", g.Transport())
		}},
	)
}

type record struct {
	Name   string
	Counts map[string][]int
	Next   *record
	Extra  any
}

func values(ctx context.Context, t *testing.T, g *Group) {
	key := g.Key("k")
	for _, length := range []int{1, 100_000} {
		of := func(rank int) record {
			return record{Name: strings.Repeat("n", length*rank), Next: &record{Counts: map[string][]int{"r": {rank}}}}
		}
		all := []record{of(0), of(1), of(2)}
		require.NoError(t, SendValue(ctx, key, (g.Rank()+1)%3, of(0)))
		got, _, err := RecvValue[record](ctx, key, AnyRank)
		require.NoError(t, err)
		require.Equal(t, of(0), got)

		got, err = BroadcastValue(ctx, key, 2, of(g.Rank()))
		require.NoError(t, err)
		require.Equal(t, of(2), got)
		gathered, err := GatherValues(ctx, key, 1, of(g.Rank()))
		require.NoError(t, err)
		require.Equal(t, map[int][]record{1: all}[g.Rank()], gathered)
		gathered, err = AllGatherValues(ctx, key, of(g.Rank()))
		require.NoError(t, err)
		require.Equal(t, all, gathered)
	}
}

func unfitValues(ctx context.Context, t *testing.T, g *Group) {
	const want = "the value of rank 1: cannot encode"
	key, value := g.Key("k"), record{}
	if g.Rank() == 1 {
		value.Extra = func() {}
		require.ErrorContains(t, SendValue(ctx, key, 0, value), "cannot encode")
		require.NoError(t, SendValue(ctx, key, 0, "text"))
	}
	if g.Rank() == 0 {
		_, _, err := RecvValue[record](ctx, key, 1)
		require.ErrorContains(t, err, want)
		_, _, err = Recv[byte](ctx, key, 1)
		require.ErrorContains(t, as[*MismatchError](t, err), " value, to 0); rank 0 called Recv(uint8, from 1)")
		_, _, err = RecvValue[record](ctx, key, 1)
		require.ErrorContains(t, as[*MismatchError](t, err), "rank 0 called Recv(collectives.record value, from 1)")
		text, _, err := RecvValue[string](ctx, key, 1)
		require.NoError(t, err)
		require.Equal(t, "text", text)
	}
	_, err := BroadcastValue(ctx, key, 1, value)
	require.ErrorContains(t, err, want)
	_, err = GatherValues(ctx, key, 0, value)
	require.ErrorContains(t, err, want)
	_, err = AllGatherValues(ctx, key, value)
	require.ErrorContains(t, err, want)
	_, err = BroadcastValue(ctx, key, 1, []struct{ mass int }{{1}})
	require.ErrorContains(t, err, "field mass of struct { mass int } is unexported")
	require.NoError(t, Barrier(ctx, key))
}

// Gob alone would fill the one field that the types share.
func valuesOfOtherTypes(ctx context.Context, t *testing.T, g *Group) {
	type renamed struct{ Name, Owner string }
	key := g.Key("k")
	var errs []error
	if g.Rank() == 1 {
		errs = inEachCollective(ctx, key, renamed{"a", "b"})
	} else {
		errs = inEachCollective(ctx, key, record{Name: "a"})
	}
	for _, err := range errs {
		calls := as[*MismatchError](t, err).Calls
		require.NotEqual(t, calls[0].Type, calls[1].Type)
		require.Equal(t, []string{"collectives.record value", "collectives.renamed value"}[g.Rank()%2], calls[g.Rank()].Type)
	}
	require.NoError(t, Barrier(ctx, key))
}

func inEachCollective[T any](ctx context.Context, key Key, value T) []error {
	_, broadcast := BroadcastValue(ctx, key, 1, value)
	_, gather := GatherValues(ctx, key, 0, value)
	_, allGather := AllGatherValues(ctx, key, value)
	return []error{broadcast, gather, allGather}
}

func failedGroup(ctx context.Context, t *testing.T, g *Group) {
	if g.Rank() > 0 {
		pair, err := g.Sub("pair", 2, 1)
		require.NoError(t, err)
		inner, err := pair.Sub("inner", 0, 1)
		require.NoError(t, err)
		require.NoError(t, Send(ctx, pair.Key("unreceived"), 1-pair.Rank(), []int{1}))
		both, err := g.Sub("both", 1, 2) // a barrier of the pair could still be under way on rank 1 when that fails
		require.NoError(t, err)
		barrier(ctx, t, both)
		if g.Rank() == 2 {
			pair.Fail(errors.New("cause"))
		}
		require.EqualError(t, as[*AbortError](t, Barrier(ctx, inner.Key("k"))), "rank 2: cause")
		require.EqualError(t, Send(ctx, pair.Key("k"), 0, []int{1}), "rank 2: cause")
		_, err = pair.Sub("later", 0, 1)
		require.EqualError(t, err, "rank 2: cause")
	}
	barrier(ctx, t, g)
	require.Zero(t, leftovers(g))
}
