package collectives

// A sender may have only so many bytes waiting unreceived at each peer. Past
// that it sends offers, of which there are no more than there are blocked calls.
// Collectives need no budget: nothing but an opening goes to a rank that has not
// joined the call.

// An account is the budget between this rank and one peer.
type account struct {
	used int // bytes sent to the peer that it has not credited back
	owed int // bytes received from the peer that are not yet credited
}

// cost returns the memory that a queued message is charged for. The constant
// covers its bookkeeping, so that empty messages are bounded too.
func cost(key string, payload int) int { return payload + len(key) + 384 }

func (ch *channel) accountLocked(peer int) *account {
	a := ch.accounts[peer]
	if a == nil {
		a = new(account)
		ch.accounts[peer] = a
	}
	return a
}

// charge reports whether the budget had room.
func (ch *channel) charge(peer, bytes int) bool {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	a := ch.accountLocked(peer)
	if a.used+bytes > ch.budget {
		return false
	}
	a.used += bytes
	return true
}

// refund returns credit in batches, so that most messages need no reply.
func (ch *channel) refund(peer, bytes int) {
	ch.mu.Lock()
	a := ch.accountLocked(peer)
	a.owed += bytes
	due := 0
	if a.owed >= ch.budget/8 {
		due, a.owed = a.owed, 0
	}
	ch.mu.Unlock()
	if due > 0 {
		ch.send(peer, frame{header: header{kind: frameCredit, size: due}})
	}
}

func (ch *channel) onCredit(f *frame) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.accountLocked(f.from).used -= f.size
}
