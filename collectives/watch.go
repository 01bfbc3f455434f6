package collectives

import (
	"fmt"
	"slices"
	"time"
)

// orphanTime is how long a call may wait for a rank that has closed. The grace
// lets a program that is winding down cancel the call first.
const orphanTime = time.Second

// Pending lists this rank's calls in progress, in every group, oldest first.
func (g *Group) Pending() []Call {
	if !g.valid() {
		return nil
	}
	ch := g.ch
	ch.mu.Lock()
	calls := make([]Call, len(ch.calls))
	for i, c := range ch.calls {
		calls[i] = c.describe(c.key, c.key.group.rank)
		calls[i].Since = ch.epoch.Add(c.began)
	}
	ch.mu.Unlock()
	slices.SortFunc(calls, func(a, b Call) int { return a.Since.Compare(b.Since) })
	return calls
}

// passive reports whether the call may rightly wait for ever.
func (c *call) passive() bool { return c.call == kindRecv && c.root == AnyRank }

// watch looks after calls that wait too long, so that they need no timers.
func (ch *channel) watch() {
	period := orphanTime / 4
	if ch.stall > 0 {
		period = max(min(period, ch.stall/4), time.Millisecond)
	}
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ch.stopWatch:
			return
		case <-ticker.C:
			ch.checkCalls()
		}
	}
}

func (ch *channel) checkCalls() {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	now := time.Now()
	for _, c := range ch.calls {
		c.checkOrphanLocked(now)
		c.checkStallLocked(now)
	}
}

// checkOrphanLocked fails a call that could never end otherwise.
func (c *call) checkOrphanLocked(now time.Time) {
	if c.peer == AnyRank || !c.ch.left[c.peer] {
		return
	}
	if _, bounded := c.ctx.Deadline(); bounded {
		return
	}
	if c.orphaned.IsZero() {
		c.orphaned = now
	} else if now.Sub(c.orphaned) >= orphanTime {
		c.failLocked(fmt.Errorf("%w on rank %d, which this call waits for", ErrClosed, c.key.group.rankOf(c.peer)))
	}
}

func (c *call) checkStallLocked(now time.Time) {
	ch, key, s := c.ch, c.key, c.signature
	waited := now.Sub(ch.epoch) - c.began
	if ch.stall <= 0 || waited < ch.stall || c.warned || c.passive() || c.err != nil {
		return
	}
	c.warned = true
	ch.watchers.Go(func() {
		ch.guard(func() {
			ch.logger.Warn(fmt.Sprintf("rank %d has waited %v in %v: %s",
				key.group.rank, waited.Round(time.Millisecond), s.describe(key, key.group.rank), ch.inquire(key, s).explain()))
		})
	})
}
