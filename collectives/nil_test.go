package collectives

import (
	"context"
	"io/fs"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNilAndZeroArguments(t *testing.T) {
	for _, g := range []*Group{nil, {}} {
		require.Zero(t, g.Size())
		require.Empty(t, g.Pending())
		g.Abort(nil)
		require.ErrorContains(t, Barrier(t.Context(), g.Key("k")), "the zero Key")
		require.ErrorContains(t, AllReduce(t.Context(), g.Key("k"), []int{1}, Sum), "the zero Key")
		_, err := g.Sub("some", 0)
		require.ErrorIs(t, err, errNoGroup)
		_, err = AllocShared[int](g, 1)
		require.ErrorIs(t, err, errNoGroup)
		require.ErrorIs(t, g.Close(), errNoGroup)
	}
	_, err := Open(nil)
	require.ErrorContains(t, err, "the communicator is nil")
	require.ErrorContains(t, Run(t.Context(), 1, nil), "function is nil")

	var none context.Context
	err = Run(t.Context(), 1, func(_ context.Context, g *Group) error { return Send(none, g.Key("k"), 0, []int{1}) }, nil)
	require.ErrorIs(t, err, errNilContext)
}

func TestZeroLoggerIsTheDefault(t *testing.T) {
	for _, logger := range []*slog.Logger{nil, {}} {
		require.Same(t, slog.Default(), newSettings([]Option{WithLogger(logger)}).logger)
	}
}

func TestNilPointerAsCause(t *testing.T) {
	err := Run(t.Context(), 2, func(context.Context, *Group) error { return (*fs.PathError)(nil) })
	require.ErrorContains(t, err, "aborted with a nil *fs.PathError")
}
