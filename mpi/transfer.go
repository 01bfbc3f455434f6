package mpi

import (
	"cmp"
	"context"
	"errors"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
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
	// MPICH holds a send to this rank itself until it is received, and nothing could end that wait.
	if !t.bad && uint(dest) < uint(c.Size()) && dest != c.rank && !c.session.matchesC && uint(tag) <= uint(c.session.maxTag) && c.hold(t.call) == nil {
		c.log.Use()
		sent, err := progress.SendSmall(c.handle, t.bytes, dest, tag)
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
	out := transfer{call: "Sendrecv", verb: libmpi.Send, comm: c, buffer: *bufferOf(send), peer: dest, tag: sendTag}
	in := transfer{call: "Sendrecv", verb: libmpi.Recv, comm: c, buffer: *bufferOf(recv), peer: source, tag: recvTag}
	return sendrecv(ctx, &out, &in)
}

func sendrecv(ctx context.Context, out, in *transfer) (Status, error) {
	if err := in.translate(new(progress.Transfer)); err != nil {
		return Status{}, err
	}
	if err := checkContext(ctx, in.call); err != nil {
		return Status{}, err
	}
	if libmpi.Overlap(out.bytes, in.bytes) {
		out.bytes, out.layout = (&libmpi.Buffer{Bytes: out.bytes, Layout: out.layout}).Packed(), nil
	}
	sending, err := out.start()
	if err != nil {
		return Status{}, err
	}
	status, err := in.run(ctx)
	return status, errors.Join(err, await(sending, nil))
}

// A transfer is one send or receive, as the caller gave it.
type transfer struct {
	call string
	verb libmpi.Verb
	comm *Comm
	buffer
	peer, tag int

	// These come from a view.
	layout *libmpi.Layout
	fault  error
}

// translate checks the arguments, and puts them in MPI's numbers. A peer of ProcNull stays as it is.
func (t *transfer) translate(to *progress.Transfer) error {
	if err := t.check(t.call); err != nil {
		return err
	}
	if t.fault != nil {
		return t.fault
	}
	if t.comm.isNull() {
		return errNullComm(t.call)
	}
	to.Verb, to.Comm, to.Buffer, to.Layout, to.Peer, to.Tag = t.verb, t.comm.handle, t.bytes, t.layout, t.peer, t.tag
	if t.comm.session.matchesC {
		var err error
		if to.Element, err = t.datatypeInC(t.call); err != nil {
			return err
		}
		if t.layout != nil {
			t.layout.Element = to.Element
		}
	} else if t.layout != nil {
		to.Element = t.layout.Element
	}
	if maxTag := t.comm.session.maxTag; t.tag == AnyTag && to.Receives() {
		to.Tag = libmpi.AnyTag
	} else if t.tag < 0 || t.tag > maxTag {
		return refuse(t.call, ErrTag, "tag %s is outside 0..%d", spell(t.tag), maxTag)
	}
	if t.peer == AnySource && to.Receives() {
		to.Peer = libmpi.AnySource
	} else if uint(t.peer) >= uint(t.comm.size) && t.peer != ProcNull {
		return t.comm.checkRank(t.call, ErrRank, "rank", t.peer)
	}
	return nil
}

// prepare translates the transfer, and holds its communicator.
func (t *transfer) prepare(to *progress.Transfer) error {
	if err := t.translate(to); err != nil {
		return err
	}
	return t.comm.hold(t.call)
}

// receivedUnit returns the size of an element for a receive, and zero for a send.
func (t *transfer) receivedUnit() int {
	if t.verb == libmpi.Recv || t.verb == libmpi.Mrecv {
		return t.unit
	}
	return 0
}

var fromProcNull = progress.Result{Source: ProcNull, Tag: AnyTag}

// statusOf turns the result of a transfer into what its call returns. unit is zero for a send.
func statusOf(call string, unit int, r progress.Result) (Status, error) {
	switch {
	case r.Err != nil:
		return Status{}, during(call, r.Err)
	case unit == 0:
		return Status{}, nil
	case r.Bytes%unit != 0:
		return Status{}, refuse(call, ErrType, "rank %d sent %d bytes with tag %d, which is not a whole number of %d-byte elements",
			r.Source, r.Bytes, r.Tag, unit)
	}
	return Status{int(r.Source), int(r.Tag), r.Bytes / unit}, nil
}

// start is the nonblocking form.
func (t *transfer) start() (*Request, error) {
	var prepared progress.Transfer
	if err := t.prepare(&prepared); err != nil {
		return nil, err
	}
	return t.post(&prepared)
}

// label fills l in place, since copying it would show in the time of a short message.
func (t *transfer) label(l *progress.Label) {
	l.Call, l.Unit, l.Peer, l.Tag = t.call, int32(t.receivedUnit()), int32(t.peer), int32(t.tag)
}

// post starts a prepared transfer, whose request takes over the hold on the communicator.
func (t *transfer) post(prepared *progress.Transfer) (*Request, error) {
	t.comm.log.Use()
	t.label(&prepared.Label)
	r, owner := new(Request), (*requestOwner)(t.comm)
	if t.peer == ProcNull {
		r.pending.End(fromProcNull, owner, prepared.Label)
	} else if prepared.Start(&r.pending, owner) {
		if err := r.pending.Result().Err; err != nil {
			return nil, err
		}
	}
	return r, nil
}

// run is the blocking form.
func (t *transfer) run(ctx context.Context) (Status, error) {
	if err := checkContext(ctx, t.call); err != nil {
		return Status{}, err
	}
	var prepared progress.Transfer
	if err := t.prepare(&prepared); err != nil {
		return Status{}, err
	}
	if t.peer == ProcNull {
		t.comm.release()
		return statusOf(t.call, t.receivedUnit(), fromProcNull)
	}
	t.comm.log.Use()
	result := prepared.Run(ctx, func() (woken func()) {
		return t.comm.session.checker.Park(ctx, t.comm.targetOf(t.verb == libmpi.Recv, t.peer, t.tag))
	})
	t.comm.release()
	if result.Err == ErrCancelled { //nolint:errorlint // it is never wrapped
		result.Err = cmp.Or(ctx.Err(), result.Err) // shutdown too withdraws a receive
	}
	return statusOf(t.call, t.receivedUnit(), result)
}
