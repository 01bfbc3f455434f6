package transport

import (
	"maps"
	"slices"
)

// A termination finds out when no message is left in flight, so that the
// communicator can be freed. A rank can't know who has sent to it, so:
//
//  1. It sends a last message to each rank that it has sent to, which acknowledges it.
//  2. Once all have, it enters a [Barrier], and goes on receiving until that ends.
//
// This is the nonblocking consensus of Hoefler, Siebert and Lumsdaine, "Scalable
// Communication Protocols for Dynamic Sparse Data Exchange" (2010).
type termination struct {
	unseen  int // last messages that have not been acknowledged
	barrier *Barrier
	over    bool
}

func (m *mpiTransport) newTermination() termination {
	return termination{barrier: NewBarrier(m.comm.Rank(), m.comm.Size(), BarrierSignals{
		Arrive:  func(parent int) { m.send(parent, tagSubtreeDrained, message{}) },
		Release: func(child int) { m.send(child, tagAllDrained, message{}) },
		Released: func() {
			m.ended.over = true
			m.stopReceiving()
		},
	})}
}

// endSending ends every link, and begins the termination.
func (m *mpiTransport) endSending() {
	m.poller.polling.Lock()
	defer m.poller.polling.Unlock()
	m.mu.Lock()
	m.ending = true
	links := slices.Collect(maps.Values(m.links))
	m.mu.Unlock()
	for _, l := range links {
		l.end()
	}
	m.ended.unseen = len(links)
	m.arriveIfAllSeen()
}

func (m *mpiTransport) arriveIfAllSeen() {
	if m.ended.unseen == 0 {
		m.ended.barrier.Arrive()
	}
}

func (m *mpiTransport) onTermination(source, tag int) {
	switch tag {
	case tagLast:
		m.send(source, tagLastSeen, message{})
	case tagLastSeen:
		m.ended.unseen--
		m.arriveIfAllSeen()
	case tagSubtreeDrained:
		m.ended.barrier.Arrive()
	case tagAllDrained:
		m.ended.barrier.Release()
	}
}

// drained reports, after endSending, whether nothing more can happen.
func (m *mpiTransport) drained() bool {
	return m.finalized || m.ended.over && m.requests.Len() == 0 && !m.busy()
}
