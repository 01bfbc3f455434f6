package millrace_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace"
	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/sparse"
)

func oneRow() *sparse.Batch[float32] {
	return &sparse.Batch[float32]{Width: 32, Start: []int64{0, 1}, Index: []int32{0}, Value: []float32{1}}
}

// A rank that is refused must not leave the others waiting for it.
func TestZeroValuesInAGroup(t *testing.T) {
	play := func(ctx context.Context, network sparse.Network, group *collectives.Group) error {
		options := millrace.Options[float32]{Group: group, Device: millrace.CPU}
		if group.Rank() != 0 {
			return millrace.Serve(ctx, network, options)
		}
		_, err := millrace.Open(ctx, network, options)
		return err
	}
	good := network(t, 2)
	for want, bad := range map[string]func(context.Context, *collectives.Group) error{
		"the context cannot be nil": func(_ context.Context, g *collectives.Group) error { return play(nil, good, g) },
		"the network cannot be nil": func(ctx context.Context, g *collectives.Group) error { return play(ctx, (*sparse.Stack)(nil), g) },
	} {
		for culprit := range 2 {
			var errs [2]error
			_ = collectives.Run(t.Context(), 2, func(ctx context.Context, g *collectives.Group) error {
				if g.Rank() == culprit {
					errs[g.Rank()] = bad(ctx, g)
				} else {
					errs[g.Rank()] = play(ctx, good, g)
				}
				return nil // so that only the call itself can tell the other rank
			})
			require.ErrorContains(t, errs[0], want)
			require.ErrorContains(t, errs[1], want)
		}
	}
	require.ErrorContains(t, play(t.Context(), good, new(collectives.Group)), "the group must come from")
}

func TestNilPointersInOptionsMeanNone(t *testing.T) {
	p, err := millrace.Open(t.Context(), network(t, 2), millrace.Options[float32]{
		Sample: (*sparse.Batch[float32])(nil), Trace: (*bytes.Buffer)(nil),
	})
	require.NoError(t, err)
	_, err = p.Infer(t.Context(), oneRow())
	require.NoError(t, err)
	require.NoError(t, p.Close())
}
