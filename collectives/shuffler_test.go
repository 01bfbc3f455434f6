package collectives

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
)

// A shuffler is a transport that holds every frame back, and delivers from a pair
// of ranks chosen at random. It lends nothing and has tiny limits, so that small
// buffers are streamed.
type shuffler struct {
	mu     sync.Mutex
	random *rand.Rand
	busy   []*heldFrames // those that are not empty
	wake   chan struct{}
}

// heldFrames are on their way from one rank to another.
type heldFrames struct {
	to     transport.Receiver
	frames []transport.Frame
}

type shuffledLink struct {
	*shuffler
	held []heldFrames // by sender
}

func (*shuffledLink) Limits() transport.Limits {
	return transport.Limits{Eager: 64, Early: 200, Chunk: 48, Window: 160}
}

func (*shuffledLink) Lend([]byte, bool) transport.Loan { return nil }

func (l *shuffledLink) Send(f transport.Frame) {
	key := slices.Clone([]byte(f.Key))
	f.Key, f.Payload = unsafe.String(unsafe.SliceData(key), len(key)), append(make([]byte, 0, 64), f.Payload...)
	l.mu.Lock()
	defer l.mu.Unlock()
	h := &l.held[f.From]
	if h.frames = append(h.frames, f); len(h.frames) == 1 {
		l.busy = append(l.busy, h)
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
	h := s.busy[i]
	f := h.frames[0]
	if h.frames = h.frames[1:]; len(h.frames) == 0 {
		s.busy[i] = s.busy[len(s.busy)-1]
		s.busy = s.busy[:len(s.busy)-1]
	}
	s.mu.Unlock()
	if pause {
		runtime.Gosched()
	}
	h.to.Deliver(f)
	// Nothing may keep a frame's memory.
	clear(f.Payload)
	clear(unsafe.Slice(unsafe.StringData(f.Key), len(f.Key)))
	return true
}

// runShuffled is Run over a shuffler.
func runShuffled(n int, seed uint64, main func(context.Context, *Group) error, options ...Option) error {
	s := &shuffler{random: rand.New(rand.NewPCG(seed, 0)), wake: make(chan struct{}, 1)}
	groups := startRanks(n, func(to transport.Receiver) transport.Link {
		return &shuffledLink{s, slices.Repeat([]heldFrames{{to: to}}, n)}
	}, options)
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
	return runRanks(ctx, groups, main)
}
