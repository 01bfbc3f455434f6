package collectives

import (
	"bytes"
	"context"
	"log/slog"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type panickingHandler struct{ slog.Handler }

func (panickingHandler) Enabled(context.Context, slog.Level) bool { panic("planted") }

// A panickingContext panics on the watcher's goroutine alone.
type panickingContext struct{ context.Context }

func (panickingContext) Deadline() (time.Time, bool) {
	if bytes.Contains(debug.Stack(), []byte("(*Channel).watch")) {
		panic("planted")
	}
	return time.Time{}, false
}

// TestPanics plants a panic on each kind of goroutine that a channel starts.
func TestPanics(t *testing.T) {
	// fails waits for a message that never comes. The panic must end that, and say where it was.
	fails := func(ctx context.Context, t *testing.T, g *Group, from int, function string) {
		_, _, err := Recv[int](ctx, g.Key("never"), from)
		require.ErrorContains(t, as[*AbortError](t, err), "panic: planted")
		require.ErrorContains(t, err, function)
	}
	everywhere(t, 2,
		scenario{name: "AfterMessage", aborts: true, run: func(ctx context.Context, t *testing.T, g *Group) {
			if g.Rank() == 0 {
				AfterMessage(g.Key("k"), func() { panic("planted") })
			} else {
				require.NoError(t, Send(ctx, g.Key("k"), 0, []int{1}))
			}
			fails(ctx, t, g, AnyRank, "TestPanics")
		}},
		scenario{
			name: "stall warning", aborts: true,
			options: []Option{WithStallWarning(time.Millisecond), WithLogger(slog.New(panickingHandler{}))},
			run: func(ctx context.Context, t *testing.T, g *Group) {
				fails(ctx, t, g, 1-g.Rank(), "panickingHandler.Enabled")
			},
		},
		scenario{name: "watcher", aborts: true, costly: true, run: func(ctx context.Context, t *testing.T, g *Group) {
			if g.Rank() == 0 { // the watcher asks for the deadline of a call whose peer has closed
				fails(panickingContext{ctx}, t, g, 1, "panickingContext.Deadline")
			}
		}},
	)
}
