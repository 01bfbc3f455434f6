package mpi

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
)

// An Envelope describes a message that has not been received yet.
type Envelope struct {
	Source, Tag int
	Bytes       int // under [Init], without the padding of structs
}

// A Message has been matched by a probe, so that no other receive can take it.
// It must be received, once, with [Mrecv] or [Imrecv].
type Message struct {
	Envelope
	comm   *Comm // held until the message is received
	handle libmpi.Handle
	bytes  int // beyond the reach of callers, unlike Bytes
	taken  atomic.Bool
}

// Probe waits for a message and describes it, leaving it to be received. Another
// goroutine may then receive it first; [Comm.Mprobe] has no such race.
func (c *Comm) Probe(ctx context.Context, source, tag int) (Envelope, error) {
	m, err := c.awaitProbe(ctx, "Probe", source, tag, false)
	if err != nil {
		return Envelope{}, err
	}
	return m.Envelope, nil
}

// Iprobe is like [Comm.Probe], but reports at once whether there is a message.
func (c *Comm) Iprobe(source, tag int) (envelope Envelope, found bool, err error) {
	m, err := c.probe("Iprobe", source, tag, false, 0)
	if m == nil {
		return Envelope{}, false, err
	}
	return m.Envelope, true, nil
}

// Mprobe waits for a message and matches it. If ctx ends first, no message is lost.
func (c *Comm) Mprobe(ctx context.Context, source, tag int) (*Message, error) {
	return c.awaitProbe(ctx, "Mprobe", source, tag, true)
}

// Improbe is like [Comm.Mprobe], but returns nil at once if there is no message.
func (c *Comm) Improbe(source, tag int) (*Message, error) {
	return c.probe("Improbe", source, tag, true, 0)
}

// probe returns nil if it finds nothing.
func (c *Comm) probe(call string, source, tag int, match bool, patience time.Duration) (*Message, error) {
	t := transfer{call: call, verb: libmpi.Recv, comm: c, peer: source, tag: tag}
	var prepared progress.Transfer
	err := t.prepare(&prepared)
	if err != nil {
		return nil, err
	}
	out := libmpi.Outcome{Done: true, Source: ProcNull, Tag: AnyTag}
	if source != ProcNull {
		out, err = libmpi.Probe(c.handle, prepared.Peer, prepared.Tag, match, patience)
	}
	found := out.Done && err == nil
	if !found || !match {
		c.release()
	}
	if !found {
		return nil, during(call, err)
	}
	return &Message{Envelope: Envelope{out.Source, out.Tag, out.Bytes}, comm: c, handle: out.Pending, bytes: out.Bytes}, nil
}

func (c *Comm) awaitProbe(ctx context.Context, call string, source, tag int, match bool) (m *Message, err error) {
	if ctx == nil {
		return nil, errNilContext(call)
	}
	progress.WaitFor(ctx, func(patience time.Duration) (end bool) {
		if err = during(call, ctx.Err()); err == nil {
			m, err = c.probe(call, source, tag, match, patience)
		}
		return m != nil || err != nil
	}, func() (woken func()) { return c.session.checker.Park(ctx, c.targetOf(true, source, tag)) })
	return m, err
}

// Mrecv receives a matched message. If it does not fit buf, or is not a whole
// number of elements, that is an error, and it can still be received.
func Mrecv[T any](m *Message, buf []T) (Status, error) { return m.receive("Mrecv", bufferOf(buf)) }

// Imrecv starts an [Mrecv].
func Imrecv[T any](m *Message, buf []T) (*Request, error) { return m.start("Imrecv", bufferOf(buf)) }

// RecvAlloc is like [Recv] for a message of unknown length, which it returns in a new slice.
func RecvAlloc[T any](ctx context.Context, c *Comm, source, tag int) ([]T, Status, error) {
	const call = "RecvAlloc"
	element := bufferOf[T](nil)
	if err := element.check(call); err != nil {
		return nil, Status{}, err
	}
	m, err := c.awaitProbe(ctx, call, source, tag, true)
	if err != nil {
		return nil, Status{}, err
	}
	of, err := m.datatype(call, element)
	if err != nil {
		return nil, Status{}, err
	}
	buf := make([]T, (of.InMemory(m.bytes)+element.unit-1)/element.unit)
	m.bytes = 0 // the caller never sees m, so even a message that ends mid-element must pass the checks
	status, err := m.receive(call, bufferOf(buf))
	if err != nil {
		return nil, Status{}, err
	}
	return buf, status, nil
}

func (m *Message) receive(call string, b *buffer) (Status, error) {
	r, err := m.start(call, b)
	if err != nil {
		return Status{}, err
	}
	return r.Wait(context.Background())
}

func (m *Message) start(call string, b *buffer) (*Request, error) {
	if m == nil || m.comm == nil {
		return nil, refuse(call, ErrArg, "the message is nil, or does not come from Mprobe or Improbe")
	}
	t := transfer{call: call, verb: libmpi.Mrecv, comm: m.comm, buffer: *b, peer: m.Source, tag: m.Tag}
	if err := b.check(call); err != nil {
		return nil, err
	}
	of, err := m.datatype(call, b)
	if err != nil {
		return nil, err
	}
	bytes := of.InMemory(m.bytes)
	if bytes > len(b.bytes) {
		return nil, refuse(call, ErrTruncate, "the message has %d bytes, but the buffer holds %d", bytes, len(b.bytes))
	}
	if _, err := statusOf(call, b.unit, progress.Result{Source: int32(m.Source), Tag: int32(m.Tag), Bytes: bytes}); err != nil {
		return nil, err
	}
	if m.taken.Swap(true) {
		return nil, refuse(call, ErrArg, "the message has been received already")
	}
	if m.handle == 0 {
		t.peer = ProcNull
	}
	return t.post(&progress.Transfer{Verb: libmpi.Mrecv, Comm: m.handle, Buffer: b.bytes, Element: of})
}

// datatype returns the one with which a buffer would receive the message.
func (m *Message) datatype(call string, b *buffer) (libmpi.Element, error) {
	if !m.comm.session.matchesC {
		return libmpi.Element{}, nil
	}
	return b.datatypeInC(call)
}
