package keyed

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
)

// MaxKey is the most bytes that a key may have.
const MaxKey = transport.MaxKey

// A Call is one send, receive or collective in progress on one rank. Only the
// goroutine that began it may use it.
type Call struct {
	callState
	signalled atomic.Bool   // something that the call may wait for has happened
	wake      chan struct{} // holds a token if it was signalled while parked
	posted    []*outbound   // its requests to send that may still be open
	inline    []byte        // the ranks' inline bytes that its handshake has merged so far
}

// callState is the part of a Call that is cleared before the Call is reused.
type callState struct {
	ch        *Channel
	ctx       context.Context
	group     *Group
	key       string
	signature Signature
	role      *Role         // never nil
	began     time.Duration // since ch.created
	box       *mailbox      // nil for a send
	scratch   *transport.Buffer
	request   header // of its last request to send, to repeat if that is refused

	// Guarded by ch.mu.
	index        int // in ch.calls
	peer         int // the world rank that it waits for, or AnyRank
	parked       bool
	wantsMessage bool      // it waits for a message from peer
	got          *message  // the message that was handed to it
	err          error     // why it must fail
	stalled      bool      // OnStall has been told of it
	orphaned     time.Time // when Channel.watch first saw that the ranks it waits for had closed
}

// Begin begins a call on a key of at most MaxKey bytes. It sends nothing. Unless
// it fails, [Call.End] must follow.
func (g *Group) Begin(ctx context.Context, key string, s Signature, role RoleRef) (*Call, error) {
	c := g.newCall(ctx, key, s)
	if role.role != nil {
		c.role = role.role
	}
	c.began = time.Since(g.ch.created)
	if err := c.register(); err != nil {
		c.release()
		return nil, err
	}
	return c, nil
}

// End ends the call, and gives its buffers back to the caller. err is why the call
// has failed, or nil. End returns err, or an error that explains it better.
//
// A collective that fails spends its key, unless err is a [Mismatch] or [Unanimous].
func (c *Call) End(err error) error {
	if err != nil {
		err = c.giveUp(err)
	}
	c.unregister()
	c.ch.poller.Leave()
	c.release()
	return err
}

// Scratch returns memory that lasts until the call ends. It may be called only once in a call.
func (c *Call) Scratch(n int) []byte {
	c.scratch = transport.GetBuffer(n)
	return c.scratch.Bytes
}

func (g *Group) newCall(ctx context.Context, key string, s Signature) *Call {
	c, ok := g.ch.callPool.Get().(*Call)
	if !ok {
		c = &Call{wake: make(chan struct{}, 1)}
	}
	c.ch, c.ctx, c.group, c.key, c.signature, c.peer = g.ch, ctx, g, key, s, AnyRank
	c.role = &noRole
	return c
}

func (c *Call) release() {
	if c.scratch != nil {
		c.scratch.Release()
	}
	ch := c.ch
	c.callState = callState{}
	ch.callPool.Put(c)
}

func (c *Call) collective() bool { return c.signature.Kind.Collective() }

func (c *Call) address() address { return address{c.group.id, c.key, c.collective()} }

func (c *Call) describe() CallInfo {
	info := c.group.describe(c.key, c.group.rank, c.signature)
	info.Role = c.role.Name
	return info
}

// frame returns a frame that has the call's address and signature. The compiler inlines
// it, so the pointer costs no allocation, and saves copying the frame.
func (c *Call) frame(kind frameKind) *frame {
	f := new(frame)
	f.kind, f.collective, f.Signature, f.group, f.key = kind, c.collective(), c.signature, c.group.id, c.key
	return f
}

// register lists the call in its channel, and in its mailbox if it will receive.
func (c *Call) register() error {
	ch, at := c.ch, c.address()
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if err := c.group.failureLocked(); err != nil {
		return err
	}
	if conflict := c.group.conflict; conflict != nil {
		return conflict
	}
	if spent := ch.spent[at]; spent != nil {
		return &spent.Spent
	}
	if c.signature.Kind != KindSend {
		box := ch.boxes[at]
		if box == nil {
			box = ch.openBoxLocked(at)
		}
		if at.collective && len(box.calls) > 0 {
			return ErrKeyBusy
		}
		box.calls = append(box.calls, c)
		c.box = box
	}
	c.index, ch.calls = len(ch.calls), append(ch.calls, c)
	return nil
}

func (c *Call) unregister() {
	ch := c.ch
	ch.mu.Lock()
	defer ch.mu.Unlock()
	last := ch.calls[len(ch.calls)-1]
	ch.calls[c.index], last.index = last, c.index
	ch.calls = ch.calls[:len(ch.calls)-1]
	if c.box != nil {
		ch.leaveBoxLocked(c)
	}
	if ch.closing {
		ch.changed.Broadcast()
	}
}

// giveUp takes back the call's buffers, tells the ranks that must know, and
// returns the best explanation of err.
func (c *Call) giveUp(err error) error {
	c.withdrawAll()
	switch e := err.(type) { //nolint:errorlint // this package doesn't wrap these
	case unanimous:
		return e.error
	case *Mismatch:
		return e
	}
	if aborted := c.group.Aborted(); aborted != nil && errors.Is(err, c.ctx.Err()) {
		return aborted // the abort is what cancelled the context
	}
	if err == context.DeadlineExceeded { //nolint:errorlint // only this call's own deadline needs a diagnosis
		err = c.diagnoseDeadline()
	}
	if c.collective() {
		c.spend(err)
	}
	return err
}
