package collectives

import (
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// A channel is one rank's end of the data channel. All of that rank's groups
// share it.
type channel struct {
	settings
	rank   int
	links  []link   // by world rank
	net    *network // nil in one process
	epoch  time.Time
	lastID atomic.Uint64
	// The pool is not global, because a Go channel can't leave its synctest bubble.
	callPool sync.Pool

	// For the poller, which should not dawdle while either changes.
	streams atomic.Int32  // streams under way, in either direction
	wakeups atomic.Uint32 // parked calls that have ever been woken

	stopWatch chan struct{}
	watchers  sync.WaitGroup
	closeOnce sync.Once
	closeErr  error

	// mu guards the fields below, the mailboxes, and the marked fields of calls,
	// groups and messages. It is never held across a send or a wait.
	mu        sync.Mutex
	changed   sync.Cond // while closing: a call ended, a rank left or the channel was aborted
	closing   bool
	aborted   *AbortError
	left      []bool // by world rank
	calls     []*call
	boxes     map[address]*mailbox
	hooks     map[address]func() // from AfterMessage
	spareBox  *mailbox
	spent     map[address]*spentKey
	offered   map[uint64]*outbound     // this rank's offers, by id
	offers    map[offerID]*message     // other ranks' offers
	accounts  map[int]*account         // by world rank
	inquiries map[uint64]*inquiry      // by id
	groups    map[uint64]*Group        // by the hash of the name
	registry  map[uint64]*registration // by the hash of the name
}

// newChannel returns a channel whose links may be filled in until start.
func newChannel(rank int, links []link, s settings) *channel {
	ch := &channel{
		settings:  s,
		rank:      rank,
		links:     links,
		epoch:     time.Now(),
		stopWatch: make(chan struct{}),
		left:      make([]bool, len(links)),
		boxes:     map[address]*mailbox{},
		hooks:     map[address]func(){},
		spent:     map[address]*spentKey{},
		offered:   map[uint64]*outbound{},
		offers:    map[offerID]*message{},
		accounts:  map[int]*account{},
		inquiries: map[uint64]*inquiry{},
		groups:    map[uint64]*Group{},
		registry:  map[uint64]*registration{},
	}
	ch.changed.L = &ch.mu
	return ch
}

// start returns the group of all ranks.
func (ch *channel) start() *Group {
	ch.watchers.Go(func() { ch.guard(ch.watch) })
	return &Group{ch: ch, name: worldName, rank: ch.rank, size: len(ch.links)}
}

func (ch *channel) send(to int, f frame) {
	f.from = ch.rank
	ch.links[to].send(f)
}

// deliver acts on a frame that has arrived. It never waits.
func (ch *channel) deliver(f *frame) {
	switch f.kind {
	case frameData, frameOffer:
		ch.onMessage(f)
	case frameAsk:
		ch.onAsk(f)
	case frameChunk:
		ch.onChunk(f)
	case frameTaken:
		ch.onTaken(f)
	case frameWithdraw:
		ch.onWithdraw(f)
	case frameCredit:
		ch.onCredit(f)
	case frameInquire:
		ch.onInquire(f)
	case frameAnswer:
		ch.onAnswer(f)
	case frameSpent:
		ch.onSpent(f)
	case frameDeclare:
		ch.onDeclare(f)
	case frameConflict:
		ch.onConflict(f)
	case frameAbort:
		ch.onAbort(f)
	case frameLeave:
		ch.onLeave(f)
	}
}

// failureLocked returns why no call can begin.
func (ch *channel) failureLocked() error {
	switch {
	case ch.aborted != nil:
		return ch.aborted
	case ch.closing:
		return ErrClosed
	}
	return nil
}

// A notice is the payload of a frame that is rare enough to travel as JSON.
type notice interface {
	answer | spentNotice | declaration | GroupError | abortNotice
}

// Notices are plain data, written and read by the same program, so that an
// error in either direction is a bug.

func encodeNotice[N notice](n N) []byte {
	payload, err := json.Marshal(n)
	if err != nil {
		panic(fmt.Sprintf("collectives: encoding %T: %v", n, err))
	}
	return payload
}

func decodeNotice[N notice](f *frame) (n N) {
	if err := json.Unmarshal(f.payload, &n); err != nil {
		panic(fmt.Sprintf("collectives: decoding %T from rank %d: %v", n, f.from, err))
	}
	return n
}
