package collectives

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/millrace-hpc/millrace/collectives/internal/keyed"
	"github.com/millrace-hpc/millrace/collectives/internal/transport"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/mpi"
)

// A channel is what all of one rank's groups share.
type channel struct {
	settings
	size     int
	world    *mpi.Comm // nil if the ranks are in one process
	protocol *keyed.Channel
	endpoint transport.Endpoint

	mu     sync.Mutex              // guards groups
	groups map[*keyed.Group]*Group // so that Sub returns the same Group each time
}

func newChannel(rank, size int, s settings) *channel {
	ch := &channel{settings: s, size: size, groups: map[*keyed.Group]*Group{}}
	ch.protocol = keyed.New(rank, size, keyed.Config{
		Budget: s.budget, CensusTime: s.censusTime, StallTime: s.stall, OnStall: ch.warnOfStall,
		OnPark: func(ctx context.Context, peer int) func() { return mpi.Waiting(ctx, ch.world, peer) },
	})
	return ch
}

// start returns the group of all ranks.
func (ch *channel) start(endpoint transport.Endpoint) *Group {
	ch.endpoint = endpoint
	return ch.group(ch.protocol.Start(endpoint))
}

func (ch *channel) group(members *keyed.Group) *Group {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.groups[members] == nil {
		ch.groups[members] = &Group{
			channelRef: ch.protocol.Ref(), ch: ch, members: members,
			whole: &team{rank: members.Rank(), size: members.Size()}, placement: placementOf(members, ch.endpoint.Hosts),
		}
	}
	return ch.groups[members]
}

func (ch *channel) warnOfStall(call keyed.CallInfo, waited time.Duration, why *keyed.Diagnosis) {
	ch.logger.Warn(fmt.Sprintf("rank %d has waited %v in %v: %s",
		call.Rank, waited.Round(time.Millisecond), describe(call), newDeadlineError(call.Group, call.Key, why).explain()))
}

// Pending lists this rank's calls in progress, in every group, oldest first.
func (g *Group) Pending() []Call {
	if !g.valid() {
		return nil
	}
	return describeAll(g.ch.protocol.Pending())
}

// Abort fails every pending and later call, in every group on every rank, with
// an [AbortError]. It waits for nobody. A rank keeps the first cause that it
// learns of.
func (g *Group) Abort(cause error) {
	if g.valid() {
		g.ch.protocol.Fail(usable(cause))
	}
}

// Fail is [Group.Abort] for this group alone, and for those made from it by
// [Group.Sub]. Other groups carry on, and [Group.Close] doesn't report it. On
// the group of all ranks it is the same as Abort.
func (g *Group) Fail(cause error) {
	if g.valid() {
		g.members.Fail(usable(cause))
	}
}

// usable returns a cause whose methods can be called.
func usable(cause error) error {
	if cause == nil {
		return errors.New("aborted")
	}
	if v := reflect.ValueOf(cause); v.Kind() == reflect.Pointer && v.IsNil() {
		return fmt.Errorf("aborted with a nil %T", cause)
	}
	return cause
}

// Transport says, for people to read, what joins this rank to the others of its
// channel, and why shared memory is off if it is.
func (g *Group) Transport() string {
	if !g.valid() {
		return ""
	}
	switch e := g.ch.endpoint; {
	case !e.Remote:
		return "one process"
	case e.NotShared != nil:
		return fmt.Sprintf("MPI (shared memory is off: %v)", e.NotShared)
	case e.Shared == 0:
		return "MPI"
	case e.Shared < g.ch.size-1:
		return "shared memory within the host, and MPI between hosts"
	}
	return "shared memory"
}

// aborted returns the first abort that this rank knows of, or nil.
func (g *Group) aborted() *AbortError { return (*AbortError)(g.ch.protocol.Aborted()) }

// Close ends this rank's use of the channel, and fails its pending calls with
// [ErrClosed]. Every rank must call it on the group that [Open] returned, before
// MPI ends. It waits until all ranks have closed, so that no message is left in
// flight. After an abort it waits for a second at most, and returns the
// [AbortError]. [Run] closes its own groups.
//
// Under [mpi.Main] it gives way if the other ranks will never close, so it may be deferred.
func (g *Group) Close() error {
	switch {
	case !g.valid():
		return errNoGroup
	case !g.members.IsWorld():
		return fmt.Errorf("group %q needs no closing: close the group that Open returned", g.Name())
	}
	closing, done := mpi.Closing(g.ch.world)
	defer done()
	closed := make(chan error, 1)
	go func() { closed <- panics.Catch(g.ch.protocol.Close) }()
	select {
	case err := <-closed:
		return publicError(err)
	case <-closing.Done():
		return fmt.Errorf("closing the data channel: %w", context.Cause(closing))
	}
}
