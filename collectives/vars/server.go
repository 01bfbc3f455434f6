package vars

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/millrace-hpc/millrace/collectives"
)

// ErrStopped means that the server has been shut down.
var ErrStopped = errors.New("the variable server has stopped")

var (
	errNoServer   = errors.New("the server is nil or zero; get one from NewServer")
	errNilContext = errors.New("the context is nil")
)

// A Server holds the variables of one rank, and answers clients in the background.
type Server struct {
	service
	ctx     context.Context // ends at Shutdown
	cancel  context.CancelFunc
	replies sync.WaitGroup // transfers under way; added to only under mu, and before err is set
	idle    chan struct{}  // closed once err is set and every reply has gone
	spill   spill

	mu        sync.Mutex // guards the rest
	err       error
	published map[string]*Publication
	fetches   map[string]map[requestID]request // by the name that they wait to be published; look-ups too
	inboxes   map[string]*inbox
	transfers map[requestID]*transfer
	receiving map[int]int // pushes that have been let in and have not arrived, by rank
	held      map[int]int // bytes of pushes that have been let in, and not collected or spilled, by rank
	heldInAll int
	crowded   map[int][]string // by rank: the names at which its next push has found no room
}

type requestID struct{ peer, id int }

type request struct {
	message
	peer    int
	spilled *extent // where a push's value is, if not in the message
}

func (r request) requestID() requestID { return requestID{r.peer, r.id} }

// running holds the services that have a server in this process.
var running = struct {
	sync.Mutex
	services map[service]bool
}{services: map[service]bool{}}

