package transport

import (
	"errors"
	"maps"
	"slices"

	"github.com/millrace-hpc/millrace/internal/progress"
)

// A termination finds out when no message is left in flight, so that the
// communicator can be freed. A rank can't know who has sent to it, so:
//
//  1. It sends a last message to each rank that it has sent to, which acknowledges it.
//  2. Once all have, it enters a barrier over a tree, and goes on receiving until that ends.
//
// This is the nonblocking consensus of Hoefler, Siebert and Lumsdaine, "Scalable
// Communication Protocols for Dynamic Sparse Data Exchange" (2010).
type termination struct {
	begun    bool
	unseen   int // last messages that have not been acknowledged
	subtrees int // children whose subtrees are in the barrier
	entered  bool
	over     bool
}

// Tree returns a rank's place in a binary tree of size ranks. The root is rank 0,
// whose parent is -1.
func Tree(rank, size int) (parent int, children []int) {
	for child := 2*rank + 1; child <= 2*rank+2 && child < size; child++ {
		children = append(children, child)
	}
	return (rank+1)/2 - 1, children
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
	m.ended.begun, m.ended.unseen = true, len(links)
	m.enterBarrier()
}

func (m *mpiTransport) signal(tag int, ranks ...int) {
	for _, rank := range ranks {
		m.send(rank, tag, message{})
	}
}

func (m *mpiTransport) onTermination(source, tag int) {
	switch tag {
	case tagLast:
		m.signal(tagLastSeen, source)
	case tagLastSeen:
		m.ended.unseen--
	case tagSubtreeDrained:
		m.ended.subtrees++
	case tagAllDrained:
		m.leaveBarrier()
	}
	m.enterBarrier()
}

// enterBarrier does so if it is time to.
func (m *mpiTransport) enterBarrier() {
	t := &m.ended
	parent, children := Tree(m.comm.Rank(), m.comm.Size())
	if !t.begun || t.entered || t.unseen > 0 || t.subtrees < len(children) {
		return
	}
	if t.entered = true; parent < 0 {
		m.leaveBarrier()
	} else {
		m.signal(tagSubtreeDrained, parent)
	}
}

func (m *mpiTransport) leaveBarrier() {
	_, children := Tree(m.comm.Rank(), m.comm.Size())
	m.signal(tagAllDrained, children...)
	m.ended.over = true
	m.stopReceiving()
}

// drained reports, after endSending, whether nothing more can happen.
func (m *mpiTransport) drained() bool {
	return m.finalized || m.ended.over && m.requests.Len() == 0 && !m.busy()
}

// close frees the communicator once the transport is drained, and then calls
// after. After an abort, another rank may not have closed yet, and the progress
// engine then goes on receiving until it has.
func (m *mpiTransport) close(after func() error) error {
	finish := func() error { return errors.Join(m.comm.Free(), after()) }
	if m.drained() {
		return finish()
	}
	progress.Repeat(func() (ended bool) {
		ended = true // unless the poll returns: after a panic it is not tried again
		m.poller.guard(func() {
			m.poll()
			if ended = m.drained(); ended {
				_ = finish() // there is nobody left to tell
			}
		})
		return ended
	})
	return nil
}
