package keyed

import (
	"errors"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
)

// SendMessage is the whole of a call of KindSend. It sends data to the rank that
// is the signature's Root. If it fails, the message is never received.
func (c *Call) SendMessage(data []byte) error {
	p := c.ch.peer(c.group.WorldRank(int(c.signature.Root)))
	ahead := c.chargeIfAhead(p, data)
	if !ahead {
		if err := c.awaitWithdrawals(p); err != nil {
			return err
		}
	}
	c.postTo(p, c.frame(frameEager), data, ahead)
	// If it is too late to withdraw the message, it has been sent after all.
	if err := c.Flush(); err != nil && c.withdrawAll() {
		return err
	}
	return nil
}

// RecvMessage is the whole of a call of KindRecv. It takes the next message from
// the signature's Root, which may be AnyRank, into the memory that place returns
// for its size in bytes. If it fails, it has consumed nothing.
//
// sender is Root until a message has been found.
func (c *Call) RecvMessage(place func(size int) []byte) (sender int, err error) {
	from := int(c.signature.Root)
	for {
		m, err := c.nextMessage(c.group.WorldRank(from))
		if err != nil {
			return from, err
		}
		sender = c.group.rankOf(m.from.rank)
		if err := c.accept(m, place); !errors.Is(err, errWithdrawn) {
			return sender, err
		}
	}
}

// accept receives m, or else puts it back for another call.
func (c *Call) accept(m *message, place func(size int) []byte) error {
	if !c.signature.takes(m.Signature) {
		send := c.group.describe(c.key, c.group.rankOf(m.from.rank), m.Signature)
		c.putBack(m, false)
		return &Mismatch{[]CallInfo{send, c.describe()}}
	}
	err := c.read(m, transport.Sink{Bytes: place(m.size)})
	if err != nil {
		c.putBack(m, errors.Is(err, errWithdrawn))
	}
	return err
}

// putBack leaves a message for another call, unless it has been withdrawn or its group has failed.
func (c *Call) putBack(m *message, withdrawn bool) {
	c.ch.mu.Lock()
	defer c.ch.mu.Unlock()
	if withdrawn || !m.eager() && m.withdrawn || c.group.abortedLocked() != nil {
		c.ch.discardLocked(m)
	} else {
		c.box.pushFront(m)
	}
}

// AfterMessage calls f on a goroutine of its own, once, as soon as a message that
// was sent on the key is waiting unreceived. It replaces any earlier f for the key.
func (g *Group) AfterMessage(key string, f func()) {
	ch, at := g.ch, address{group: g.id, key: key}
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.failed[g.id] != nil {
		return // no message will come
	}
	ch.hooks[at] = f
	if box := ch.boxes[at]; box != nil && len(box.queues) > 0 {
		ch.runHookLocked(at)
	} else if len(ch.refusals) > 0 {
		ch.askForRefusedLocked(at, AnyRank)
	}
}

func (ch *Channel) runHookLocked(at address) {
	if f := ch.hooks[at]; f != nil {
		delete(ch.hooks, at)
		go ch.guard(f)
	}
}
