package checker

import (
	"slices"
	"time"
)

// A picture is the answers to one survey.
type picture struct {
	ranks []*rankState        // nil for a rank that has not answered
	comms map[uint64][]member // by rank in the communicator
	// The ranks answer at different moments. But all that has lasted for settled was so at
	// the survey's start, and a message that was on its way then has had time to arrive.
	settled time.Duration

	arriving, receiving map[port][]transfer // pending sends and receives, by where they end; Peer is the source
	grounded            map[int]bool        // see isGrounded
	conditions          map[conditionKey]*condition
}

// A member is a rank of a communicator. Its commState is nil if it has not answered, or has forgotten the communicator.
type member struct {
	*commState
	world int
}

// A port is a rank of a communicator.
type port struct {
	comm uint64
	rank int
}

func newPicture(size int, states []rankState, took time.Duration) *picture {
	p := &picture{
		ranks: make([]*rankState, size), comms: map[uint64][]member{}, settled: took + 2*time.Second,
		arriving: map[port][]transfer{}, receiving: map[port][]transfer{}, grounded: map[int]bool{}, conditions: map[conditionKey]*condition{},
	}
	for i := range states {
		s := &states[i]
		p.ranks[s.Rank] = s
		for j := range s.Comms {
			comm := &s.Comms[j]
			if p.comms[comm.ID] == nil {
				p.comms[comm.ID] = make([]member, comm.Size)
			}
			if members := p.comms[comm.ID]; len(members) == comm.Size { // after a disagreement, two communicators may share an id
				members[comm.Rank] = member{comm, s.Rank}
			}
		}
		for _, t := range s.Pending {
			switch own := (port{t.Comm, s.rankIn(t.Comm)}); t.Need {
			case Message:
				p.receiving[own] = append(p.receiving[own], t)
			case Receiver:
				to := port{t.Comm, t.Peer}
				p.arriving[to] = append(p.arriving[to], transfer{Peer: own.rank, Tag: t.Tag})
			}
		}
	}
	return p
}

func (s *rankState) rankIn(comm uint64) int {
	if i := slices.IndexFunc(s.Comms, func(c commState) bool { return c.ID == comm }); i >= 0 {
		return s.Comms[i].Rank
	}
	return Any
}

// takes reports whether a receive matches a message.
func (t transfer) takes(source, tag int) bool {
	return (t.Peer == Any || t.Peer == source) && (t.Tag == Any || t.Tag == tag)
}

// A condition is the ranks on whose account a wait goes on. Waits share one, which keeps rank 0's work linear.
type condition struct {
	ranks []int // of the world
	all   bool  // each of them must act, and not just one
	gone  int   // how many have returned
	text  string
}

type conditionKey struct {
	transfer transfer
	number   uint32
}

// conditionOf returns nil for a wait that may end with no more help: one that has a deadline, or
// whose other side has begun, or that involves a rank of which nothing is known.
func (p *picture) conditionOf(s *rankState, w *wait) *condition {
	t, own := w.Transfer, s.rankIn(w.Transfer.Comm)
	if w.Timed || t.Need == Reply && !p.isGrounded(s.Rank) ||
		t.Need == Message && slices.ContainsFunc(p.arriving[port{t.Comm, own}], func(m transfer) bool { return t.takes(m.Peer, m.Tag) }) ||
		t.Need == Receiver && slices.ContainsFunc(p.receiving[port{t.Comm, t.Peer}], func(r transfer) bool { return r.takes(own, t.Tag) }) {
		return nil
	}
	t.Tag = 0
	key := conditionKey{t, w.Number}
	c, known := p.conditions[key]
	if !known {
		c = p.newCondition(t, w.Number)
		p.conditions[key] = c
	}
	return c
}

// isGrounded reports whether a rank's waits outside MPI all lead to ranks that have none. Otherwise they may be two
// sides of one slow transfer. A rank that is closing has its own way of ending such waits for it.
func (p *picture) isGrounded(rank int) bool {
	if grounded, known := p.grounded[rank]; known || p.ranks[rank] == nil {
		return grounded
	}
	p.grounded[rank] = false // in case the waits lead back here
	p.grounded[rank] = !slices.ContainsFunc(p.ranks[rank].Pending, func(t transfer) bool {
		members := p.comms[t.Comm]
		if t.Need != Reply {
			return false
		}
		if t.Peer >= len(members) || members[t.Peer].commState == nil {
			return true
		}
		peer := members[t.Peer].world
		return !p.isGrounded(peer) || slices.Contains(p.ranks[peer].Pending, transfer{Comm: t.Comm, Need: AllClosed})
	})
	return p.grounded[rank]
}

