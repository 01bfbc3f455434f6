package vars

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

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
	cancel  context.CancelFunc
	replies sync.WaitGroup // replies being sent; added to only under mu, and before stopped closes
	stopped chan struct{}  // closed once err is set
	idle    chan struct{}  // closed once every reply has gone too

	mu        sync.Mutex // guards the rest
	err       error
	published map[string]*Publication
	fetches   map[string]map[requestID]request // by the name that they wait to be published
	inboxes   map[string]*inbox
}

type requestID struct{ peer, id int }

type request struct {
	message
	peer int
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
		stopped:   make(chan struct{}),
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
	ctx, cancel := context.WithCancel(context.Background())
	s.cancel = cancel
	go s.guard(func() { s.serve(ctx) })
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

func (s *Server) serve(ctx context.Context) {
	defer close(s.idle)
	keys := []collectives.Key{s.fetchKey(), s.pushKey()}
	listeners, listening := errgroup.WithContext(ctx)
	for _, key := range keys {
		listeners.Go(func() error { return s.listen(listening, key) })
	}
	err := listeners.Wait()
	if ctx.Err() != nil {
		err = ErrStopped
	}
	s.stop(err)

	running.Lock()
	delete(running.services, s.service)
	running.Unlock()
	for _, key := range keys {
		s.refuseLater(key)
	}
	s.replies.Wait()
}

func (s *Server) listen(ctx context.Context, key collectives.Key) error {
	for {
		words, peer, err := collectives.Recv[int](ctx, key, collectives.AnyRank)
		if err != nil {
			return err
		}
		s.guard(func() { s.handle(request{decode(words), peer}) }) // after a panic, the next Recv fails
	}
}

func (s *Server) handle(r request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch r.verb {
	case verbFetch:
		s.fetchLocked(r)
	case verbConfirm:
		s.confirmLocked(r)
	case verbPush:
		s.pushLocked(r)
	case verbCancel:
		s.cancelFetchLocked(r)
		s.cancelPushLocked(r)
	}
}

// replyLocked sends from a goroutine of its own, so that a slow client holds up
// nobody. Sending fails only if the client or the channel is gone.
func (s *Server) replyLocked(r request, words []int) {
	key, peer := s.replyKey(r.message), r.peer
	s.replies.Go(func() {
		s.guard(func() { _ = collectives.Send(context.Background(), key, peer, words) })
	})
}

var (
	doneReply    = message{verb: replyDone}.encode()
	stoppedReply = message{verb: replyStopped}.encode()
)

// stop refuses the requests whose replies were held back, and fails what waits here.
func (s *Server) stop(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, waiting := range s.fetches {
		for _, r := range waiting {
			s.replyLocked(r, stoppedReply)
		}
	}
	for _, in := range s.inboxes {
		for _, r := range in.later {
			s.replyLocked(r, stoppedReply)
		}
	}
	for _, p := range s.published {
		p.endLocked(err)
	}
	s.err, s.published, s.fetches, s.inboxes = err, nil, nil, nil
	close(s.stopped)
}

// refuseLater answers each request that comes after the server has stopped, since
// its client would otherwise wait for ever. No goroutine runs until one comes.
func (s service) refuseLater(key collectives.Key) {
	collectives.AfterMessage(key, func() {
		m, peer, err := s.receiveUnserved(key)
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return
		}
		s.refuseLater(key)
		if err == nil && (m.verb == verbFetch || m.verb == verbPush) {
			_ = collectives.Send(context.Background(), s.replyKey(m), peer, stoppedReply)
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
	return receive(ctx, key, collectives.AnyRank)
}
