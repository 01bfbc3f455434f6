package keyed

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
)

// Config holds a channel's settings, which are the same on every rank.
type Config struct {
	Budget     int           // the bytes of messages that may wait unreceived at each peer
	CensusTime time.Duration // the longest wait for the answers to a census
	StallTime  time.Duration // how long a call waits before OnStall is told; zero for never
	// OnStall is called at most once for each call, on a goroutine of its own.
	OnStall func(call CallInfo, waited time.Duration, why *Diagnosis)
	// OnPark, if not nil, is called as a call parks to wait for another rank's call, and woken when it has woken.
	// Both run under the channel's mutex.
	OnPark func(ctx context.Context, peer int) (woken func())
}

// A Channel is one rank's end of the data channel. It is the [transport.Receiver]
// of that rank's frames.
//
// Its own fields and methods count ranks within the whole channel. Such a "world
// rank" differs from a rank within a [Group].
type Channel struct {
	config  Config
	rank    int
	size    int
	share   int // of the budget, for each peer
	link    func(rank int) transport.Link
	peers   peerTable
	remote  bool // other ranks are in other processes
	poller  *transport.Poller
	created time.Time     // calls keep their times as durations since this
	lastID  atomic.Uint64 // of a rendezvous
	// The pool is not global, because a Go channel can't leave its synctest bubble.
	callPool sync.Pool

	stopWatch chan struct{}
	watchers  sync.WaitGroup
	closeOnce sync.Once
	closeErr  error

	// mu guards the fields below, the mailboxes, and the marked fields of calls,
	// groups and messages. It is never held across a send or a wait.
	mu         sync.Mutex
	changed    sync.Cond // wakes Close: a call or a flood has ended, all ranks have closed, or one has aborted
	closing    bool
	closed     bool // it is closing, and its last call has ended
	wave       wave
	allClosed  bool    // the last wave has ended
	watchedBy  []*peer // those that have asked to be told when this rank has closed
	announcing int     // announcements that are recorded, and not yet sent to every neighbour
	aborted    *Abort
	abortNews  []byte            // its encoded abortNotice
	failed     map[uint64]*Abort // by the id of a group that has failed alone
	expired    []expiredCall     // oldest first
	calls      []*Call
	boxes      map[address]*mailbox
	freeBox    *mailbox           // the last to be emptied, kept for reuse
	hooks      map[address]func() // from AfterMessage
	spent      map[address]*spentKey
	sending    map[uint64]*outbound        // this rank's open requests to send, by id
	receiving  map[rendezvousID]*message   // other ranks' open requests to send
	refused    map[destination][]*outbound // this rank's refused requests, until their receiver asks for them
	refusals   map[*peer]int               // how many of each peer's requests this rank has refused, and that are still waiting
	censuses   map[censusID]*census
	lastCensus uint64                   // the highest number of any census so far
	groups     map[uint64]*Group        // by nameID
	registry   map[uint64]*registration // by nameID
}

// New returns the channel of one of size ranks. It must be started before it is
// given a frame.
func New(rank, size int, config Config) *Channel {
	ch := &Channel{
		config:    config,
		rank:      rank,
		created:   time.Now(),
		stopWatch: make(chan struct{}),
		size:      size,
		share:     shareOf(config.Budget, size),
		peers:     newPeerTable(size),
		failed:    map[uint64]*Abort{},
		boxes:     map[address]*mailbox{},
		hooks:     map[address]func(){},
		spent:     map[address]*spentKey{},
		sending:   map[uint64]*outbound{},
		receiving: map[rendezvousID]*message{},
		refused:   map[destination][]*outbound{},
		refusals:  map[*peer]int{},
		censuses:  map[censusID]*census{},
		groups:    map[uint64]*Group{},
		registry:  map[uint64]*registration{},
	}
	ch.changed.L = &ch.mu
	return ch
}

// Start puts the channel to work on its endpoint, and returns the group of all ranks.
func (ch *Channel) Start(endpoint transport.Endpoint) *Group {
	ch.link, ch.poller, ch.remote = endpoint.Link, endpoint.Poller, endpoint.Remote
	ch.poller.Start()
	ch.watchers.Go(func() { ch.guard(ch.watch) })
	return &Group{ch: ch, name: WorldName, roster: ch.rosterOf(nil)}
}

// failureLocked returns why no call can begin on the group, or nil if one can.
func (g *Group) failureLocked() error {
	if aborted := g.abortedLocked(); aborted != nil {
		return aborted
	}
	if g.ch.closing {
		return ErrClosed
	}
	return nil
}

// Usage is what a channel holds for the calls and messages that are under way.
type Usage struct {
	Entries int // calls, mailboxes, open rendezvous and streams
	Bytes   int // that messages in mailboxes are charged for
}

// Usage returns what the channel holds now. It is zero once every message has been
// received and every call has ended.
func (ch *Channel) Usage() Usage {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	u := Usage{Entries: len(ch.calls) + len(ch.boxes) + len(ch.sending) + len(ch.receiving) + len(ch.refused) + ch.poller.Streams()}
	for _, box := range ch.boxes {
		u.Bytes += box.bytes()
	}
	return u
}
