package keyed

import (
	"fmt"
	"time"
)

// A call is orphaned if the ranks that it waits for have closed. A rank that closes doesn't
// tell everyone, which would take n² frames in all. Instead, once a call has waited for
// a while, its rank asks the ranks that it waits for to say when they close.

// orphanTime is how long a call may wait for a rank that has closed. The delay
// lets a program that is winding down cancel the call first.
const orphanTime = time.Second

// checkOrphanLocked fails an orphaned call, unless a deadline will end it anyway.
func (c *Call) checkOrphanLocked(now time.Time, out *outbox) {
	if now.Sub(c.ch.created)-c.began < orphanTime/8 {
		return
	}
	var reason string
	switch {
	case c.peer != AnyRank && c.ch.hasClosedLocked(c.peer, out):
		reason = fmt.Sprintf("rank %d, which this call waits for", c.group.rankOf(c.peer))
	case c.peer == AnyRank && c.fromAnyRank() && c.tooFewOpenLocked(out):
		reason = "the ranks that could answer this call"
	default:
		c.orphaned = time.Time{}
		return
	}
	if _, bounded := c.ctx.Deadline(); bounded {
		return
	}
	if c.orphaned.IsZero() {
		c.orphaned = now
	} else if now.Sub(c.orphaned) >= orphanTime {
		c.failLocked(fmt.Errorf("%w on %s", ErrClosed, reason))
	}
}

// tooFewOpenLocked reports whether too few ranks are still open to answer a receive from AnyRank.
// The caller's own rank counts toward the number needed, but only while some other is open.
//
// To keep the frames few, it asks about only as many open ranks as the call needs, plus one for each
// that it finds closed. So it usually watches one rank, and finds that n have closed in log n checks.
func (c *Call) tooFewOpenLocked(out *outbox) bool {
	g, role := c.group, c.role
	if role.Background {
		return false
	}
	count, needed := g.size, 1
	candidate := func(i int) int { return (g.rank + 1 + i) % g.size }
	if role.Awaits != nil {
		var ranks []int
		ranks, needed = role.Awaits()
		count, candidate = len(ranks), func(i int) int { return ranks[i] }
	}
	var open, closed, self int
	for i := 0; i < count && open < needed+closed; i++ {
		switch rank := candidate(i); {
		case rank == g.rank:
			self = 1
		case c.ch.hasClosedLocked(g.WorldRank(rank), out):
			closed++
		default:
			open++
		}
	}
	return needed > 0 && closed > 0 && (open == 0 || open+self < needed)
}

// hasClosedLocked reports whether a world rank is known to have closed. The first time,
// it asks that rank to say when it closes.
func (ch *Channel) hasClosedLocked(rank int, out *outbox) bool {
	p := ch.peer(rank)
	if !p.watched {
		p.watched = true
		*out = append(*out, func() { ch.send(p, &frame{header: header{kind: frameWatch}}) })
	}
	return p.closed
}

func (ch *Channel) onWatch(f *frame) {
	ch.mu.Lock()
	closed := ch.closed
	if !closed {
		ch.watchedBy = append(ch.watchedBy, f.from)
	}
	ch.mu.Unlock()
	if closed {
		ch.send(f.from, &frame{header: header{kind: frameClosed}})
	}
}

func (ch *Channel) onClosed(f *frame) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	f.from.closed = true
}
