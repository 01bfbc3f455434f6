package mpi

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// A Status describes a message that was received.
type Status struct {
	Source, Tag int
	Count       int // elements received, which may be fewer than the buffer holds
}

// Send sends buf to rank dest, and returns when buf may be changed. That may or
// may not be before dest receives it.
func Send[T any](c *Comm, buf []T, dest, tag int) error {
	t := transfer{call: "Send", verb: libmpi.Send, comm: c, peer: dest, tag: tag}
	view(&t.buffer, buf)
	if t.bad == nil && uint(dest) < uint(c.Size()) && uint(tag) <= uint(maxTag) && c.hold(t.call) == nil {
		sent, err := libmpi.SendSmall(c.handle, t.bytes, dest, tag)
		c.release()
		if sent {
			return during(t.call, err)
		}
	}
	_, err := t.run(context.Background())
	return err
}

// Ssend is like [Send], but returns only once dest has begun to receive.
func Ssend[T any](c *Comm, buf []T, dest, tag int) error {
	t := transfer{call: "Ssend", verb: libmpi.Ssend, comm: c, peer: dest, tag: tag}
	view(&t.buffer, buf)
	_, err := t.run(context.Background())
	return err
}

// Recv receives a message into buf. The source may be [AnySource], and the tag
// [AnyTag]. A message longer than buf is an [ErrTruncate].
//
// If ctx ends first, Recv returns its error and leaves the message for a later
// receive. A message that has begun to arrive by then is returned as usual.
func Recv[T any](ctx context.Context, c *Comm, buf []T, source, tag int) (Status, error) {
	t := transfer{call: "Recv", verb: libmpi.Recv, comm: c, peer: source, tag: tag}
	view(&t.buffer, buf)
	return t.run(ctx)
}

// Isend starts a [Send].
func Isend[T any](c *Comm, buf []T, dest, tag int) (*Request, error) {
	t := transfer{call: "Isend", verb: libmpi.Send, comm: c, peer: dest, tag: tag}
	view(&t.buffer, buf)
	return t.start()
}

// Issend starts an [Ssend].
func Issend[T any](c *Comm, buf []T, dest, tag int) (*Request, error) {
	t := transfer{call: "Issend", verb: libmpi.Ssend, comm: c, peer: dest, tag: tag}
	view(&t.buffer, buf)
	return t.start()
}

// Irecv starts a [Recv].
func Irecv[T any](c *Comm, buf []T, source, tag int) (*Request, error) {
	t := transfer{call: "Irecv", verb: libmpi.Recv, comm: c, peer: source, tag: tag}
	view(&t.buffer, buf)
	return t.start()
}

// Sendrecv sends and receives at once, so that a ring of ranks cannot deadlock.
// The buffers may be the same slice, as with MPI_Sendrecv_replace. ctx can
// withdraw only the receive.
func Sendrecv[S, R any](ctx context.Context, c *Comm, send []S, dest, sendTag int, recv []R, source, recvTag int) (Status, error) {
	out := transfer{call: "Sendrecv", verb: libmpi.Send, comm: c, buffer: bufferOf(send), peer: dest, tag: sendTag}
	in := transfer{call: "Sendrecv", verb: libmpi.Recv, comm: c, buffer: bufferOf(recv), peer: source, tag: recvTag}
	if _, _, err := in.address(); err != nil {
		return Status{}, err
	}
	if err := checkContext(ctx, in.call); err != nil {
		return Status{}, err
	}
	if overlaps(out.bytes, in.bytes) {
		out.bytes = bytes.Clone(out.bytes)
	}
	sending, err := out.start()
	if err != nil {
		return Status{}, err
	}
	status, err := in.run(ctx)
	return status, errors.Join(err, await(sending, nil))
}

// A transfer is one send or receive.
type transfer struct {
	call string
	verb libmpi.Verb
	comm *Comm
	buffer
	peer, tag int
	fence     libmpi.Fence // around the buffer of a pending receive
}

func (t *transfer) receives() bool { return t.verb == libmpi.Recv || t.verb == libmpi.Mrecv }

