package collectives

import (
	"context"
	"errors"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// AnyRank makes a receive take a message from whichever rank has sent one.
const AnyRank = -1

// Send sends data to one rank, which may be the caller's own. Messages from one
// sender on one key are received in the order in which they were sent.
//
// Up to 32 KiB is copied and Send returns at once, while the budget lasts (see
// [WithBudget]). Otherwise Send may wait for the matching receive. If Send
// returns an error, the message is never received.
func Send[T Number](ctx context.Context, key Key, to int, data []T) error {
	s := signatureOf[T](kindSend, len(data)).withRoot(to)
	return perform(ctx, key, s, key.checkRank("destination", to), func(c *call) error {
		ch, to, bytes := c.ch, key.group.worldRank(to), raw.Bytes(data)
		eager := len(bytes) <= ch.links[to].limits().eager && ch.charge(to, cost(key.name, len(bytes)))
		c.post(to, bytes, eager)
		if err := c.flush(); err != nil && c.withdrawAll() {
			return err
		}
		return nil
	})
}

// Recv returns the next message on the key from one rank, or from [AnyRank], and
// says who sent it. A message of another type is a [MismatchError]. If Recv
// returns an error, it has consumed nothing.
func Recv[T Number](ctx context.Context, key Key, from int) (data []T, sender int, err error) {
	sender, err = receive(ctx, key, from, signatureOf[T](kindRecv, none), func(n int) []byte {
		data = make([]T, n)
		return raw.Bytes(data)
	})
	if err != nil {
		return nil, sender, err
	}
	return data, sender, nil
}

// RecvInto is [Recv] into the first n elements of buf; the rest are unspecified
// if a sender cancelled meanwhile. A longer message is a [MismatchError].
func RecvInto[T Number](ctx context.Context, key Key, from int, buf []T) (n, sender int, err error) {
	sender, err = receive(ctx, key, from, signatureOf[T](kindRecv, len(buf)), func(length int) []byte {
		n = length
		return raw.Bytes(buf[:n])
	})
	if err != nil {
		return 0, sender, err
	}
	return n, sender, nil
}

// receive takes a message into the memory that place returns for its length.
func receive(ctx context.Context, key Key, from int, s signature, place func(length int) []byte) (sender int, err error) {
	var invalid error
	if from != AnyRank {
		invalid = key.checkRank("source", from)
	}
	sender = from
	err = perform(ctx, key, s.withRoot(from), invalid, func(c *call) error {
		g := key.group
		if from != AnyRank {
			from = g.worldRank(from)
		}
		for {
			m, err := c.next(from)
			if err != nil {
				return err
			}
			rank := g.rankOf(m.from)
			if err := c.accept(m, place); !errors.Is(err, errWithdrawn) {
				sender = rank
				return err
			}
		}
	})
	return sender, err
}

// accept receives m, or else puts it back for another call.
func (c *call) accept(m *message, place func(length int) []byte) error {
	ch, g := c.ch, c.key.group
	from, charged := m.from, 0
	if m.body != nil {
		charged = cost(c.key.name, m.size)
	}
	var err error
	if m.element != c.element || (c.length != none && m.length > c.length) {
		err = &MismatchError{g.name, c.key.name, []Call{m.describe(c.key, g.rankOf(from)), c.describe(c.key, g.rank)}}
	} else {
		err = c.fetch(m, sink{bytes: place(m.length)})
	}
	switch {
	case err == nil && charged > 0:
		ch.refund(from, charged)
	case err != nil && !errors.Is(err, errWithdrawn):
		ch.mu.Lock()
		if m.inbound == nil || !m.withdrawn {
			c.box.putBack(m)
		}
		ch.mu.Unlock()
	}
	return err
}
