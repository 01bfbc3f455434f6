package keyed

import (
	"errors"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
	"github.com/millrace-hpc/millrace/internal/vec"
)

// The verbs of a collective after its handshake. Between two ranks, each Recv gets
// the oldest Post that has not been received.

// Post starts to send data, whose length the receiver knows. data must not change
// until Flush or End has returned. Nothing is sent if it is empty.
func (c *Call) Post(to int, data []byte) {
	if len(data) > 0 {
		c.PostSized(to, data)
	}
}

// Recv waits for what a rank posted, which is as long as dst. It combines that
// into dst, or overwrites dst if combine is nil.
func (c *Call) Recv(from int, dst []byte, combine vec.Func) error {
	if len(dst) == 0 {
		return nil
	}
	return c.recv(from, func(int) []byte { return dst }, combine)
}

// PostSized is Post for a receiver that doesn't know the length, and so calls RecvSized.
func (c *Call) PostSized(to int, data []byte) {
	to = c.group.worldRank(to)
	if len(data) <= c.ch.links[to].Limits().Eager {
		c.sendEager(to, data)
	} else {
		c.requestToSend(to, data)
	}
}

// RecvSized is Recv into the memory that place returns for the message's size in bytes.
func (c *Call) RecvSized(from int, place func(size int) []byte) error {
	return c.recv(from, place, nil)
}

func (c *Call) recv(from int, place func(size int) []byte, combine vec.Func) error {
	from = c.group.worldRank(from)
	m, err := c.nextMessage(from)
	if err != nil {
		return err
	}
	err = c.read(m, transport.Sink{Bytes: place(m.size), Combine: combine})
	if errors.Is(err, errWithdrawn) {
		// The sender has given up. Its reason is on the way, and will fail this call.
		return c.await(from, func() bool { return false })
	}
	return err
}

// Flush waits until the buffers of everything posted may change again.
func (c *Call) Flush() error {
	for _, o := range c.posted {
		if err := c.await(o.to, func() bool { return o.done }); err != nil {
			return err
		}
	}
	c.withdrawAll() // nothing is left to cancel, but this also forgets what is done
	return nil
}
