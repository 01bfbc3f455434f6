package keyed

import (
	"fmt"
	"slices"
	"time"
)

// orphanTime is how long a call may wait for a rank that has closed. The delay
// lets a program that is winding down cancel the call first.
const orphanTime = time.Second

// Pending lists the calls in progress, in every group, oldest first.
func (ch *Channel) Pending() []CallInfo {
	ch.mu.Lock()
	calls := make([]CallInfo, len(ch.calls))
	for i, c := range ch.calls {
		calls[i] = c.describe()
		calls[i].Since = ch.epoch.Add(c.began)
	}
	ch.mu.Unlock()
	slices.SortFunc(calls, func(a, b CallInfo) int { return a.Since.Compare(b.Since) })
	return calls
}

// listening reports whether the call is a receive from AnyRank. That is how a
// server waits for work, so it may rightly wait for ever.
func (c *Call) listening() bool { return c.signature.Kind == KindRecv && c.signature.Root == AnyRank }

// watch looks now and then for calls that have waited too long, so that no call
// needs a timer of its own.
func (ch *Channel) watch() {
	period := orphanTime / 4
	if stall := ch.config.StallTime; stall > 0 {
		period = max(min(period, stall/4), time.Millisecond)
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

func (ch *Channel) checkCalls() {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	now := time.Now()
	for _, c := range ch.calls {
		c.checkOrphanLocked(now)
		c.checkStallLocked(now)
	}
}

// checkOrphanLocked fails a call that waits for a rank that has closed, unless a
// deadline will end it anyway.
func (c *Call) checkOrphanLocked(now time.Time) {
	if c.peer == AnyRank || !c.ch.closed[c.peer] {
		return
	}
	if _, bounded := c.ctx.Deadline(); bounded {
		return
	}
	if c.orphaned.IsZero() {
		c.orphaned = now
	} else if now.Sub(c.orphaned) >= orphanTime {
		c.failLocked(fmt.Errorf("%w on rank %d, which this call waits for", ErrClosed, c.group.rankOf(c.peer)))
	}
}

// checkStallLocked reports a call that has waited for Config.StallTime.
func (c *Call) checkStallLocked(now time.Time) {
	ch, limit := c.ch, c.ch.config.StallTime
	waited := now.Sub(ch.epoch) - c.began
	if limit <= 0 || waited < limit || c.stalled || c.listening() || c.err != nil {
		return
	}
	c.stalled = true
	g, call := c.group, c.describe() // c may have ended by the time of the report
	report := func() { ch.config.OnStall(call, waited, g.diagnose(call.Key, call.Signature)) }
	ch.watchers.Go(func() { ch.guard(report) })
}
