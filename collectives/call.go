package collectives

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// A call is one send, receive or collective in progress on one rank. It runs on
// its caller's goroutine.
type call struct {
	callState
	signalled atomic.Bool   // something that the call may wait for has happened
	wake      chan struct{} // holds a token if it was signalled while parked
	sends     []*outbound   // its offers that may still be open
	state     []byte        // a collective's opening
}

// callState is the part of a call that is cleared for reuse.
type callState struct {
	ch  *channel
	ctx context.Context
	key Key
	signature
	began time.Duration // since ch.epoch
	box   *mailbox
	spare *buffer // from scratch

	// Guarded by ch.mu.
	index     int // in ch.calls
	peer      int // the world rank that it waits for, or AnyRank
	parked    bool
	receiving bool     // it waits for a message from peer
	got       *message // the message that was handed to it
	err       error    // why it must fail
	warned    bool
	orphaned  time.Time // when the watcher first saw that peer had left
}

func (ch *channel) newCall(ctx context.Context) *call {
	c, ok := ch.callPool.Get().(*call)
	if !ok {
		c = &call{wake: make(chan struct{}, 1)}
	}
	c.ch, c.ctx, c.peer = ch, ctx, AnyRank
	return c
}

// scratch returns memory that lasts until the call ends. A call may ask once.
func (c *call) scratch(n int) []byte {
	c.spare = getBuffer(n)
	return c.spare.bytes
}

func (c *call) release() {
	if c.spare != nil {
		c.spare.release()
	}
	ch := c.ch
	c.callState = callState{}
	ch.callPool.Put(c)
}

func (c *call) address() address {
	return address{c.key.group.id, c.key.name, c.call.collective()}
}

// frame returns a frame that is addressed to the call's key.
func (c *call) frame(kind frameKind) frame {
	return frame{
		header: header{kind: kind, collective: c.call.collective(), signature: c.signature, group: c.key.group.id},
		key:    c.key.name,
	}
}

// perform runs body as a call. If invalid is not nil it fails the call instead,
// in the way that peers hear of.
func perform(ctx context.Context, key Key, s signature, invalid error, body func(*call) error) error {
	switch {
	case key.group == nil:
		return errors.New("the zero Key belongs to no group; get one from Group.Key")
	case len(key.name) > maxKeyLen:
		return fmt.Errorf("key %.40q... has %d bytes, and the limit is %d", key.name, len(key.name), maxKeyLen)
	}
	if ctx == nil {
		ctx, invalid = context.Background(), errNilContext
	}
	stopped := ctx.Err() // before begin, so that a context that panics leaves no call behind
	ch := key.group.ch
	c := ch.newCall(ctx)
	c.key, c.signature, c.began = key, s, time.Since(ch.epoch)
	err := c.begin()
	if err == nil {
		if err = invalid; err == nil {
			if err = stopped; err == nil {
				err = body(c)
			}
		}
		err = c.end(err)
	} else if invalid != nil && errors.Is(err, ErrKeySpent) {
		err = invalid // a peer with the same mistake was quicker
	}
	if err != nil {
		err = c.annotate(err)
	}
	if ch.net != nil {
		ch.net.handOver()
	}
	c.release()
	return err
}

func (c *call) begin() error {
	ch, at := c.ch, c.address()
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if err := ch.failureLocked(); err != nil {
		return err
	}
	if conflict := c.key.group.conflict; conflict != nil {
		return conflict
	}
	if spent := ch.spent[at]; spent != nil {
		return spent.err
	}
	if c.call != kindSend {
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

// end unregisters the call, and returns its final error.
func (c *call) end(err error) error {
	if err != nil {
		err = c.giveUp(err)
	}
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
	return err
}

// giveUp takes back the call's buffers, and explains err.
func (c *call) giveUp(err error) error {
	c.withdrawAll()
	if _, ok := errors.AsType[agreed](err); ok {
		return errors.Unwrap(err)
	}
	if aborted := c.ch.abortError(); aborted != nil && errors.Is(err, c.ctx.Err()) {
		return aborted // the abort is what cancelled the context
	}
	if err == context.DeadlineExceeded { //nolint:errorlint // a peer's deadline is wrapped, and already explained
		err = c.missedDeadline()
	}
	if c.call.collective() {
		c.spend(err)
	}
	return err
}

// An agreed error is one that every rank of a collective finds at the same
// step. No message is then left over, and the key stays usable.
type agreed struct{ error }

func (a agreed) Unwrap() error { return a.error }

// annotate names the call in an error that doesn't speak for itself.
func (c *call) annotate(err error) error {
	switch err.(type) { //nolint:errorlint // only the outermost text matters
	case *AbortError, *DeadlineError, *MismatchError, *GroupError:
		return err
	}
	if cause := context.Cause(c.ctx); errors.Is(err, context.Canceled) && cause != nil && !errors.Is(err, cause) {
		err = fmt.Errorf("%w: %w", err, cause)
	}
	return fmt.Errorf("%s on %s: %w", kindNames[c.call], keyText(c.key.group.name, c.key.name), err)
}

func (c *call) signalLocked() {
	c.signalled.Store(true)
	if c.parked {
		c.parked = false
		c.ch.wakeups.Add(1)
		c.wake <- struct{}{}
	}
}

func (c *call) failLocked(err error) {
	if c.err == nil {
		c.err = err
		c.signalLocked()
	}
}

// awaitLocked waits until ready holds, which depends on the given world rank.
// It releases ch.mu while it waits. Success wins over failure and cancellation.
func (c *call) awaitLocked(peer int, ready func() bool) error {
	ch := c.ch
	spin := ch.net != nil
	for c.peer = peer; !ready(); {
		if c.err != nil {
			return c.err
		}
		if err := c.ctx.Err(); err != nil {
			return err
		}
		if spin {
			c.signalled.Store(false)
			ch.mu.Unlock()
			spin = ch.net.spin(c)
			ch.mu.Lock()
		} else {
			c.parkLocked()
		}
	}
	c.peer = AnyRank
	return nil
}

func (c *call) parkLocked() {
	ch := c.ch
	c.parked = true
	ch.mu.Unlock()
	if ch.net != nil {
		defer ch.net.unpark(ch.net.park())
	}
	select {
	case <-c.wake:
		ch.mu.Lock()
	case <-c.ctx.Done():
		ch.mu.Lock()
		if !c.parked {
			<-c.wake
		}
		c.parked = false
	}
}

func (c *call) await(peer int, ready func() bool) error {
	c.ch.mu.Lock()
	defer c.ch.mu.Unlock()
	return c.awaitLocked(peer, ready)
}
