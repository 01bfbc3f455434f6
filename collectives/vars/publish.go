package vars

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/millrace-hpc/millrace/collectives"
)

// ErrWithdrawn means that a publication was withdrawn before it met its fan-in.
var ErrWithdrawn = errors.New("the publication was withdrawn")

var errComplete = errors.New("the publication is complete")

// A Publication is a value that peers can fetch, until it is withdrawn or replaced.
type Publication struct {
	server *Server
	name   string
	serial int // tells it from other publications of the name
	fanIn  int
	done   context.Context         // ends when it does; the cause is errComplete, or why it failed
	end    context.CancelCauseFunc // called under server.mu

	// Guarded by server.mu.
	content *content     // nil once it is withdrawn or replaced
	holders map[int]bool // the ranks that have confirmed a fetch
}

// A content is a published value. It never changes, so a transfer may read it without the lock, even after a withdrawal.
type content struct {
	reply   []int          // the encoded answer to every fetch
	entries func() []entry // in the order of their ids; made by the first look-up
}

func newContent(serial int, v value) *content {
	reply := message{verb: replyValue, id: serial, value: v}.encode()
	return &content{reply, sync.OnceValue(func() []entry { return sortedEntries(decode(reply).ids) })}
}

// Publish makes a copy of data available under a name, and returns at once. The
// publication is complete when fanIn distinct ranks have fetched it.
//
// It replaces a complete publication of the name. One that is not complete must
// be withdrawn first.
func Publish[T collectives.Number](s *Server, name string, data []T, fanIn int) (*Publication, error) {
	return s.publish(name, denseValue(data), fanIn)
}

// PublishRows is [Publish] for sparse rows.
func PublishRows[T collectives.Number](s *Server, name string, rows Rows[T], fanIn int) (*Publication, error) {
	if err := rows.check(); err != nil {
		return nil, fmt.Errorf("publishing %q: %w", name, err)
	}
	return s.publish(name, sparseValue(rows), fanIn)
}

func (s *Server) publish(name string, v value, fanIn int) (*Publication, error) {
	if err := s.checkFanIn(fanIn, 0); err != nil {
		return nil, fmt.Errorf("publishing %q: %w", name, err)
	}
	p := &Publication{
		server: s, name: name, serial: newID(), fanIn: fanIn,
		holders: map[int]bool{},
	}
	p.done, p.end = context.WithCancelCause(context.Background())
	p.content = newContent(p.serial, v)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return nil, fmt.Errorf("publishing %q: %w", name, s.err)
	}
	if old := s.published[name]; old != nil {
		if old.done.Err() == nil {
			return nil, fmt.Errorf("publishing %q: it is published already, and %s; wait for it or withdraw it", name, old.progressLocked())
		}
		old.content = nil
	}
	s.published[name] = p
	if fanIn == 0 {
		p.end(errComplete)
	}
	for _, r := range s.fetches[name] {
		s.sendValueLocked(r, p.content)
	}
	delete(s.fetches, name)
	return p, nil
}

func (s *Server) checkFanIn(fanIn, least int) error {
	if !s.valid() {
		return errNoServer
	}
	if fanIn < least || fanIn > s.group.Size() {
		return fmt.Errorf("the fan-in %d is outside %d..%d, the size of the group", fanIn, least, s.group.Size())
	}
	return nil
}

// Done returns a channel that is closed once [Publication.Wait] would not wait.
func (p *Publication) Done() <-chan struct{} {
	if !p.valid() {
		done := make(chan struct{})
		close(done)
		return done
	}
	return p.done.Done()
}

// valid reports whether p came from Publish or PublishRows.
func (p *Publication) valid() bool { return p != nil && p.server != nil }

// Wait returns nil once the publication is complete, and an error if it is
// withdrawn, the server stops, ctx ends or too many ranks close before that.
func (p *Publication) Wait(ctx context.Context) error {
	switch {
	case !p.valid():
		return errors.New("the publication is nil or zero; get one from Publish")
	case ctx == nil:
		return errNilContext
	}
	err := p.server.await(ctx, p.done, p.name, "Publication.Wait", func() ([]int, int) {
		return p.server.ranksBut(func(rank int) bool { return p.holders[rank] }), p.fanIn - len(p.holders)
	})
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	if err = cmp.Or(context.Cause(p.done), err); err != nil && !errors.Is(err, errComplete) {
		return fmt.Errorf("variable %q: %s: %w", p.name, p.progressLocked(), err)
	}
	return nil
}

// Withdraw frees the value. Later fetches wait for the name to be published again.
func (p *Publication) Withdraw() {
	if !p.valid() {
		return
	}
	s := p.server
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.published[p.name] == p {
		delete(s.published, p.name)
	}
	p.content = nil
	p.end(ErrWithdrawn)
}

func (p *Publication) progressLocked() string {
	return fmt.Sprintf("%d of %d ranks have fetched it %v", len(p.holders), p.fanIn, slices.Sorted(maps.Keys(p.holders)))
}

func (s *Server) fetchLocked(r request) {
	if p := s.published[r.name]; p != nil {
		s.sendValueLocked(r, p.content)
		return
	}
	if s.fetches[r.name] == nil {
		s.fetches[r.name] = map[requestID]request{}
	}
	s.fetches[r.name][r.requestID()] = r
}

// sendValueLocked answers a fetch or a look-up. The reply outlasts a shutdown, which waits for it.
func (s *Server) sendValueLocked(r request, c *content) {
	s.transferLocked(context.Background(), r, func(ctx context.Context) outcome {
		if r.verb == verbLookup {
			return s.serveLookup(ctx, r, c)
		}
		if collectives.Send(ctx, s.replyKey(r.message), r.peer, c.reply) != nil {
			return untouched
		}
		return replied
	})
}

// cancelFetchLocked reports whether the request was a fetch or a look-up that is waiting.
func (s *Server) cancelFetchLocked(r request) bool {
	waiting := s.fetches[r.name]
	_, ok := waiting[r.requestID()]
	if delete(waiting, r.requestID()); len(waiting) == 0 {
		delete(s.fetches, r.name)
	}
	return ok
}

func (s *Server) confirmLocked(r request) {
	if p := s.published[r.name]; p != nil && p.serial == r.id {
		if p.holders[r.peer] = true; len(p.holders) == p.fanIn {
			p.end(errComplete)
		}
	}
}
