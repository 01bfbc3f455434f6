package keyed

import "github.com/millrace-hpc/millrace/collectives/internal/transport"

// Each peer has a share of this rank's memory, for messages that no call has
// received. It is Config.Budget, or less where that would bring all shares together
// over maxShares budgets.
//
// Most of the share is for payloads. The sender keeps that account: it is charged
// for each message that it sends ahead of the receive, and credited once that has
// been received. Without credit it sends by rendezvous. The rest is for requests to
// send, and the receiver keeps that account; see refuse.go.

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

// refund gives a peer its bytes back. Credit rides on whatever frame goes to the
// peer next, and needs one of its own only when much is owed.
func (ch *Channel) refund(p *peer, bytes int) {
	if bytes > 0 && p.owed.Add(int64(bytes)) >= int64(ch.share/4) {
		ch.send(p, &frame{header: header{kind: frameCredit}})
	}
}

// refundLocked is refund for a caller that can't send. Only the refund that makes
// the debt large starts a goroutine, whose frame carries all that is owed by then.
func (ch *Channel) refundLocked(p *peer, bytes int) {
	if over := p.owed.Add(int64(bytes)) - int64(ch.share/4); over >= 0 && over < int64(bytes) && !ch.closing {
		go ch.guard(func() { ch.send(p, &frame{header: header{kind: frameCredit}}) })
	}
}

// takeCredit returns the credit for a frame to carry.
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