func (p *picture) newCondition(t transfer, number uint32) *condition {
	members := p.comms[t.Comm]
	if t.Need <= Reply && t.Peer != Any && t.Peer < len(members) {
		members = members[t.Peer:][:1]
	}
	c := &condition{all: t.Need == Everyone || t.Need == AllClosed}
	for _, m := range members {
		if m.commState == nil || p.ranks[m.world].Overflowed {
			return nil
		}
		joined := false
		switch t.Need {
		case Everyone, Someone:
			joined = int32(m.Started-number) >= 0
		case AllClosed:
			joined = slices.Contains(p.ranks[m.world].Pending, t)
		}
		if !joined {
			if c.ranks = append(c.ranks, m.world); p.isGone(m.world) {
				c.gone++
			}
		}
	}
	if c.ranks == nil {
		return nil
	}
	slices.Sort(c.ranks)
	return c
}

// isGone reports whether a rank has returned, and has left no goroutine at work.
func (p *picture) isGone(rank int) bool {
	return p.isCalm(rank) && p.ranks[rank].Returned && len(p.ranks[rank].Waits) == 0
}

func (p *picture) isCalm(rank int) bool {
	s := p.ranks[rank]
	return s != nil && s.Calm >= p.settled && !s.Overflowed
}

// forsaken returns the ranks whose function waits only for ranks that are gone.
func (p *picture) forsaken() (ranks []int) {
	for rank, s := range p.ranks {
		if s == nil || s.Returned || s.Overflowed {
			continue
		}
		// If the function waits for its own goroutines, any of their waits may free it.
		waits := slices.DeleteFunc(slices.Clone(s.Waits), func(w waitState) bool { return !w.Wait.Main })
		if len(waits) == 0 && p.isCalm(rank) && !s.Unsure {
			waits = s.Waits
		}
		if len(waits) > 0 && !slices.ContainsFunc(waits, func(w waitState) bool { return p.mayEnd(s, w) }) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

func (p *picture) mayEnd(s *rankState, w waitState) bool {
	c := p.conditionOf(s, &w.Wait)
	if c == nil || c.gone == 0 || w.Wait.Cancellable || w.Age < p.settled {
		return true
	}
	left := len(c.ranks) - c.gone
	if t := w.Wait.Transfer; t.Need == Message && t.Peer == Any {
		left-- // this rank itself
	}
	return left > 0 && !c.all
}

// stuck returns the ranks that can never go on, unless a sleeping goroutine or a timer frees one. Those that have returned are among them.
//
// It begins with the ranks that can go on now. Each may then do what another waits for, so that one can go on too, and so on.
func (p *picture) stuck() (ranks []int) {
	type progress struct {
		lacking int   // ranks that must yet be found able to go on
		waiting []int // ranks that can go on once none is lacking
	}
	var able []int
	byCondition, awaiting := map[*condition]*progress{}, make([][]*progress, len(p.ranks))
	for rank, s := range p.ranks {
		if !p.isCalm(rank) || s.Unsure && s.onlyServes() {
			able = append(able, rank)
			continue
		}
		for _, w := range s.Waits {
			c := p.conditionOf(s, &w.Wait)
			if c == nil {
				able = append(able, rank)
				continue
			}
			if byCondition[c] == nil {
				if byCondition[c] = (&progress{lacking: 1}); c.all {
					byCondition[c].lacking = len(c.ranks)
				}
				for _, other := range c.ranks {
					awaiting[other] = append(awaiting[other], byCondition[c])
				}
			}
			byCondition[c].waiting = append(byCondition[c].waiting, rank)
		}
	}
	isAble := make([]bool, len(p.ranks))
	for ; len(able) > 0; able = able[1:] {
		if rank := able[0]; !isAble[rank] {
			isAble[rank] = true
			for _, c := range awaiting[rank] {
				if c.lacking--; c.lacking == 0 {
					able = append(able, c.waiting...)
				}
			}
		}
	}
	for rank := range p.ranks {
		if !isAble[rank] {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// onlyServes reports whether every wait is for a message from any rank, as a server's is.
func (s *rankState) onlyServes() bool {
	return !slices.ContainsFunc(s.Waits, func(w waitState) bool { return w.Wait.Transfer.Peer != Any })
}

// some reports whether the state of one of some ranks has a property.
func (p *picture) some(ranks []int, has func(*rankState) bool) bool {
	return slices.ContainsFunc(ranks, func(rank int) bool { return has(p.ranks[rank]) })
}