// address checks the arguments, and returns the peer and the tag in MPI's numbers.
func (t *transfer) address() (peer, tag int, err error) {
	if err := t.check(t.call); err != nil {
		return 0, 0, err
	}
	if t.comm.isNull() {
		return 0, 0, errNullComm(t.call)
	}
	peer, tag = t.peer, t.tag
	if tag == AnyTag && t.receives() {
		tag = libmpi.AnyTag
	} else if tag < 0 || tag > maxTag {
		return 0, 0, refuse(t.call, ErrTag, "tag %s is outside 0..%d", spell(tag), maxTag)
	}
	if peer == AnySource && t.receives() {
		peer = libmpi.AnySource
	} else if uint(peer) >= uint(t.comm.size) && peer != ProcNull {
		err = t.comm.checkRank(t.call, ErrRank, "rank", peer)
	}
	return peer, tag, err
}

var fromProcNull = libmpi.Outcome{Done: true, Source: ProcNull, Tag: AnyTag}

// post starts the transfer and polls it. If it is still pending, the communicator is left held, and the fence up.
func (t *transfer) post(out *libmpi.Outcome, patience time.Duration) error {
	peer, tag, err := t.address()
	if err == nil {
		err = t.comm.hold(t.call)
	}
	if err != nil {
		return err
	}
	if t.receives() {
		t.fence, err = libmpi.Raise(t.bytes)
	}
	if peer == ProcNull || err != nil {
		*out = fromProcNull
	} else {
		err = out.Transfer(t.verb, t.comm.handle, t.bytes, peer, tag, patience)
	}
	if out.Done {
		t.fence.Lower()
		t.comm.release()
	}
	return t.explain(out, err)
}

// explain returns the error of a transfer, which may be nil.
func (t *transfer) explain(out *libmpi.Outcome, err error) error {
	switch {
	case err != nil:
		return during(t.call, err)
	case out.Cancelled:
		return during(t.call, ErrCancelled)
	case t.receives() && t.unit > 1 && out.Bytes%t.unit != 0:
		return refuse(t.call, ErrType, "rank %d sent %d bytes with tag %d, which is not a whole number of %d-byte elements",
			out.Source, out.Bytes, out.Tag, t.unit)
	}
	return nil
}

func (t *transfer) status(out *libmpi.Outcome, err error) Status {
	if err != nil || !t.receives() {
		return Status{}
	}
	return Status{out.Source, out.Tag, out.Bytes / t.unit}
}

func (t *transfer) start() (*Request, error) {
	var out libmpi.Outcome
	// Most small sends are done at once, and then need no pinning. Other calls are
	// not tested, since MPI would use the test to copy large messages that have arrived.
	patience := libmpi.NoTest
	if t.verb == libmpi.Send && len(t.bytes) <= libmpi.SmallBytes {
		patience = 0
	}
	return t.request(&out, t.post(&out, patience))
}

// request wraps a transfer that has been posted.
func (t *transfer) request(out *libmpi.Outcome, err error) (*Request, error) {
	if err != nil {
		return nil, err
	}
	if out.Done {
		return &Request{transfer: *t, done: true, status: t.status(out, nil)}, nil
	}
	return track(&Request{transfer: *t, handle: out.Pending}), nil
}

// run is the blocking form. Most calls end within post, with nothing allocated or pinned.
func (t *transfer) run(ctx context.Context) (Status, error) {
	if err := checkContext(ctx, t.call); err != nil {
		return Status{}, err
	}
	var out libmpi.Outcome
	var err error
	if spinner.take() {
		spinner.step(len(t.bytes))
		err = t.post(&out, sliceFor(len(t.bytes)))
		spinner.drop()
	} else {
		err = t.post(&out, 0)
	}
	if out.Done || err != nil {
		return t.status(&out, err), err
	}
	return t.finish(ctx, out.Pending)
}

// spare holds the requests of blocking calls that neither the poller nor drain has seen.
var spare = sync.Pool{New: func() any { return new(Request) }}

// finish waits for a posted transfer, or withdraws it when ctx ends.
func (t *transfer) finish(ctx context.Context, handle libmpi.Handle) (Status, error) {
	r := spare.Get().(*Request)
	r.mu.Lock()
	r.transfer, r.handle, r.done, r.cancelled = *t, handle, false, false
	track(r)
	r.mu.Unlock()

	if !r.wait(ctx) {
		r.Cancel()
		r.wait(context.Background())
	}
	status, err := r.status, r.err
	if errors.Is(err, ErrCancelled) && ctx.Err() != nil {
		err = during(t.call, ctx.Err())
	}
	if !r.watched && !draining.Load() {
		spare.Put(r)
	}
	return status, err
}
