package collectives

import (
	"container/heap"
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
)

// A simulator is a network for the real protocol, on the virtual clock of a synctest
// bubble. Each rank has an interface that sends one frame at a time, and the frame
// then takes the latency to arrive. Computing takes no time.
type simulator struct {
	groups []*Group
	nodes  []node

	mu     sync.Mutex // guards events and serial, and each node's free
	events events
	serial int
	wake   chan struct{}
}

const (
	simulatedLatency   = 2 * time.Microsecond
	simulatedFrameTime = 200 * time.Nanosecond
	simulatedBandwidth = 12 // bytes a nanosecond, which is about 100 Gb/s
)

type node struct {
	receiver transport.Receiver
	free     time.Time   // when its interface is
	stopped  atomic.Bool // it neither sends nor receives
	frames   atomic.Int64
	crossed  atomic.Int64 // bytes that it has sent to other hosts
	host     int32
}

type event struct {
	at     time.Time
	serial int
	happen func()
}

type events []event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e events) Less(i, j int) bool {
	return e[i].at.Before(e[j].at) || e[i].at.Equal(e[j].at) && e[i].serial < e[j].serial
}
func (e *events) Push(x any) { *e = append(*e, x.(event)) }
func (e *events) Pop() any {
	last := len(*e) - 1
	x := (*e)[last]
	if (*e)[last], *e = (event{}), (*e)[:last]; last == 0 {
		*e = nil // so that it doesn't count as the ranks' memory
	}
	return x
}

// simulate starts n ranks, whose network runs until ctx ends. hosts is that of a
// transport.Endpoint.
func simulate(ctx context.Context, n int, hosts []int32, options ...Option) *simulator {
	s := &simulator{nodes: make([]node, n), wake: make(chan struct{}, 1)}
	settings := newSettings(options)
	for rank := range n {
		ch := newChannel(rank, n, settings)
		if s.nodes[rank].receiver = ch.protocol; hosts != nil {
			s.nodes[rank].host = hosts[rank]
		}
		s.groups = append(s.groups, ch.start(transport.Endpoint{Remote: true, Hosts: hosts, Link: func(to int) transport.Link {
			return simulatedLink{s, rank, to}
		}}))
	}
	go s.run(ctx)
	return s
}

func (s *simulator) run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		s.mu.Lock()
		wait := time.Hour
		if len(s.events) > 0 {
			wait = time.Until(s.events[0].at)
		}
		if wait <= 0 {
			next := heap.Pop(&s.events).(event)
			s.mu.Unlock()
			next.happen()
			continue
		}
		s.mu.Unlock()
		timer.Reset(wait)
		select {
		case <-timer.C:
		case <-s.wake:
		case <-ctx.Done():
		}
	}
}

// each runs f on every rank that has not stopped, and waits for them all.
func (s *simulator) each(f func(*Group)) {
	var ranks sync.WaitGroup
	for rank, g := range s.groups {
		if !s.nodes[rank].stopped.Load() {
			ranks.Go(func() { f(g) })
		}
	}
	ranks.Wait()
}

// close ends the ranks, whatever state they are in.
func (s *simulator) close() {
	for rank := range s.nodes {
		s.nodes[rank].stopped.Store(true)
	}
	for _, g := range s.groups {
		g.Abort(nil)
		_ = g.Close()
	}
}

type simulatedLink struct {
	*simulator
	from, to int
}

func (simulatedLink) Limits() transport.Limits {
	return transport.Limits{Eager: 64 << 10, Early: 1 << 20, Chunk: 512 << 10, Window: 4 << 20}
}

func (simulatedLink) Lend([]byte, bool) transport.Loan { return nil }

func (l simulatedLink) Send(f transport.Frame) {
	payload := transport.CopyOf(f.Payload)
	f.Key, f.Payload = strings.Clone(f.Key), payload.Bytes
	l.transmit(64+len(f.Key)+len(f.Payload), nil, func(to transport.Receiver) {
		to.Deliver(f)
		payload.Release()
	})
}

func (l simulatedLink) SendChunk(stream uint64, data []byte) {
	chunk := transport.CopyOf(data)
	l.transmit(len(data), func() { l.nodes[l.from].receiver.ChunkSent(stream) }, func(to transport.Receiver) {
		to.DeliverChunk(l.from, stream, chunk)
	})
}

func (l simulatedLink) transmit(bytes int, sent func(), arrive func(transport.Receiver)) {
	from, to := &l.nodes[l.from], &l.nodes[l.to]
	if from.stopped.Load() {
		return
	}
	if from.frames.Add(1); from.host != to.host {
		from.crossed.Add(int64(bytes))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); from.free.Before(now) {
		from.free = now
	}
	from.free = from.free.Add(simulatedFrameTime + time.Duration(bytes/simulatedBandwidth))
	if sent != nil {
		l.scheduleLocked(from.free, sent)
	}
	l.scheduleLocked(from.free.Add(simulatedLatency), func() {
		if !to.stopped.Load() {
			arrive(to.receiver)
		}
	})
}

func (s *simulator) scheduleLocked(at time.Time, happen func()) {
	s.serial++
	heap.Push(&s.events, event{at, s.serial, happen})
	select {
	case s.wake <- struct{}{}:
	default:
	}
}
