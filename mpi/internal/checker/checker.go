package checker

import (
	"bytes"
	"context"
	"encoding/gob"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/mpi/internal/stacks"
)

// A Job is how the checker reaches the other ranks and the user. Its methods must not call the checker, except Decided.
type Job interface {
	// Send starts a message to another rank's [Checker.Deliver], and taken reports whether that has it.
	// taken is nil if it can't be sent now. One that is not urgent may take its time, so as not to disturb the program.
	Send(rank int, message []byte, urgent bool) (taken func() bool)
	// Pending returns the nonblocking transfers that are not done.
	Pending() []Target
	// Goroutines is [stacks.Goroutines].
	Goroutines() []stacks.Goroutine
	// Print writes a text for the user.
	Print(text string)
	// Fail ends the job with a text and an exit status, and reports false if it had failed already. Only rank 0 calls it.
	Fail(status int, text string) bool
}

// A Config describes a rank.
type Config struct {
	Job        Job
	Rank, Size int
	// DeadlockTime is how long all ranks may be stuck in a circle.
	DeadlockTime time.Duration
	// CleanupTime is how long the program wants for its deferred calls.
	CleanupTime time.Duration
	// Done belongs to the context that Main gives the program. Only the job's end closes it.
	Done <-chan struct{}
	// GaveWay is the cause with which [Checker.Closings] ends.
	GaveWay error
}

// ForEver is a DeadlockTime that never ends the job.
const ForEver time.Duration = math.MaxInt64

// A Checker is one rank's. Its methods are safe for concurrent use.
type Checker struct {
	Config
	decided, someUnchecked atomic.Bool
	waits                  waitSet

	// closings ends when every Close and Free is to give way.
	closings context.Context
	giveWay  context.CancelCauseFunc

	mu sync.Mutex // guards the fields below, and is held by all that unexported methods do

	// clock counts the time for which this process has been running, and not that for which it was stopped.
	clock, lastTick time.Duration
	now             time.Time

	logs         map[uint64]*Log
	retired      []*Log // freed, and kept for their ledgers
	sweptBalance uint64 // of the ledgers that are gone
	places       map[stacks.Stack]stacks.Place

	returned bool
	found    *finding // the first
	calm     calm
	outbox   outbox
	survey   surveyor
	judge    judge // on rank 0
}

// New returns a checker that does nothing until Tick is called.
func New(config Config) *Checker {
	c := &Checker{Config: config, logs: map[uint64]*Log{}, places: map[stacks.Stack]stacks.Place{}}
	c.closings, c.giveWay = context.WithCancelCause(context.Background())
	c.waits.all = map[*waiter]bool{}
	c.outbox.sends = map[int][]func() bool{}
	return c
}

const (
	tickEvery = 250 * time.Millisecond
	// stoppedAfter is a gap between ticks which shows that the process was stopped.
	stoppedAfter = 2 * time.Second
)

// Tick does what is due. Call it several times a second.
func (c *Checker) Tick(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if gap := now.Sub(c.now); gap < stoppedAfter {
		c.clock += gap
	} else {
		c.forgetAges()
	}
	if c.now = now; c.clock-c.lastTick >= tickEvery {
		c.lastTick = c.clock
		c.outbox.prune()
		c.sendLogs()
		c.sweep()
		c.watch()
	}
	c.advanceSurvey()
}

// Decided says that the job has failed, for whatever reason.
func (c *Checker) Decided() { c.decided.Store(true) }

// mostPlaces bounds the cache of stacks, of which a recursive program has many.
const mostPlaces = 4096

func (c *Checker) placeOf(stack *stacks.Stack) stacks.Place {
	place, known := c.places[*stack]
	if !known {
		if place = stack.Place(); len(c.places) == mostPlaces {
			clear(c.places)
		}
		c.places[*stack] = place
	}
	return place
}

// A message has one of its fields set.
type message struct {
	Bulletins []bulletin
	Ask       wish
	Question  *question
	Answer    *answer
	GiveWay   bool
}

// Deliver takes a message from another rank's checker.
func (c *Checker) Deliver(from int, encoded []byte) error {
	var m message
	if err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(&m); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range m.Bulletins {
		c.onBulletin(from, b)
	}
	switch {
	case m.Ask != 0:
		c.ask(m.Ask)
	case m.Question != nil:
		c.onQuestion(*m.Question)
	case m.Answer != nil:
		c.onAnswer(m.Answer)
	case m.GiveWay:
		c.spreadGiveWay()
	}
	return nil
}

// An outbox holds the messages that have not been taken, by the rank that they are for.
type outbox struct {
	sends map[int][]func() bool
	shut  bool
}

// mostUntaken bounds the messages that wait for a rank which is stopped. Those that
// follow are dropped, and asked for again later.
const mostUntaken = 16

func (o *outbox) untaken(rank int) int {
	o.sends[rank] = slices.DeleteFunc(o.sends[rank], func(taken func() bool) bool { return taken() })
	return len(o.sends[rank])
}

// prune forgets the messages that have been taken, and reports whether that was all.
func (o *outbox) prune() (empty bool) {
	maps.DeleteFunc(o.sends, func(rank int, _ []func() bool) bool { return o.untaken(rank) == 0 })
	return len(o.sends) == 0
}

// send reports false if it has dropped the message.
func (c *Checker) send(rank int, m message) bool {
	if c.outbox.shut || c.outbox.untaken(rank) >= mostUntaken {
		return false
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(m); err != nil {
		panic(err) // only a change to these types could cause it
	}
	taken := c.Job.Send(rank, encoded.Bytes(), m.Bulletins == nil)
	if taken != nil {
		c.outbox.sends[rank] = append(c.outbox.sends[rank], taken)
	}
	return taken != nil
}
