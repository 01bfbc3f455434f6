package mpi

import (
	"bytes"
	"context"
	"math"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
	"github.com/millrace-hpc/millrace/mpi/internal/checker"
)

// A plan is a collective whose arguments are being checked. It keeps the first
// fault, after which its methods do nothing, so that they can follow each other.
type plan struct {
	progress.Collective
	call string
	comm *Comm
	// inC is the datatype that C would use, where the call must match C's.
	inC libmpi.Element
	// asRequest has the blocking form start the nonblocking one, and wait.
	asRequest bool
	neighbors *neighborhood // nil unless the call is among them
	noted     checker.Call
	err       error
}

// begin fills the zero plan. A plan is built in place, since copying one would show in the time of a short call.
func (p *plan) begin(call string, kind libmpi.Kind, c *Comm, send, recv *buffer) *plan {
	p.call, p.comm, p.err = call, c, recv.check(call)
	if c.isNull() {
		p.comm, p.err = &loneRank, errNullComm(call)
	}
	p.Kind, p.Send, p.Recv, p.Unit = kind, send.bytes, recv.bytes, recv.unit
	p.noted.Element = recv.element
	if p.comm.session.matchesC && p.err == nil {
		p.inC, p.err = recv.datatypeInC(call)
	}
	return p
}

// loneRank stands in for a nil communicator, so that the checks that follow its refusal can run.
var loneRank = Comm{session: new(session), size: 1}

func (p *plan) refuse(class ErrorClass, format string, args ...any) {
	if p.err == nil {
		p.err = refuse(p.call, class, format, args...)
	}
}

// rooted sets the root, and reports whether this rank is it.
func (p *plan) rooted(root int) bool {
	p.Root, p.noted.Root, p.noted.Rooted = root, root, true
	if p.err == nil {
		p.err = p.comm.checkRank(p.call, ErrRoot, "root", root)
	}
	return root == p.comm.rank
}

// holds requires that a buffer has a number of elements.
func (p *plan) holds(name string, b []byte, want int, why string) {
	if len(b) != want*p.Unit {
		p.refuse(ErrCount, "%s has %d elements, but must have %d: %s", name, len(b)/p.Unit, want, why)
	}
}

// inPlaceIf makes the call in place if part is the n elements of whole from at.
// Any other overlap is refused.
func (p *plan) inPlaceIf(part, whole []byte, at, n int) {
	if p.err != nil || !libmpi.Overlap(part, whole) {
		return
	}
	if p.InPlace = identical(part, whole[at*p.Unit:][:n*p.Unit]); !p.InPlace {
		p.refuse(ErrBuffer, "send and recv overlap; to work in place, one must be elements %d to %d of the other", at, at+n-1)
	}
}

// separate copies send if it overlaps recv, to avoid MPI's in-place form. That
// form may be another algorithm, which all ranks or none must then use, and no
// rank can tell whether the others do.
func (p *plan) separate() {
	if p.err == nil && libmpi.Overlap(p.Send, p.Recv) {
		p.Send, p.InPlace = bytes.Clone(p.Send), false
	}
}

// separateUnlessInC is separate for a call whose in-place form C's ranks may be
// using. It is then the program that must have all ranks or none work in place.
func (p *plan) separateUnlessInC() {
	if !p.InPlace || !p.comm.session.matchesC {
		p.separate()
	}
}

// sameShape requires that recv is as long as send, and is either send or apart from it.
func (p *plan) sameShape() {
	if identical(p.Send, p.Recv) { // the usual cases, made short
		p.InPlace = true
	} else if len(p.Send) != len(p.Recv) || libmpi.Overlap(p.Send, p.Recv) {
		n := len(p.Send) / p.Unit
		p.holds("recv", p.Recv, n, "as many as send")
		p.inPlaceIf(p.Send, p.Recv, 0, n)
	}
}

// evenShares requires that whole has a share as long as part for each rank.
func (p *plan) evenShares(name string, whole, part []byte) {
	n := len(part) / p.Unit
	p.holds(name, whole, p.comm.size*n, "a share for each rank")
	p.inPlaceIf(part, whole, p.comm.rank*n, n)
}

// narrow refuses a count that MPI must be given as an int.
func (p *plan) narrow(n int) int {
	if n > math.MaxInt32 {
		p.refuse(ErrCount, "%d elements are more than the %d that this call can count", n, math.MaxInt32)
		return 0
	}
	return n
}

// moves makes the call move some bytes for each rank.
func (p *plan) moves(bytes int) {
	p.noted.Count = bytes / p.Unit
	if p.Count = bytes; p.inC.Type != 0 {
		p.Type, p.Count = p.inC.Type, bytes/p.inC.Bytes
	}
}

// countElements makes the call count in elements and not in bytes, with b as this rank's share.
func (p *plan) countElements(b []byte) {
	p.Count = p.countable(len(b) / p.Unit)
	if p.Type = p.inC.Type; p.err == nil && p.inC.Bytes != p.Unit {
		p.Type, p.err = p.comm.session.elementType(p.inC, p.Unit)
		p.err = during(p.call, p.err)
	}
}

// run is the blocking form.
func (p *plan) run() error {
	if p.err != nil {
		return p.err
	}
	if !p.comm.session.oversubscribed && !p.asRequest {
		return p.comm.inTurn(p.call, p.note(false), func() error {
			p.account()
			return p.comm.turn.caller.Run(&p.Collective, p.comm.handle)
		})
	}
	var r *Request
	err := p.comm.inTurn(p.call, p.note(false), func() (err error) {
		r, err = p.post()
		r.pending.Wait(context.Background(), nil)
		return err
	})
	if err != nil {
		return err
	}
	_, err = r.result()
	return err
}

// start is the nonblocking form.
func (p *plan) start() (r *Request, err error) {
	if p.err != nil {
		return nil, p.err
	}
	if err := p.comm.inTurn(p.call, p.note(true), func() (err error) {
		r, err = p.post()
		return err
	}); err != nil {
		return nil, err
	}
	return r, nil
}

// post starts the collective, while the caller has the turn. Even with an
// error there is a request, which ends when MPI has let go of the buffers.
func (p *plan) post() (*Request, error) {
	if p.Kind == libmpi.Allreduce && p.comm.size >= 4 && libmpi.Loaded().Family == libmpi.OpenMPIFamily {
		p.separateUnlessInC() // from four ranks on, its MPI_Iallreduce has another algorithm for working in place
	}
	p.comm.users.Add(1) // the turn's hold keeps this above zero
	r, label := new(Request), progress.Label{Call: p.call, Collective: true, Need: uint8(p.noted.Need())}
	if p.account(); p.comm.log != nil {
		label.Tag = int32(p.comm.log.Started())
	}
	return r, p.Start(&r.pending, p.comm.handle, (*requestOwner)(p.comm), label)
}
