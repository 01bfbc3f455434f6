package vars

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/zerotest"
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

func TestZeroValues(t *testing.T) {
	zerotest.Sweep{
		Funcs: []any{
			NewServer, NewClient, Publish[int], PublishRows[int], Collect[int], CollectRows[int],
			Fetch[int], FetchRows[int], Gather[int], GatherRows[int], Push[int], PushRows[int],
		},
		Good: func(t *testing.T) []any {
			g := alone(t)
			server, err := NewServer(g, "server")
			require.NoError(t, err)
			client := NewClient(g, "server")
			// A fetch or a collection finds something, and a push has no round to wait for.
			var p *Publication
			for _, name := range []string{"", "v"} {
				p, err = Publish(server, name, []int{1}, 0)
				require.NoError(t, err)
				require.NoError(t, Push(t.Context(), client, 0, name, []int{1}))
			}
			_, err = NewServer(g, "pushed")
			require.NoError(t, err)
			return []any{
				t.Context(), g, server, client, p, "v", 0, zerotest.Named("fanIn", 1), []int{0}, collectives.Sum,
				zerotest.Named("Push.c", NewClient(g, "pushed")), zerotest.Named("PushRows.c", NewClient(g, "pushed")),
				Rows[int]{1, []int{0}, []int{1}}, &OwnerError{Err: errors.New("cause")},
			}
		},
	}.Run(t)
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
