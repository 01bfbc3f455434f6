package keyed

import (
	"slices"
	"strings"
)

// Even requests to send take memory, and a peer may have any number of sends waiting. So once a
// peer's requests fill their part of its share, a request that no call here is waiting for is
// refused. The receiver keeps only a count of such requests. While that count is not zero,
// each call that finds no message sends the peer a frameWanted for its address:
//
//	sender                      receiver
//	request-to-send   ------>
//	                  <------   refused
//	                            ... a call begins to wait ...
//	                  <------   wanted
//	refusal-settled   ------>
//	request-to-send   ------>   handed to the call
//
// A sender that has no refused request for that address ignores the frameWanted. Any request
// that it makes later finds the call waiting, and so is not refused.

// A destination is where a message is sent.
type destination struct {
	address
	to *peer
}

// refusesLocked reports whether to refuse a request to send. box may be nil.
func (ch *Channel) refusesLocked(f *frame, box *mailbox) bool {
	return f.from.requests+cost(f.key, 0) > ch.share/requestPart && !ch.wantsLocked(f.address(), f.from, box)
}

func (ch *Channel) wantsLocked(at address, from *peer, box *mailbox) bool {
	return box != nil && (at.collective && len(box.calls) > 0 || box.waiter(from.rank) != nil) || ch.hooks[at] != nil
}

// refuse tells the sender of a request that has been counted as refused.
func (ch *Channel) refuse(f *frame) {
	ch.send(f.from, &frame{header: header{kind: frameRefused, id: f.id}})
	// A call may have begun to wait meanwhile. Its frameWanted may have arrived before
	// the refusal, and been ignored, so it is sent again.
	at := f.address()
	ch.mu.Lock()
	wanted := ch.wantsLocked(at, f.from, ch.boxes[at])
	ch.mu.Unlock()
	if wanted {
		ch.send(f.from, at.frame(frameWanted))
	}
}

// askForRefusedLocked asks a world rank, or AnyRank, for a refused request to an address.
// ch.mu is released meanwhile.
func (ch *Channel) askForRefusedLocked(at address, from int) {
	var peers []*peer
	for p := range ch.refusals {
		if from == AnyRank || from == p.rank {
			peers = append(peers, p)
		}
	}
	ch.mu.Unlock()
	defer ch.mu.Lock()
	for _, p := range peers {
		ch.send(p, at.frame(frameWanted))
	}
}

func (ch *Channel) onRefused(f *frame) {
	ch.mu.Lock()
	o := ch.sending[f.id]
	if o != nil {
		to := destination{o.call.address(), f.from}
		to.key = strings.Clone(to.key)
		o.refused, ch.refused[to] = true, append(ch.refused[to], o)
	}
	ch.mu.Unlock()
	if o == nil { // it has been withdrawn
		ch.settleRefusal(f.from)
	}
}

// onWanted wakes a call whose request was refused, for that call to repeat it. If the
// request were sent from here, it could arrive after the call's own withdrawal.
func (ch *Channel) onWanted(f *frame) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if queue := ch.refused[destination{f.address(), f.from}]; len(queue) > 0 {
		o := queue[0]
		ch.unqueueRefusedLocked(o)
		o.wanted = true
		o.call.signalLocked()
	}
}

func (ch *Channel) unqueueRefusedLocked(o *outbound) {
	to := destination{o.call.address(), o.to}
	queue := ch.refused[to]
	if i := slices.Index(queue, o); i >= 0 {
		queue[i], queue[0] = queue[0], nil // concurrent sends have no order to keep
		queue = queue[1:]
	}
	if ch.refused[to] = queue; len(queue) == 0 {
		delete(ch.refused, to)
	}
}

// settleRefusal tells a peer that one request that it refused is no longer waiting.
func (ch *Channel) settleRefusal(p *peer) {
	ch.send(p, &frame{header: header{kind: frameRefusalSettled}})
}

func (ch *Channel) onRefusalSettled(f *frame) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.refusals[f.from]--; ch.refusals[f.from] == 0 {
		delete(ch.refusals, f.from)
	}
}
