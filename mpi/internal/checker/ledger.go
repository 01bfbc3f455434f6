package checker

import (
	"fmt"
	"iter"
	"maps"
	"math/bits"
	"slices"
)

// How the counts of "v" collectives are checked.
//
// Each rank adds a hash of every share that it sends to its balance, and subtracts one of every
// share that it expects. After any call, the balances of all ranks add up to zero
// if they have agreed so far. Rank 0 adds them up in a survey. If something is left, it
// audits that call: it asks for every rank's counts, and finds two that differ.

// A Flow is what one rank sends and expects in a collective.
type Flow struct {
	Rank, Size int // in the communicator
	Out, In    Shares
}

// Shares are numbers of elements, for some ranks of a communicator.
type Shares struct {
	Ranks  []int   // nil for all; a negative one is skipped
	Counts []int64 // by place in Ranks; nil if each has Each
	Each   int
}

// Among returns the shares for only some ranks.
func (s Shares) Among(ranks []int) Shares {
	if s.Ranks = ranks; len(ranks) == 0 {
		return Shares{}
	}
	return s
}

// all yields each rank whose share is not empty, and its count.
func (s *Shares) all(size int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		if s.Ranks != nil || s.Counts == nil && s.Each == 0 {
			size = len(s.Ranks)
		}
		for i := range size {
			rank, count := i, s.Each
			if s.Ranks != nil {
				rank = s.Ranks[i]
			}
			if s.Counts != nil {
				count = int(s.Counts[i])
			}
			if rank >= 0 && count > 0 && !yield(rank, count) {
				return
			}
		}
	}
}

// An edge is the bytes that go from one rank to another.
type edge struct{ From, To, Bytes int }

// edges yields those of a flow, with 1 if the rank sends it and -1 if it receives it.
func (e *entry) edges(yield func(edge, int) bool) {
	f, unit := &e.flow, int(e.note.call.Element.Size())
	for to, count := range f.Out.all(f.Size) {
		if !yield(edge{f.Rank, to, count * unit}, 1) {
			return
		}
	}
	for from, count := range f.In.all(f.Size) {
		if !yield(edge{from, f.Rank, count * unit}, -1) {
			return
		}
	}
}

// An entry is one call in a ledger.
type entry struct {
	number  uint64 // among all of the communicator's collectives
	balance uint64 // after it
	note    *note
	flow    Flow
}

// A ledger keeps the latest calls, and a few earlier ones. The choice is the same on every
// rank. So however far apart two ranks are when they answer a survey, they have a call in common.
type ledger struct {
	calls, surveyed, balance uint64

	latest  []entry // call i is at (i-1) mod keptEntries
	earlier []entry // at k is the last call whose index is an odd multiple of 2^k × keptEntries
	first   []entry // the first call that each place in earlier has held
}

const keptEntries = 16

func (g *ledger) add(number uint64, n *note, flow *Flow) {
	if len(g.latest) < keptEntries {
		g.latest = append(g.latest, entry{})
	}
	e := &g.latest[g.calls%keptEntries]
	e.number, e.note, e.flow = number, n, *flow
	for edge, sign := range e.edges {
		g.balance += uint64(sign) * mix(mix(mix(number<<32, uint64(edge.From)), uint64(edge.To)), uint64(edge.Bytes))
	}
	e.balance = g.balance
	if g.calls++; g.calls%keptEntries == 0 {
		k := bits.TrailingZeros64(g.calls / keptEntries)
		if k == len(g.earlier) {
			g.earlier, g.first = append(g.earlier, *e), append(g.first, *e)
		}
		g.earlier[k] = *e
	}
}

// Account enters the flow of the collective that has just begun.
func (l *Log) Account(flow Flow) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.checker.decided.Load() {
		l.ledger.add(l.Started(), l.latest, &flow)
	}
}

func (l *Log) balance() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ledger.balance
}

// An audit names a call whose ranks' balances don't add up.
type audit struct{ Comm, Number uint64 }

// An account is one rank's part in the call that is audited.
type account struct {
	Call, On string
	Unit     int
	Edges    map[edge]int // how many more times it sends each than it receives it
}

// mostAudited is the most ranks whose counts rank 0 takes in, since an all-to-all has their square.
const mostAudited = 1024

// accounts returns the balance after each call that is kept, and this rank's part in the call of some number, if that is one.
func (c *Checker) accounts(l *Log, audited uint64) (balances map[uint64]uint64, part *account) {
	l.mu.Lock()
	entries := slices.Concat(l.ledger.first, l.ledger.earlier, l.ledger.latest)
	l.ledger.surveyed = l.ledger.calls
	l.mu.Unlock()
	balances = make(map[uint64]uint64, len(entries))
	for _, e := range entries {
		if balances[e.number] = e.balance; e.number != audited {
			continue
		}
		part = &account{c.textOf(e.note), c.on(l), int(e.note.call.Element.Size()), map[edge]int{}}
		if e.flow.Size <= mostAudited {
			for edge, sign := range e.edges {
				part.Edges[edge] += sign
			}
		}
	}
	return balances, part
}

// imbalance returns the earliest call of some communicator after which the balances don't add up.
func (p *picture) imbalance() (audit, bool) {
	for id, members := range p.comms {
		if slices.ContainsFunc(members, func(m member) bool { return m.commState == nil || m.Unchecked }) {
			continue
		}
		for _, number := range slices.Sorted(maps.Keys(members[0].Balances)) {
			sum, everywhere := uint64(0), true
			for _, m := range members {
				balance, kept := m.Balances[number]
				sum, everywhere = sum+balance, everywhere && kept
			}
			if everywhere && sum != 0 {
				return audit{id, number}, true
			}
		}
	}
	return audit{}, false
}

const unevenCounts = "the ranks disagree on the counts of a collective whose shares may differ, such as Gatherv"

// explain finds two ranks that differ in an audited call.
func (p *picture) explain(a audit) finding {
	members, text := p.comms[a.Comm], unevenCounts
	left := map[edge]int{}
	for _, m := range members {
		if m.isAudited() {
			text = fmt.Sprintf("%s%s. It is rank %d's %s, or one before that", unevenCounts, m.Account.On, m.world, m.Account.Call)
			for edge, times := range m.Account.Edges {
				left[edge] += times
			}
		}
	}
	maps.DeleteFunc(left, func(e edge, times int) bool {
		return times == 0 || !members[e.From].isAudited() || !members[e.To].isAudited()
	})
	if len(left) == 0 {
		return finding{Kind: disagreement, Text: text}
	}
	first := slices.MinFunc(slices.Collect(maps.Keys(left)), func(a, b edge) int { return (a.From-b.From)*len(members) + a.To - b.To })
	sent, expected := 0, 0
	for e, times := range left {
		if e.From == first.From && e.To == first.To && times > 0 {
			sent = e.Bytes
		} else if e.From == first.From && e.To == first.To {
			expected = e.Bytes
		}
	}
	from, to := members[first.From], members[first.To]
	return finding{Kind: disagreement, Text: sideBySide(
		fmt.Sprintf("disagree on the counts of their collective number %d%s", a.Number, from.Account.On),
		from.world, fmt.Sprintf("%s sends %d elements to rank %d", from.Account.Call, sent/from.Account.Unit, to.world),
		to.world, fmt.Sprintf("%s expects %d elements from rank %d", to.Account.Call, expected/to.Account.Unit, from.world))}
}

func (m member) isAudited() bool { return m.commState != nil && m.Account != nil }
