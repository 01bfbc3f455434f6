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

	used atomic.Int64 // bytes of the budget sent to the peer that it has not credited back
	owed atomic.Int64 // bytes received from the peer that are not yet credited

	// Guarded by ch.mu.
	requests    int  // bytes of the budget that its requests to send take here
	withdrawals int  // of requests to it, that it has not acknowledged
	watched     bool // it has been asked to say when it closes
	closed      bool // it has said so
}

// A peerTable holds peers by world rank. It is read without a lock, and is in
// pages so that it grows with the ranks that are talked to.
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
