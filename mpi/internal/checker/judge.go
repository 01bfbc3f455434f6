package checker

import (
	"fmt"
	"slices"
	"time"
)

// DeadlockVariable sets [Config.DeadlockTime].
const DeadlockVariable = "MILLRACE_DEADLOCK_TIME"

// A judge is what rank 0 remembers from one survey to the next.
type judge struct {
	failed bool

	// held is a finding that waits for a better one, since the calls that close things are giving way.
	held      *finding
	heldUntil time.Duration

	// A circle is reported once. One of its ranks and the time tell whether a later one is the same.
	warnedRank int
	warnedAt   time.Duration
	warnings   []uint64 // hashes of their texts, for a circle that a timer breaks again and again

	concluding  bool
	lastBalance uint64
}

const (
	leastGrace   = 3 * time.Second
	mostWarnings = 64
)

// conclude acts on the picture from a survey, on rank 0.
func (c *Checker) conclude(q question, p *picture) {
	if q.Picture {
		c.Job.Print("where the ranks are:" + p.list(p.everyRank()))
	}
	found := c.judge.held
	for _, s := range p.ranks {
		if s != nil && s.Finding != nil && (found == nil || s.Finding.Kind < found.Kind) {
			found = s.Finding
		}
	}
	switch call, unbalanced := p.imbalance(); {
	case found != nil && found.Kind == disagreement, c.judge.failed:
	case q.Audit != audit{}:
		found = new(p.explain(q.Audit))
	case unbalanced && (found == nil || c.decided.Load()):
		c.begin(question{Last: q.Last, Audit: call})
		return
	case found != nil, c.decided.Load():
	case !q.Last:
		found = c.judgeWaits(p)
	case c.judge.lastBalance != 0 && !p.some(p.everyRank(), func(s *rankState) bool { return s.SomeUnchecked }):
		found = &finding{Kind: disagreement, Text: unevenCounts + ", on a communicator that has been freed"}
	}

	switch {
	case found == nil:
	case found.Kind != closing || q.Last:
		c.fail(*found)
	case c.judge.held == nil:
		c.judge.held, c.judge.heldUntil = found, c.clock+max(leastGrace, c.CleanupTime)
		c.spreadGiveWay()
	}
}

func (s *rankState) isClosing() bool {
	return slices.ContainsFunc(s.Waits, func(w waitState) bool { return w.Wait.Closing })
}

// judgeWaits returns a finding if some waits must end the job, and warns of a circle that may yet be broken.
func (c *Checker) judgeWaits(p *picture) *finding {
	stuck, forsaken := p.stuck(), p.forsaken()
	waiting := slices.DeleteFunc(slices.Clone(stuck), func(rank int) bool { return p.ranks[rank].Returned })
	unsure := p.some(waiting, func(s *rankState) bool { return s.Unsure })
	switch {
	case !unsure && p.some(waiting, (*rankState).isClosing):
		return &finding{Kind: closing, Text: "a Close or a Free waits for ranks that will never join it:" + p.list(stuck)}
	case forsaken != nil:
		shown := slices.Compact(slices.Sorted(slices.Values(slices.Concat(forsaken, stuck))))
		return &finding{Kind: absence, Text: "a wait can never end, since it is for a rank that has returned:" + p.list(shown)}
	case len(waiting) == 0:
		return nil
	}

	j := &c.judge
	report := "these ranks wait for each other, and none can go on:" + p.list(stuck)
	warned := j.warnings != nil && slices.Contains(waiting, j.warnedRank) && p.ranks[j.warnedRank].Calm >= c.clock-j.warnedAt
	ends := c.DeadlockTime != ForEver && !unsure
	if ends && len(stuck) == c.Size && !p.some(stuck, func(s *rankState) bool { return s.Calm < c.DeadlockTime }) {
		if warned {
			report = "the ranks are still waiting for each other, as shown above."
		}
		return &finding{Kind: absence, Text: fmt.Sprintf("%s\nNo rank has done anything else for %v, which %s sets.", report, c.DeadlockTime, DeadlockVariable)}
	}
	if warned || len(j.warnings) == mostWarnings || slices.Contains(j.warnings, hashText(report)) {
		return nil
	}
	j.warnedRank, j.warnedAt, j.warnings = waiting[0], c.clock, append(j.warnings, hashText(report))
	outlook := "A goroutine or a timer may yet free them, so the job goes on."
	if ends {
		outlook = fmt.Sprintf("A goroutine or a timer may yet free them. The job ends once no rank has done anything else for %v, which %s sets.", c.DeadlockTime, DeadlockVariable)
	}
	c.Job.Print("warning: " + report + "\n" + outlook)
	return nil
}
