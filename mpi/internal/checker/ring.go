package checker

import (
	"cmp"
	"fmt"
	"time"
)

// How a rank compares its collectives with those of the rank before it.

// An ending says why a rank will start no more collectives on a communicator.
type ending uint8

const (
	notEnded ending = iota
	freed
	returned
)

// A bulletin is what is new in one log, for the next rank.
type bulletin struct {
	ID        uint64
	Pages     pages
	Ended     ending
	Unchecked bool
}

// ringState is the part of a Log that faces its two neighbours.
type ringState struct {
	unsent, own pages // own waits to be compared
	ended       ending
	sentEnd     bool

	before  int      // the rank before, in the world
	theirs  bulletin // all that it has sent, less the calls that have been compared
	retired bool
}

// collect moves the new notes out of the callers' way.
func (c *Checker) collect(l *Log) {
	fresh, isFreed := l.unread()
	r := &l.ring
	if isFreed {
		r.ended = cmp.Or(r.ended, freed)
	} else if c.returned {
		r.ended = returned
	}
	if len(fresh) > 0 || r.ended == notEnded {
		l.heard = c.clock
	}
	if l.next == c.Rank {
		r.sentEnd, r.theirs.Ended = true, r.ended
		return
	}
	r.unsent.add(fresh...)
	r.own.add(fresh...)
	c.compareLog(l)
}

// sendLogs reports whether it has sent all that there is. A rank that has not taken its last message gets no other.
func (c *Checker) sendLogs() (all bool) {
	all = true
	byRank := map[int][]bulletin{}
	for _, l := range c.logs {
		if l.comm == nil {
			continue
		}
		c.collect(l)
		r := &l.ring
		if r.sentEnd || len(r.unsent) == 0 && r.ended == notEnded {
			continue
		}
		if c.outbox.untaken(l.next) > 0 {
			all = false
			continue
		}
		for _, p := range r.unsent {
			for _, n := range p.Notes {
				c.textOf(n)
			}
		}
		byRank[l.next] = append(byRank[l.next], bulletin{l.id, r.unsent, r.ended, l.unchecked.Load()})
	}
	for rank, bulletins := range byRank {
		if !c.send(rank, message{Bulletins: bulletins}) {
			continue
		}
		for _, b := range bulletins {
			r := &c.logs[b.ID].ring
			r.unsent, r.sentEnd = nil, b.Ended != notEnded
		}
	}
	return all
}

func (c *Checker) textOf(n *note) string {
	if n.Text == "" {
		n.Text = n.call.describe(c.placeOf(&n.stack))
	}
	return n.Text
}

func (c *Checker) onBulletin(from int, b bulletin) {
	l := c.logOf(b.ID)
	r := &l.ring
	r.theirs.Pages.add(b.Pages...)
	b.Pages = r.theirs.Pages
	if r.before, r.theirs = from, b; l.comm != nil {
		c.collect(l)
	}
}

func (c *Checker) compareLog(l *Log) {
	r := &l.ring
	if l.unchecked.Load() || r.theirs.Unchecked {
		r.own, r.theirs.Pages = nil, nil
		return
	}
	if d, differ := compare(&r.own, &r.theirs.Pages); differ {
		c.find(c.disagreement(l, d))
	} else if r.theirs.Ended != notEnded && len(r.own) > 0 {
		c.find(c.absence(l, r.own[0].at(0)))
	}
}

func (c *Checker) disagreement(l *Log, d difference) finding {
	title := fmt.Sprintf("disagree on their collective number %d%s", d.number, c.on(l))
	if d.earlier {
		title = fmt.Sprintf("disagree on a collective before their number %d%s. One was too far ahead to say which; that number is", d.number, c.on(l))
	}
	f := finding{Kind: disagreement, Text: sideBySide(title, c.Rank, c.textOf(d.own), l.ring.before, d.theirs.Text)}
	if d.own.Closing || d.theirs.Closing {
		f.Kind = closing
	}
	return f
}

// absence is for a call that the rank before will never join.
func (c *Checker) absence(l *Log, n *note) finding {
	kind, why := absence, "has returned from mpi.Main"
	if l.ring.theirs.Ended == freed {
		kind, why = closing, "has freed the communicator"
	} else if n.Closing {
		kind = closing
	}
	return finding{Kind: kind, Text: fmt.Sprintf("rank %d: started %s, but rank %d %s and will never join it", c.Rank, c.textOf(n), l.ring.before, why)}
}

const (
	// keptLedgers is how many freed communicators can still be audited.
	keptLedgers = 256
	// orphanTime is how long a log that has ended waits for the rank before. If C has made
	// collectives on only some ranks, they may know a communicator by different ids.
	orphanTime = 10 * time.Minute
)

// sweep forgets the logs of communicators that are gone.
func (c *Checker) sweep() {
	for _, l := range c.logs {
		r := &l.ring
		compared := r.ended == freed && r.sentEnd && r.theirs.Ended != notEnded
		orphaned := (r.ended == freed || l.comm == nil) && c.clock-l.heard > orphanTime
		if r.retired || !compared && !orphaned {
			continue
		}
		if r.retired = true; l.balance() == 0 {
			delete(c.logs, l.id)
		} else {
			c.retired = append(c.retired, l)
		}
	}
	for ; len(c.retired) > keptLedgers; c.retired = c.retired[1:] {
		c.sweptBalance += c.retired[0].balance()
		delete(c.logs, c.retired[0].id)
	}
}
