package keyed

import (
	"context"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"time"
)

// A census finds out why a call is still waiting: which of the ranks that it needs have arrived
// at its key, and what the others are waiting in. Its members are the whole group for a collective,
// and the two ranks of a send or a receive. All members of a collective often ask at once, so one
// census serves them all, for O(log n) frames each.
//
// A flood opens it. Then the members pool what they know by dissemination: in round k each sends
// its tally to the member 2ᵏ places on, once it has heard from the one behind in round k-1. A round
// has a time limit, and all the rounds are run twice. So what a stopped rank should have passed on
// gets there by another way (Han and Finkel, "An Optimal Scheme for Disseminating Information", 1988).
//
// Members take part as frames are delivered, and needn't be in any call. A member
// that nobody hears from is silent: it is stopped, dead or cut off.
type census struct {
	roster
	id         censusID
	number     uint64        // a later census with the same id has a higher number, and replaces this one
	opened     time.Duration // since ch.created
	known      tally
	heardIn    uint64 // bit k is set once this rank has got the tally of round k
	roundsSent int    // how many rounds it has sent its own tally in
	over       bool
	timer      *time.Timer
	askers     []*Call // those that wait for it to be over
}

// A censusID names a census at one of its members. Many pairs of ranks may send and
// receive on one key, so the address alone is enough only for a collective.
type censusID struct {
	address
	peer int // the other world rank of a send or a receive; AnyRank for a collective
}

func censusOf(at address, peer int) censusID {
	if at.collective {
		peer = AnyRank
	}
	return censusID{at, peer}
}

// A tally is what a rank knows in a census. Its sets have a bit for each member.
type tally struct {
	Members           []int `json:",omitempty"` // the roster's world ranks, in the opening flood
	Final             bool  // the census is for a deadline, and not for a stall
	Answered, Arrived []uint
	Waiting           map[int][]CallInfo // the calls of up to maxExplained members that have not arrived
}

const maxExplained = 16

// The size of a census frame is its round, or one of these.
const (
	roundOpening = -1
	roundLast    = -2 // the tally is complete
)

func has(set []uint, rank int) bool { return set[rank/bits.UintSize]>>(rank%bits.UintSize)&1 != 0 }

func add(set []uint, rank int) { set[rank/bits.UintSize] |= 1 << (rank % bits.UintSize) }

func (t *tally) merge(other *tally) {
	for i := range t.Answered {
		t.Answered[i] |= other.Answered[i]
		t.Arrived[i] |= other.Arrived[i]
	}
	maps.Copy(t.Waiting, other.Waiting)
	if len(t.Waiting) > maxExplained {
		for _, rank := range slices.Sorted(maps.Keys(t.Waiting))[maxExplained:] {
			delete(t.Waiting, rank)
		}
	}
}

func (s *census) complete() bool {
	answered := 0
	for _, word := range s.known.Answered {
		answered += bits.OnesCount(word)
	}
	return answered == s.size
}

// takeCensus explains why a call that began at some time is still waiting. It joins a census that
// another member has opened, if that is recent enough. final says that the call has met its deadline.
func (g *Group) takeCensus(key string, signature Signature, began time.Duration, final bool) *Diagnosis {
	ch := g.ch
	ctx, cancel := context.WithTimeout(context.Background(), ch.config.CensusTime)
	defer cancel()
	c := g.newCall(ctx, key, signature) // only to wait with, and never registered
	defer c.release()
	id, members := censusOf(c.address(), AnyRank), g.roster
	if !c.collective() {
		id.peer = g.WorldRank(int(signature.Root))
		members = ch.rosterOf(slices.Compact([]int{min(ch.rank, id.peer), max(ch.rank, id.peer)}))
	}
	ch.mu.Lock()
	var out outbox
	s := ch.censuses[id]
	if s == nil || s.opened < max(began, time.Since(ch.created)-ch.config.CensusTime) || final && !s.known.Final {
		s = ch.openCensusLocked(id, members, ch.lastCensus+1, final, &out)
		ch.advanceLocked(s, &out)
	}
	s.askers = append(s.askers, c)
	ch.mu.Unlock()
	out.send()

	ch.mu.Lock()
	defer ch.mu.Unlock()
	_ = c.awaitLocked(AnyRank, func() bool { return s.over }) // after a timeout, those not heard from count as silent
	s.askers = slices.DeleteFunc(s.askers, func(asker *Call) bool { return asker == c })
	d := &Diagnosis{Waiting: map[int][]CallInfo{}}
	for i := range members.size {
		world := members.WorldRank(i)
		if has(s.known.Arrived, i) || world == ch.rank && world != id.peer { // a rank may wait for itself
			continue
		}
		rank := g.rankOf(world)
		d.Missing = append(d.Missing, rank)
		if !has(s.known.Answered, i) {
			d.Silent = append(d.Silent, rank)
		}
		if calls := s.known.Waiting[i]; len(calls) > 0 {
			d.Waiting[rank] = calls
		}
	}
	return d
}

