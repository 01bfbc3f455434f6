package collectives

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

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
	{"rings", func(s *settings) { s.reach, s.staging = reachSegments, 256<<10 }},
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
func tiny(s *settings) { s.small, s.segment = 48, 256 }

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
func leftovers(g *Group) int {
	ch := g.ch
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return len(ch.calls) + len(ch.boxes) + len(ch.offered) + len(ch.offers) + len(ch.inquiries) + int(ch.streams.Load())
}

// A shuffler is a transport that holds every frame back, and delivers from a
// link chosen at random. It lends nothing and has tiny limits, so that small
// buffers are streamed.
type shuffler struct {
	mu     sync.Mutex
	random *rand.Rand
	busy   []*shuffledLink // those with frames
	wake   chan struct{}
}

type shuffledLink struct {
	*shuffler
	from   int
	to     *channel
	frames []*buffer
}

func (*shuffledLink) limits() limits { return limits{eager: 64, chunk: 48, window: 160} }

func (l *shuffledLink) send(f frame) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.frames = append(l.frames, f.encode()); len(l.frames) == 1 {
		l.busy = append(l.busy, l)
	}
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// step reports whether there was a frame to deliver.
func (s *shuffler) step() bool {
	s.mu.Lock()
	if len(s.busy) == 0 {
		s.mu.Unlock()
		return false
	}
	i, pause := s.random.IntN(len(s.busy)), s.random.IntN(4) == 0
	l := s.busy[i]
	b := l.frames[0]
	if l.frames = l.frames[1:]; len(l.frames) == 0 {
		s.busy[i] = s.busy[len(s.busy)-1]
		s.busy = s.busy[:len(s.busy)-1]
	}
	s.mu.Unlock()
	if pause {
		runtime.Gosched()
	}
	f := decodeFrame(l.from, b.bytes)
	l.to.deliver(&f)
	clear(b.bytes) // nothing may keep a frame's memory
	return true
}

// runShuffled is Run over a shuffler.
func runShuffled(n int, seed uint64, main func(context.Context, *Group) error, options ...Option) error {
	s := &shuffler{random: rand.New(rand.NewPCG(seed, 0)), wake: make(chan struct{}, 1)}
	channels := make([]*channel, n)
	for rank := range channels {
		channels[rank] = newChannel(rank, make([]link, n), newSettings(options))
	}
	for from, ch := range channels {
		for to := range channels {
			ch.links[to] = &shuffledLink{shuffler: s, from: from, to: channels[to]}
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	go func() {
		for ctx.Err() == nil {
			if !s.step() {
				select {
				case <-s.wake:
				case <-ctx.Done():
				}
			}
		}
	}()
	return runRanks(ctx, channels, main)
}
