package vars

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/collectives"
)

// alone returns a group of one rank, which lasts as long as the test.
func alone(t *testing.T) *collectives.Group {
	groups, finished := make(chan *collectives.Group), make(chan error)
	go func() {
		finished <- collectives.Run(t.Context(), 1, func(ctx context.Context, g *collectives.Group) error {
			groups <- g
			<-ctx.Done()
			return nil
		})
	}()
	t.Cleanup(func() { require.NoError(t, <-finished) })
	return <-groups
}

func TestNilArguments(t *testing.T) {
	ctx := t.Context()
	require.ErrorContains(t, second(NewServer(nil, "s")), "the group is nil")
	require.ErrorContains(t, second(Fetch[int](ctx, nil, 0, "v")), "the client is nil")
	require.ErrorIs(t, second(Publish(nil, "v", []int{1}, 0)), errNoServer)
	require.ErrorIs(t, second(Collect[int](ctx, nil, "v", 1, collectives.Sum)), errNoServer)
	require.ErrorContains(t, (*Publication)(nil).Wait(ctx), "the publication is nil")

	var none context.Context
	require.ErrorContains(t, Push(none, NewClient(alone(t), "s"), 0, "v", []int{1}), "the context is nil")
}

// A message that no client would send makes the server's goroutine panic.
func TestPanicInServerAbortsChannel(t *testing.T) {
	err := collectives.Run(t.Context(), 2, func(ctx context.Context, g *collectives.Group) error {
		server, err := NewServer(g, "s")
		require.NoError(t, err)
		if g.Rank() == 1 {
			require.NoError(t, collectives.Send(ctx, server.requestKey(), 0, []int{}))
		}
		_, err = Collect[int](ctx, server, "v", 1, collectives.Sum)
		require.ErrorAs(t, err, new(*collectives.AbortError))
		return nil
	})
	require.ErrorContains(t, err, `rank 0: variable server "s": panic: runtime error`)
	require.ErrorContains(t, err, "vars.decode")
}

type panickingContext struct{ context.Context }

func (panickingContext) Err() error { panic("planted") }

func TestPanicInGatherFailsIt(t *testing.T) {
	_, err := Gather[int](panickingContext{t.Context()}, NewClient(alone(t), "s"), []int{0}, "v")
	require.ErrorContains(t, err, "panic: planted")
	require.ErrorContains(t, err, "panickingContext.Err")
}
