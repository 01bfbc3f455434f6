package keyed

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
)

// Config holds a channel's settings, which are the same on every rank.
type Config struct {
	Budget      int           // the bytes of eager messages that may wait unreceived at each peer
	InquiryTime time.Duration // the longest wait for the answers to an inquiry
	StallTime   time.Duration // how long a call waits before OnStall is told; zero for never
	// OnStall is called at most once for each call, on a goroutine of its own.
	OnStall func(call CallInfo, waited time.Duration, why *Diagnosis)
}

// A Channel is one rank's end of the data channel. It is the [transport.Receiver]
// of that rank's frames.
//
// Its own fields and methods count ranks within the whole channel. Such a "world
// rank" differs from a rank within a [Group].
type Channel struct {
	config Config
	rank   int
	links  []transport.Link // by world rank
	poller *transport.Poller
	epoch  time.Time     // when it was made
	lastID atomic.Uint64 // of a rendezvous or an inquiry
	// The pool is not global, because a Go channel can't leave its synctest bubble.
	callPool sync.Pool

	stopWatch chan struct{}
	watchers  sync.WaitGroup
	aborting  sync.Mutex // held throughout Fail
	closeOnce sync.Once
	closeErr  error

	// mu guards the fields below, the mailboxes, and the marked fields of calls,
	// groups and messages. It is never held across a send or a wait.
	mu        sync.Mutex
	changed   sync.Cond // while closing: a call ended, a rank closed or the channel was aborted
	closing   bool
	aborted   *Abort
	closed    []bool // by world rank: it will make no more calls
	calls     []*Call
	boxes     map[address]*mailbox
	spareBox  *mailbox           // the last to be emptied, kept for reuse
	hooks     map[address]func() // from AfterMessage
	spent     map[address]*spentKey
	sending   map[uint64]*outbound      // this rank's open requests to send, by id
	receiving map[rendezvousID]*message // other ranks' open requests to send
	accounts  map[int]*account          // by world rank
	inquiries map[uint64]*inquiry       // by id
	groups    map[uint64]*Group         // by nameID
	registry  map[uint64]*registration  // by nameID
}

// New returns the channel of one of size ranks. It must be started before it is
// given a frame.
func New(rank, size int, config Config) *Channel {
	ch := &Channel{
		config:    config,
		rank:      rank,
		epoch:     time.Now(),
		stopWatch: make(chan struct{}),
		closed:    make([]bool, size),
		boxes:     map[address]*mailbox{},
		hooks:     map[address]func(){},
		spent:     map[address]*spentKey{},
		sending:   map[uint64]*outbound{},
		receiving: map[rendezvousID]*message{},
		accounts:  map[int]*account{},
		inquiries: map[uint64]*inquiry{},
		groups:    map[uint64]*Group{},
		registry:  map[uint64]*registration{},
	}
	ch.changed.L = &ch.mu
	return ch
}

// Start puts the channel to work on its endpoint, and returns the group of all ranks.
func (ch *Channel) Start(endpoint transport.Endpoint) *Group {
	ch.links, ch.poller = endpoint.Links, endpoint.Poller
	ch.poller.Start()
	ch.watchers.Go(func() { ch.guard(ch.watch) })
	return &Group{ch: ch, name: WorldName, rank: ch.rank, size: len(ch.links)}
}

// failureLocked returns why no call can begin, or nil if one can.
func (ch *Channel) failureLocked() error {
	switch {
	case ch.aborted != nil:
		return ch.aborted
	case ch.closing:
		return ErrClosed
	}
	return nil
}

// Usage is what a channel holds for the calls and messages that are under way.
type Usage struct {
	Entries int // calls, mailboxes, open rendezvous, streams and inquiries
	Bytes   int // of eager messages that wait in mailboxes
}

// Usage returns what the channel holds now. It is zero once every message has been
// received and every call has ended.
func (ch *Channel) Usage() Usage {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	u := Usage{Entries: len(ch.calls) + len(ch.boxes) + len(ch.sending) + len(ch.receiving) + len(ch.inquiries) + ch.poller.Streams()}
	for _, box := range ch.boxes {
		u.Bytes += box.eagerBytes()
	}
	return u
}
