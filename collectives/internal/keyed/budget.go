package keyed

// A sender may have only Config.Budget bytes of eager messages waiting unreceived
// at each peer. Past that it sends by rendezvous, which costs the peer one request
// for each blocked call. The peer credits the bytes back as it receives them.
//
// Collectives are not charged. Only their handshake goes to a rank that has not
// joined the call.

// An account is the budget between this rank and one peer.
type account struct {
	used int // bytes sent to the peer that it has not credited back
	owed int // bytes received from the peer that are not yet credited
}

// cost returns the memory that a queued message is charged for. The constant
// covers its bookkeeping, so that empty messages are bounded too.
func cost(key string, payload int) int { return payload + len(key) + 384 }

func (ch *Channel) accountLocked(peer int) *account {
	a := ch.accounts[peer]
	if a == nil {
		a = new(account)
		ch.accounts[peer] = a
	}
	return a
}

// charge takes bytes from the budget for a peer, and reports whether it had room.
func (ch *Channel) charge(peer, bytes int) bool {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	a := ch.accountLocked(peer)
	if a.used+bytes > ch.config.Budget {
		return false
	}
	a.used += bytes
	return true
}

// refund gives a peer its bytes back. It sends credit in batches, so that most
// messages need no reply.
func (ch *Channel) refund(peer, bytes int) {
	ch.mu.Lock()
	a := ch.accountLocked(peer)
	a.owed += bytes
	due := 0
	if a.owed >= ch.config.Budget/8 {
		due, a.owed = a.owed, 0
	}
	ch.mu.Unlock()
	if due > 0 {
		ch.send(peer, &frame{header: header{kind: frameCredit, size: due}})
	}
}

func (ch *Channel) onCredit(f *frame) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.accountLocked(f.from).used -= f.size
}
