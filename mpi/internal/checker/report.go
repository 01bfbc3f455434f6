package checker

import (
	"fmt"
	"strings"

	"github.com/millrace-hpc/millrace/mpi/internal/stacks"
)

// These keep a report short enough to read.
const mostShownStates, mostShownWaits, mostShownRanges = 32, 4, 8

func (p *picture) everyRank() []int {
	ranks := make([]int, len(p.ranks))
	for i := range ranks {
		ranks[i] = i
	}
	return ranks
}

// list returns lines that say what some ranks are doing, each after a line end. Ranks in the same state
// share a line. So do three or more that differ only as their own numbers do, as round a ring.
func (p *picture) list(ranks []int) string {
	type wordings struct{ plain, relative string }
	both, counts := make([]wordings, len(ranks)), map[string]int{}
	for i, rank := range ranks {
		both[i] = wordings{p.describe(rank, false), p.describe(rank, true)}
		if counts[both[i].plain]++; both[i].relative != both[i].plain {
			counts[both[i].relative]++
		}
	}
	var states []string
	inState := map[string][]int{}
	for i, rank := range ranks {
		state := both[i].plain
		if counts[both[i].relative] > max(counts[state], 2) {
			state = both[i].relative
		}
		if inState[state] == nil {
			states = append(states, state)
		}
		inState[state] = append(inState[state], rank)
	}
	var text strings.Builder
	for _, state := range states[:min(len(states), mostShownStates)] {
		fmt.Fprintf(&text, "\n  %s: %s", nameRanks(inState[state]), state)
	}
	if len(states) > mostShownStates {
		fmt.Fprintf(&text, "\n  and ranks in %d other states", len(states)-mostShownStates)
	}
	return text.String()
}

// describe says what a rank is doing. With relative, it names peers by their distance.
func (p *picture) describe(rank int, relative bool) string {
	s := p.ranks[rank]
	if s == nil {
		return "no answer; it is stopped or very slow, or so is a rank that passes on its messages"
	}
	var lines []string
	if s.Returned {
		lines = append(lines, "has returned from mpi.Main")
	} else if s.Doing != "" {
		lines = append(lines, s.Doing)
	}
	peer := func(comm uint64, peer int) string { return p.namePeer(rank, comm, peer, relative) }
	for _, w := range s.Waits[:min(len(s.Waits), mostShownWaits)] {
		lines = append(lines, p.describeWait(s, &w.Wait, peer))
	}
	if len(s.Waits) > mostShownWaits || s.Overflowed {
		lines = append(lines, "and more")
	}
	for _, u := range s.Unreceived {
		e := u.Envelope
		lines = append(lines, fmt.Sprintf("nothing has received the %d bytes that came from %s with tag %d%s", e.Bytes, peer(u.Comm, e.Source), e.Tag, u.On))
	}
	return strings.Join(lines, "\n      ")
}

func (p *picture) describeWait(s *rankState, w *wait, peer func(comm uint64, rank int) string) string {
	t, what := w.Transfer, ""
	tag := fmt.Sprint("tag ", t.Tag)
	if t.Tag == Any {
		tag = "any tag"
	}
	switch c := p.conditionOf(s, w); {
	case t.Comm == 0:
		what = "waits on a communicator from C"
	case t.Need == Message:
		what = fmt.Sprintf("waits for a message from %s with %s", peer(t.Comm, t.Peer), tag)
	case t.Need == Receiver:
		what = fmt.Sprintf("waits for %s to receive a message with %s", peer(t.Comm, t.Peer), tag)
	case t.Need == Reply:
		what = "waits for " + peer(t.Comm, t.Peer)
	case c == nil:
		what = "is under way"
	default:
		if c.text == "" {
			c.text = nameRanks(c.ranks)
		}
		what = "waits for " + c.text + " to join"
	}
	if w.Started != "" {
		what += " (mpi." + w.Started + ")"
	}
	if what += w.On; w.Timed {
		what += ", with a deadline"
	}
	return w.Place.String() + " " + what
}

// namePeer names a rank of a communicator by its number in the world.
func (p *picture) namePeer(self int, comm uint64, peer int, relative bool) string {
	members := p.comms[comm]
	switch {
	case peer == Any:
		return "any rank"
	case comm == worldID:
	case peer >= len(members) || members[peer].commState == nil:
		return fmt.Sprint("the communicator's rank ", peer)
	default:
		peer = members[peer].world
	}
	size := len(p.ranks)
	switch ahead := (peer - self + size) % size; {
	case !relative:
		return fmt.Sprint("rank ", peer)
	case ahead == 0:
		return "itself"
	case ahead <= size/2:
		return fmt.Sprintf("the rank %d after it", ahead)
	default:
		return fmt.Sprintf("the rank %d before it", size-ahead)
	}
}

// nameRanks returns a text such as "ranks 0-3, 7". The ranks are in ascending order.
func nameRanks(ranks []int) string {
	if len(ranks) == 1 {
		return fmt.Sprint("rank ", ranks[0])
	}
	var ranges []string
	for len(ranks) > 0 && len(ranges) < mostShownRanges {
		n := 1
		for n < len(ranks) && ranks[n] == ranks[0]+n {
			n++
		}
		text := fmt.Sprint(ranks[0])
		if n > 1 {
			text += fmt.Sprint("-", ranks[n-1])
		}
		ranges, ranks = append(ranges, text), ranks[n:]
	}
	text := "ranks " + strings.Join(ranges, ", ")
	if len(ranks) > 0 {
		text += fmt.Sprintf(" and %d more", len(ranks))
	}
	return text
}

// doing describes a goroutine that is in no wait that the checker knows.
func doing(g stacks.Goroutine) string {
	if g.Call != "" {
		return "is in " + g.String()
	}
	return [...]string{
		stacks.Running: "is running", stacks.Asleep: "sleeps or waits for input",
		stacks.OnChannel: "waits for a channel", stacks.Joining: "waits for another goroutine",
	}[g.State] + " at " + g.Line
}
