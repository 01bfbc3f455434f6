package collectives

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/mpi/mpitest"
)

// A scenario is what each rank of a new channel does. It may use require.
type scenario struct {
	name    string
	run     func(ctx context.Context, t *testing.T, g *Group)
	options []Option
	aborts  bool
	costly  bool // it takes the default route only
}

// patience bounds what should take milliseconds, so that a hang fails with a diagnosis.
const patience = 2 * time.Minute

// routes are the ways in which processes can reach each other.
var routes = []struct {
	name   string
	option Option
}{
	{"default", func(*settings) {}},
	{"rings", func(s *settings) { s.memory.Access, s.memory.Staging = transport.SharedAccess, 256<<10 }},
	{"messages", WithSharedMemory(0)},
}

// everywhere runs scenarios on n ranks: in this process, and by each route under
// each MPI. One launch serves them all.
func everywhere(t *testing.T, n int, scenarios ...scenario) {
	t.Run("process", func(t *testing.T) {
		defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
		for _, s := range scenarios {
			t.Run(s.name, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				defer time.AfterFunc(patience, cancel).Stop()
				s.checkEnd(t, Run(ctx, n, func(ctx context.Context, g *Group) error {
					s.run(ctx, t, g)
					return nil
				}, s.options...))
			})
		}
	})
	mpitest.Run(t, n, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		for i, route := range routes {
			for _, s := range scenarios {
				if s.costly && i > 0 {
					continue
				}
				if !t.Run(route.name+"/"+s.name, func(t *testing.T) {
					ctx, cancel := context.WithCancel(ctx)
					defer time.AfterFunc(patience, cancel).Stop()
					g, err := Open(world, append([]Option{route.option}, s.options...)...)
					require.NoError(t, err)
					s.run(ctx, t, g)
					s.checkEnd(t, g.Close())
				}) {
					return
				}
			}
		}
	})
}

func (s scenario) checkEnd(t *testing.T, err error) {
	if s.aborts {
		require.ErrorAs(t, err, new(*AbortError))
	} else {
		require.NoError(t, err)
	}
}

func as[E error](t require.TestingT, err error) E {
	e, ok := errors.AsType[E](err)
	require.True(t, ok, "want a %T, got %v", e, err)
	return e
}

// tiny makes the large algorithms begin at a few elements.
func tiny(s *settings) { s.maxInline, s.segment = 48, 256 }

func barrier(ctx context.Context, t require.TestingT, g *Group) {
	require.NoError(t, Barrier(ctx, g.Key("test barrier")))
}

// background starts f, and returns a function that waits for its error.
func background(f func() error) func() error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return sync.OnceValue(func() error { return <-result })
}

// awaitPending waits until this rank has n calls in progress.
func awaitPending(t *testing.T, g *Group, n int) {
	require.Eventually(t, func() bool { return len(g.Pending()) == n }, patience, time.Millisecond)
}

// leftovers counts what a channel remembers of keys, apart from spent ones.
func leftovers(g *Group) int { return g.ch.protocol.Usage().Entries }

// numericKinds counts the kinds of call that move numbers, which come first.
const numericKinds = int(kindAllToAllV) + 1
