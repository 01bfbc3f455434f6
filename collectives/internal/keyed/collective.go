package keyed

import (
	"errors"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
	"github.com/millrace-hpc/millrace/internal/kernel/vec"
)

// These methods move a collective's data, after its handshake. Between two ranks,
// each Recv gets the oldest Post that has not been received.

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
	c.post(c.group.WorldRank(to), c.frame(frameEager), data)
}

// RecvSized is Recv into the memory that place returns for the message's size in bytes.
func (c *Call) RecvSized(from int, place func(size int) []byte) error {
	return c.recv(from, place, nil)
}

func (c *Call) recv(from int, place func(size int) []byte, combine vec.Func) error {
	m, err := c.nextMessage(c.group.WorldRank(from))
	if err != nil {
		return err
	}
	return c.readOrFail(m, transport.Sink{Bytes: place(m.size), Combine: combine})
}

// readOrFail reads a collective's message. If that fails it discards the message, which no other call can use.
func (c *Call) readOrFail(m *message, to transport.Sink) error {
	err := c.read(m, to)
	if err == nil {
		return nil
	}
	c.ch.mu.Lock()
	defer c.ch.mu.Unlock()
	if c.ch.discardLocked(m); errors.Is(err, errWithdrawn) {
		// The sender has given up. Its reason is on the way, and will fail this call.
		return c.awaitLocked(m.from.rank, func() bool { return false })
	}
	return err
}