// NewServer starts this rank's server of the given name. It waits for no other
// rank, and requests that came earlier are served. Servers of different names
// share nothing.
func NewServer(group *collectives.Group, name string) (*Server, error) {
	s := &Server{
		service:   service{group, name},
		transfers: map[requestID]*transfer{},
		receiving: map[int]int{},
		held:      map[int]int{},
		crowded:   map[int][]string{},
		idle:      make(chan struct{}),
		published: map[string]*Publication{},
		fetches:   map[string]map[requestID]request{},
		inboxes:   map[string]*inbox{},
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	running.Lock()
	defer running.Unlock()
	if running.services[s.service] {
		return nil, fmt.Errorf("rank %d already runs a variable server named %q", group.Rank(), name)
	}
	running.services[s.service] = true
	s.ctx, s.cancel = context.WithCancel(context.Background())
	go s.guard(s.serve)
	return s, nil
}

// valid reports whether s came from NewServer.
func (s *Server) valid() bool { return s != nil && s.cancel != nil }

// Shutdown stops the server. Whatever waits on it, on any rank, fails with
// [ErrStopped], as do later requests until a server of the same name is started.
// Shutdown waits for replies that are on their way, unless ctx ends first.
func (s *Server) Shutdown(ctx context.Context) error {
	switch {
	case !s.valid():
		return errNoServer
	case ctx == nil:
		return errNilContext
	}
	s.cancel()
	select {
	case <-s.idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Server) serve() {
	defer close(s.idle)
	err := s.listen()
	if s.ctx.Err() != nil {
		err = ErrStopped
	}
	s.stop(err)

	running.Lock()
	delete(running.services, s.service)
	running.Unlock()
	s.refuseLater()
	s.replies.Wait()
	s.spill.close()
}

func (s *Server) listen() error {
	key := unwatched(s.requestKey())
	for {
		words, peer, err := collectives.Recv[int](s.ctx, key, collectives.AnyRank)
		if err != nil {
			return err
		}
		s.guard(func() { s.handle(request{message: decode(words), peer: peer}) }) // after a panic, the next Recv fails
	}
}

func (s *Server) handle(r request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch r.verb {
	case verbFetch, verbLookup:
		s.fetchLocked(r)
	case verbConfirm:
		s.confirmLocked(r)
	case verbPush:
		s.pushLocked(r)
	case verbCancel:
		s.cancelLocked(r)
	case verbDiscard:
		s.start(func() { s.discard(r) })
	}
}

// start runs f on a goroutine of its own, so that a slow client holds up nobody.
func (s *Server) start(f func()) { s.replies.Go(func() { s.guard(f) }) }

// answer fails only if the client or the channel is gone.
func (s service) answer(key collectives.Key, peer int, words []int) {
	_ = collectives.Send(context.Background(), key, peer, words)
}

func (s service) discard(r request) {
	_, _, _ = collectives.Recv[int](context.Background(), s.valuesKey(r.message), r.peer)
}

// A transfer is a value on its way to or from a client, which may cancel it.
type transfer struct {
	cancel    context.CancelFunc
	cancelled bool // guarded by server.mu
}

// An outcome is how far a transfer has got.
type outcome int

const (
	untouched outcome = iota // nothing has moved
	dropped                  // what followed the request has been received, but there is no reply
	replied
)

// cancelAnswers tell a client that has cancelled what is left for it to receive, or to have discarded.
var cancelAnswers = [...]verb{untouched: replyCancelled, dropped: replyDropped, replied: replyDone}

// transferLocked starts move, and answers the client if that has not.
func (s *Server) transferLocked(ctx context.Context, r request, move func(context.Context) outcome) {
	ctx, cancel := context.WithCancel(ctx)
	t := &transfer{cancel: cancel}
	s.transfers[r.requestID()] = t
	s.start(func() {
		defer cancel()
		got := move(ctx)
		s.mu.Lock()
		delete(s.transfers, r.requestID())
		cancelled := t.cancelled
		s.mu.Unlock()
		switch {
		case cancelled:
			s.answer(s.cancelKey(r.message), r.peer, message{verb: cancelAnswers[got]}.encode())
		case got != replied:
			s.answer(s.replyKey(r.message), r.peer, stoppedReply)
		}
	})
}

func (s *Server) cancelLocked(r request) {
	if t := s.transfers[r.requestID()]; t != nil {
		t.cancelled = true
		t.cancel()
		return
	}
	answer := doneReply
	if s.cancelFetchLocked(r) || s.cancelPushLocked(r) {
		answer = cancelledReply
	}
	s.start(func() { s.answer(s.cancelKey(r.message), r.peer, answer) })
}

var (
	doneReply      = message{verb: replyDone}.encode()
	cancelledReply = message{verb: replyCancelled}.encode()
	stoppedReply   = message{verb: replyStopped}.encode()
)

// stop refuses the requests whose replies were held back, and fails what waits here.
func (s *Server) stop(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	refuse := func(r request) { s.start(func() { s.answer(s.replyKey(r.message), r.peer, stoppedReply) }) }
	for _, waiting := range s.fetches {
		for _, r := range waiting {
			refuse(r)
		}
	}
	for _, in := range s.inboxes {
		for _, r := range in.waiting {
			refuse(r)
		}
		in.wakeCollectors(s.group.Size())
	}
	for _, p := range s.published {
		p.end(err)
	}
	s.err, s.published, s.fetches, s.inboxes = err, nil, nil, nil
}

// refuseLater answers each request that comes after the server has stopped, since
// its client would otherwise wait for ever. No goroutine runs until one comes.
func (s service) refuseLater() {
	key := s.requestKey()
	collectives.AfterMessage(key, func() {
		m, peer, err := s.receiveUnserved(key)
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return
		}
		switch s.refuseLater(); {
		case err != nil:
		case m.verb == verbFetch || m.verb == verbLookup || m.verb == verbPush:
			s.answer(s.replyKey(m), peer, stoppedReply)
		case m.verb == verbCancel:
			s.answer(s.cancelKey(m), peer, doneReply)
		case m.verb == verbDiscard:
			s.discard(request{message: m, peer: peer})
		}
	})
}

// receiveUnserved takes a waiting request, unless a new server is there to take
// it. It has a time limit because the sender may have withdrawn the request.
func (s service) receiveUnserved(key collectives.Key) (message, int, error) {
	running.Lock()
	defer running.Unlock()
	if running.services[s] {
		return message{}, 0, errors.New("a new server has started")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	return receive(ctx, unwatched(key), collectives.AnyRank)
}
