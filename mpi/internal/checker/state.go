package checker

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/mpi/internal/stacks"
)

// A rankState is what one rank answers in a survey.
type rankState struct {
	Rank    int
	Finding *finding
	Comms   []commState
	// SomeUnchecked says that it has had a communicator whose collectives can't be compared.
	SomeUnchecked bool

	Returned bool
	// Calm is how long it has done nothing but wait, or been finished.
	Calm time.Duration
	// Unsure says that a timer may end its calm; see pose.
	Unsure bool
	// Doing says where its function is, unless that is in one of the waits.
	Doing string

	// A rank that is at work leaves these out, unless the user has asked.
	Waits      []waitState
	Pending    []transfer // unfinished, whether or not anything waits for them
	Unreceived []unreceived
	// Overflowed says that it has more waits or transfers than are listed.
	Overflowed bool
}

// A commState is a rank's place in a communicator.
type commState struct {
	ID         uint64
	Rank, Size int
	Started    uint32
	Unchecked  bool
	Balances   map[uint64]uint64 // by the number of a collective
	Account    *account
}

// A transfer is a Target that can travel.
type transfer struct {
	Comm      uint64
	Need      Need
	Peer, Tag int
}

// A wait is a target of one or more goroutines.
type wait struct {
	Transfer transfer
	Number   uint32
	Place    stacks.Place
	Started  string
	On       string // the communicator's name

	Main        bool // the rank's function is in it
	Timed       bool
	Cancellable bool // a goroutine or a timer of this rank could end it
	Closing     bool
}

type waitState struct {
	Wait wait
	Age  time.Duration
}

// An Envelope describes a message.
type Envelope struct{ Source, Tag, Bytes int }

type unreceived struct {
	Comm     uint64
	Envelope Envelope
	On       string
}

// These bound a rank's answer.
const mostListed, mostUnreceived, mostProbes = 1024, 4, 256

func (c *Checker) state(q question) rankState {
	s := rankState{Rank: c.Rank, Finding: c.found, Returned: c.returned, SomeUnchecked: c.someUnchecked.Load()}
	for _, l := range c.logs {
		if l.comm == nil {
			continue
		}
		comm := commState{ID: l.id, Rank: l.comm.Rank(), Size: l.comm.Size(), Started: uint32(l.Started()), Unchecked: l.unchecked.Load()}
		var audited uint64
		if q.Audit.Comm == l.id {
			audited = q.Audit.Number
		}
		comm.Balances, comm.Account = c.accounts(l, audited)
		s.Comms = append(s.Comms, comm)
	}
	waiters := c.waiters()
	stalled := c.returned || slices.ContainsFunc(waiters, func(w *waiter) bool { return c.clock-w.age.since >= time.Second })
	if q.Last || !stalled && !q.Picture {
		return s
	}
	if q.Picture {
		c.calm.lookAt = 0
	}
	p := c.look(waiters)
	c.listWaits(&s, waiters, p)
	c.listUnreceived(&s)
	if c.wasActive() || p.busy {
		c.calm.restart(c.clock)
	}
	if stalled {
		s.Calm, s.Unsure = c.clock-c.calm.since, p.unsure
	}
	if !p.mainWaits && p.main.Line != "" {
		s.Doing = doing(p.main)
	}
	return s
}

func (c *Checker) listWaits(s *rankState, waiters []*waiter, p pose) {
	ages, pending := map[wait]time.Duration{}, map[transfer]bool{}
	for _, w := range waiters {
		place := c.placeOf(&w.stack)
		for _, t := range w.targets {
			// A wait on a communicator that is not known here may end at any time.
			listed := wait{Place: place, Main: p.mainWaits && place == p.main.Place, Timed: w.timed || t.Log == nil, Closing: w.closing}
			if t.Log != nil {
				listed.Transfer, listed.Number, listed.Started, listed.On = t.transfer(), t.Number, t.Started, c.on(t.Log)
				listed.Cancellable = w.cancellable || t.Need == Message && t.Peer == Any && p.dormant
				pending[listed.Transfer] = true
			}
			ages[listed] = max(ages[listed], c.clock-w.age.since)
		}
	}
	for _, t := range c.Job.Pending() {
		if t.Log != nil {
			pending[t.transfer()] = true
		}
	}
	for w, age := range ages {
		s.Waits = append(s.Waits, waitState{w, age})
	}
	slices.SortFunc(s.Waits, func(a, b waitState) int {
		x, y := a.Wait.Transfer, b.Wait.Transfer
		return cmp.Or(cmp.Compare(a.Wait.Place.Line, b.Wait.Place.Line), x.Peer-y.Peer, x.Tag-y.Tag, cmp.Compare(a.Wait.On, b.Wait.On))
	})
	s.Pending = slices.Collect(maps.Keys(pending))
	if s.Overflowed = max(len(s.Waits), len(s.Pending)) > mostListed; s.Overflowed {
		s.Waits, s.Pending = s.Waits[:min(len(s.Waits), mostShownWaits)], nil
	}
}

func (t Target) transfer() transfer { return transfer{t.Log.id, t.Need, t.Peer, t.Tag} }

// listUnreceived looks first for messages that miss a receive only by their tag, or only by their source, and then for any.
func (c *Checker) listUnreceived(s *rankState) {
	var probes []transfer
	for _, w := range s.Waits {
		if t := w.Wait.Transfer; t.Need == Message {
			probes = append(probes, transfer{Comm: t.Comm, Peer: t.Peer, Tag: Any}, transfer{Comm: t.Comm, Peer: Any, Tag: t.Tag})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(c.logs)) {
		probes = append(probes, transfer{Comm: id, Peer: Any, Tag: Any})
	}
	for _, probe := range probes[:min(len(probes), mostProbes)] {
		l := c.logs[probe.Comm]
		if l == nil || l.comm == nil || len(s.Unreceived) == mostUnreceived {
			continue
		}
		if envelope, found := l.comm.Unreceived(probe.Peer, probe.Tag); found {
			if u := (unreceived{l.id, envelope, c.on(l)}); !slices.Contains(s.Unreceived, u) {
				s.Unreceived = append(s.Unreceived, u)
			}
		}
	}
}
