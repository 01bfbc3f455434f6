package keyed

import (
	"slices"
	"time"
)

// Pending lists the calls in progress, in every group, oldest first.
func (ch *Channel) Pending() []CallInfo {
	ch.mu.Lock()
	calls := make([]CallInfo, len(ch.calls))
	for i, c := range ch.calls {
		calls[i] = c.describe()
		calls[i].Since = ch.created.Add(c.began)
	}
	ch.mu.Unlock()
	slices.SortFunc(calls, func(a, b CallInfo) int { return a.Since.Compare(b.Since) })
	return calls
}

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
	var out outbox
	defer func() { out.send() }()
	ch.mu.Lock()
	defer ch.mu.Unlock()
	now := time.Now()
	for _, c := range ch.calls {
		c.checkOrphanLocked(now, &out)
		c.checkStallLocked(now)
	}
}

// checkStallLocked reports a call that has waited for Config.StallTime.
func (c *Call) checkStallLocked(now time.Time) {
	ch, limit := c.ch, c.ch.config.StallTime
	waited := now.Sub(ch.created) - c.began
	if limit <= 0 || waited < limit || c.stalled || c.idle() || c.err != nil {
		return
	}
	c.stalled = true
	g, call, began := c.group, c.describe(), c.began // c may have ended by the time of the report
	diagnose := func() *Diagnosis { return g.takeCensus(call.Key, call.Signature, began, false) }
	if c.fromAnyRank() {
		diagnose = c.role.diagnosis
	}
	ch.watchers.Go(func() { ch.guard(func() { ch.config.OnStall(call, waited, diagnose()) }) })
}
