package keyed

import "github.com/millrace-hpc/millrace/collectives/internal/transport"

// A rank sets aside a share of memory for each peer, to hold that peer's messages until a
// call receives them. A share is Config.Budget bytes. With more than maxShares peers it
// is less, so that all shares together are maxShares budgets.
//
// A share has two parts:
//
//   - Most is for eager and early messages. The sender keeps this account. It charges each
//     message as it sends it, and the receiver returns that much credit once a call has received
//     it. A message for which the share has no room goes by rendezvous.
//   - The rest is for requests to send. The receiver keeps that account; see refuse.go.

const (
	maxShares   = 64
	requestPart = 16 // one part in this many of a share is for requests
)

func shareOf(budget, size int) int {
	if peers := size - 1; peers > maxShares {
		return budget / peers * maxShares
	}
	return budget
}

// cost returns the memory that a queued message is charged for. The constant
// covers its bookkeeping, so that empty messages are bounded too.
func cost(key string, payload int) int { return transport.Footprint(payload) + len(key) + 512 }

// charge takes bytes from this rank's share at a peer, and reports whether it had room.
func (ch *Channel) charge(p *peer, bytes int) bool {
	if p.used.Add(int64(bytes)) <= int64(ch.share-ch.share/requestPart) {
		return true
	}
	p.used.Add(-int64(bytes))
	return false
}

// refund owes a peer credit for so many bytes. The credit travels in the next frame to that
// peer, and gets a frame of its own only once a quarter of the share is owed.
func (ch *Channel) refund(p *peer, bytes int) {
	if bytes > 0 && p.owed.Add(int64(bytes)) >= int64(ch.share/4) {
		ch.send(p, &frame{header: header{kind: frameCredit}})
	}
}

// refundLocked is refund for a caller that holds ch.mu, and so must leave the sending to a new
// goroutine. Only the refund that passes the quarter starts one. Its frame carries all that is owed by then.
func (ch *Channel) refundLocked(p *peer, bytes int) {
	if over := p.owed.Add(int64(bytes)) - int64(ch.share/4); over >= 0 && over < int64(bytes) && !ch.closing {
		go ch.guard(func() { ch.send(p, &frame{header: header{kind: frameCredit}}) })
	}
}

// takeCredit returns the credit for the next frame to a peer to carry, which is then no longer owed.
func (ch *Channel) takeCredit(p *peer) uint32 {
	const most = 1 << 31
	owed := min(p.owed.Load(), most)
	if owed < int64(ch.share/64) {
		return 0
	}
	if p.owed.Add(-owed) < 0 { // another frame has taken it
		p.owed.Add(owed)
		return 0
	}
	return uint32(owed)
}