// An outbox holds sends that were decided on under ch.mu, to be made once that is unlocked.
type outbox []func()

func (out outbox) send() {
	for _, send := range out {
		send()
	}
}

// openCensusLocked starts a census with this rank's own answer. If one is under way
// with that id, its rounds start again, and it keeps its askers and its tally.
func (ch *Channel) openCensusLocked(id censusID, r roster, number uint64, final bool, out *outbox) *census {
	s := ch.censuses[id]
	if s != nil {
		s.timer.Stop()
	}
	if s == nil || s.over {
		id.key = strings.Clone(id.key)
		words := (r.size + bits.UintSize - 1) / bits.UintSize
		s = &census{roster: r, id: id}
		s.known = tally{Answered: make([]uint, words), Arrived: make([]uint, words), Waiting: map[int][]CallInfo{}}
		ch.censuses[id] = s
	}
	s.number, s.opened, s.heardIn, s.roundsSent, s.known.Final = number, time.Since(ch.created), 0, 0, final || s.known.Final
	ch.lastCensus = max(ch.lastCensus, number)
	add(s.known.Answered, r.rank)
	if ch.arrivedLocked(s.id.address) {
		add(s.known.Arrived, r.rank)
	} else if calls := ch.waitingLocked(); len(calls) > 0 {
		s.known.Waiting[r.rank] = calls
	}
	s.timer = time.AfterFunc(ch.config.CensusTime, func() { ch.guard(func() { ch.onCensusTimer(s) }) })
	opening := s.frame(roundOpening)
	*out = append(*out, func() { ch.flood(r, opening) })
	return s
}

func (s *census) frame(round int) *frame {
	f, known := s.id.frame(frameCensus), s.known
	if round == roundOpening {
		known.Members = s.worldRanks
	}
	f.id, f.size, f.payload = s.number, round, encodeNotice(known)
	return f
}

// advanceLocked sends the tally in every round that is due, and sets the timer for the next.
// It ends the census once all members have answered, or its time is up.
func (ch *Channel) advanceLocked(s *census, out *outbox) {
	tell := func(round int, f *frame) {
		to := s.offset(1 << (round % s.doublings()))
		*out = append(*out, func() { ch.send(ch.peer(to), f) })
	}
	limit, rounds, age := ch.config.CensusTime, 2*s.doublings(), time.Since(ch.created)-s.opened
	due := func(round int) time.Duration { return limit / time.Duration(rounds+2) * time.Duration(round+1) }
	if s.complete() {
		last := s.frame(roundLast)
		for round := range s.doublings() {
			tell(round, last)
		}
	} else if age < limit {
		for ; s.roundsSent < rounds && (s.roundsSent == 0 || s.heardIn>>(s.roundsSent-1)&1 != 0 || age >= due(s.roundsSent)); s.roundsSent++ {
			tell(s.roundsSent, s.frame(s.roundsSent))
		}
		if s.roundsSent < rounds {
			limit = due(s.roundsSent)
		}
		s.timer.Reset(limit - age)
		return
	}
	// The census is kept for a while, or late frames of its opening flood would open it again.
	s.over = true
	s.timer.Reset(2 * limit)
	for _, c := range s.askers {
		c.signalLocked()
	}
}

func (ch *Channel) onCensusTimer(s *census) {
	var out outbox
	ch.mu.Lock()
	switch {
	case ch.censuses[s.id] != s:
	case !s.over:
		ch.advanceLocked(s, &out)
	case time.Since(ch.created)-s.opened >= 2*ch.config.CensusTime:
		delete(ch.censuses, s.id)
	}
	ch.mu.Unlock()
	out.send()
}

func (ch *Channel) onCensus(f *frame) {
	var out outbox
	defer func() { out.send() }()
	ch.mu.Lock()
	defer ch.mu.Unlock()
	id := censusOf(f.address(), f.from.rank)
	s := ch.censuses[id]
	opens := f.size == roundOpening && (s == nil || f.id > s.number)
	if !opens && (s == nil || s.over) {
		return
	}
	theirs := decodeNotice[tally](f)
	if opens {
		s = ch.openCensusLocked(id, ch.rosterOf(theirs.Members), f.id, theirs.Final, &out)
	}
	if f.id < s.number && !theirs.Final {
		return // the tally is from an older census, which may have been about an earlier call
	}
	if s.known.merge(&theirs); f.size >= 0 && f.id == s.number {
		s.heardIn |= 1 << f.size
	}
	ch.advanceLocked(s, &out)
}
