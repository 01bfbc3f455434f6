package keyed

import (
	"sync/atomic"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
)

// A peer is what a channel keeps for a rank that it has exchanged a frame with.
type peer struct {
	rank     int // a world rank
	link     transport.Link
	streamer transport.Streamer // the link, if it is one
	limits   transport.Limits

	used atomic.Int64 // bytes of this rank's share at the peer that are charged, and not yet credited
	owed atomic.Int64 // credit that this rank has yet to send to the peer

	// Guarded by ch.mu.
	requests    int  // bytes of the peer's share that its requests to send take at this rank
	withdrawals int  // this rank's withdrawals that the peer has not acknowledged
	watched     bool // the peer has been asked to say when it closes
	closed      bool // the peer has said that it has closed
}

// A peerTable holds peers by world rank, and is read without a lock. Its pages are made on
// demand, so its memory grows with the ranks that this one talks to, and not with the job.
type peerTable []atomic.Pointer[peerPage]

type peerPage [peersInPage]atomic.Pointer[peer]

const peersInPage = 64

func newPeerTable(size int) peerTable { return make(peerTable, (size+peersInPage-1)/peersInPage) }

// peer returns the state for a world rank, which it makes if need be.
func (ch *Channel) peer(rank int) *peer {
	page := &ch.peers[rank/peersInPage]
	if page.Load() == nil {
		page.CompareAndSwap(nil, new(peerPage))
	}
	slot := &page.Load()[rank%peersInPage]
	if slot.Load() == nil {
		p := &peer{rank: rank, link: ch.link(rank)}
		p.streamer, _ = p.link.(transport.Streamer)
		p.limits = p.link.Limits()
		slot.CompareAndSwap(nil, p)
	}
	return slot.Load()
}
