package keyed

import (
	"context"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"time"
)

// A census finds which members of a group have arrived at a collective's key. Often
// all of them want to know at once, so it serves them all, for O(log n) frames each.
//
// It is opened by a flood. Then the members pool what they know by dissemination:
// in round k each tells the rank 2ᵏ places on, once it has been told in round k-1.
// A round has a time limit, and the rounds are run twice over, so what a stopped
// rank should have passed on gets there by another way (Han and Finkel, "An Optimal
// Scheme for Disseminating Information", 1988). Members take part as frames are
// delivered, and needn't be in any call. Whoever is never heard of is silent.
type census struct {
	roster
	id     censusID
	epoch  uint64        // a later census on the key has a higher one, and replaces this
	opened time.Duration // since ch.epoch
	known  tally
	told   uint64 // bit k: it has been told in round k
	rounds int    // how many it has told in
	over   bool
	timer  *time.Timer
	askers []*Call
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
	Waiting           map[int][]CallInfo // of up to maxExplained of those that have not arrived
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

// takeCensus explains why a collective that began at some time is still waiting. It
// joins a census that another member has opened, if that is recent enough.
func (g *Group) takeCensus(key string, signature Signature, began time.Duration, final bool) *Diagnosis {
	ch := g.ch
	ctx, cancel := context.WithTimeout(context.Background(), ch.config.CensusTime)
	defer cancel()
	c := g.newCall(ctx, key, signature) // only to wait with, and never registered
	defer c.release()
	id, members := censusOf(c.address(), AnyRank), g.roster
	if !c.collective() {
		id.peer = g.worldRank(int(signature.Root))
		members = ch.rosterOf(slices.Compact([]int{min(ch.rank, id.peer), max(ch.rank, id.peer)}))
	}
	ch.mu.Lock()
	var out outbox
	s := ch.censuses[id]
	if s == nil || s.opened < max(began, time.Since(ch.epoch)-ch.config.CensusTime) || final && !s.known.Final {
		s = ch.openCensusLocked(id, members, ch.lastCensus+1, final, &out)
		ch.advanceLocked(s, &out)
	}
	s.askers = append(s.askers, c)
	ch.mu.Unlock()
	out.send()

	ch.mu.Lock()
	defer ch.mu.Unlock()
	_ = c.awaitLocked(AnyRank, func() bool { return s.over }) // a timeout leaves some silent
	s.askers = slices.DeleteFunc(s.askers, func(asker *Call) bool { return asker == c })
	d := &Diagnosis{Waiting: map[int][]CallInfo{}}
	for i := range members.size {
		if rank := members.worldRank(i); rank != ch.rank || rank == id.peer { // a rank may wait for itself
			d.note(g.rankOf(rank), has(s.known.Answered, i), answer{has(s.known.Arrived, i), s.known.Waiting[i]})
		}
	}
	return d
}

// An outbox holds sends that were decided on under ch.mu, until it is released.
type outbox []func()

func (out outbox) send() {
	for _, send := range out {
		send()
	}
}

// openCensusLocked starts a census with this rank's own answer. One that is under
// way starts again, and keeps its askers and what it knows.
func (ch *Channel) openCensusLocked(id censusID, r roster, epoch uint64, final bool, out *outbox) *census {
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
	s.epoch, s.opened, s.told, s.rounds, s.known.Final = epoch, time.Since(ch.epoch), 0, 0, final || s.known.Final
	ch.lastCensus = max(ch.lastCensus, epoch)
	add(s.known.Answered, r.rank)
	if own := ch.answerLocked(s.id.address); own.Arrived {
		add(s.known.Arrived, r.rank)
	} else if len(own.Waiting) > 0 {
		s.known.Waiting[r.rank] = own.Waiting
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
	f.id, f.size, f.payload = s.epoch, round, encodeNotice(known)
	return f
}

// advanceLocked tells in every round that is due, and sets the timer for the next.
func (ch *Channel) advanceLocked(s *census, out *outbox) {
	tell := func(round int, f *frame) {
		to := s.ahead(1 << (round % s.doublings()))
		*out = append(*out, func() { ch.send(ch.peer(to), f) })
	}
	limit, rounds, age := ch.config.CensusTime, 2*s.doublings(), time.Since(ch.epoch)-s.opened
	due := func(round int) time.Duration { return limit / time.Duration(rounds+2) * time.Duration(round+1) }
	if s.complete() {
		last := s.frame(roundLast)
		for round := range s.doublings() {
			tell(round, last)
		}
	} else if age < limit {
		for ; s.rounds < rounds && (s.rounds == 0 || s.told>>(s.rounds-1)&1 != 0 || age >= due(s.rounds)); s.rounds++ {
			tell(s.rounds, s.frame(s.rounds))
		}
		if s.rounds < rounds {
			limit = due(s.rounds)
		}
		s.timer.Reset(limit - age)
		return
	}
	// It is remembered for a while, so that the flood's last frames don't open it again.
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
	case time.Since(ch.epoch)-s.opened >= 2*ch.config.CensusTime:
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
	opens := f.size == roundOpening && (s == nil || f.id > s.epoch)
	if !opens && (s == nil || s.over) {
		return
	}
	theirs := decodeNotice[tally](f)
	if opens {
		s = ch.openCensusLocked(id, ch.rosterOf(theirs.Members), f.id, theirs.Final, &out)
	}
	if f.id < s.epoch && !theirs.Final {
		return // it may be about an earlier call
	}
	if s.known.merge(&theirs); f.size >= 0 && f.id == s.epoch {
		s.told |= 1 << f.size
	}
	ch.advanceLocked(s, &out)
}
