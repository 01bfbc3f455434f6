package mpi

import (
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// Put copies buf into a rank's part of the window, from element at on. Like every
// one-sided call it needs an epoch, and is complete only after the next fence,
// flush or unlock; see [RemoteWindow]. With the rank [ProcNull] it does nothing.
func Put[T any](w *RemoteWindow[T], buf []T, rank, at int) error {
	return w.state().start(&access{call: "Put", verb: libmpi.Put, buffer: *bufferOf(buf), rank: rank, target: Span(at, len(buf))})
}

// Get fills buf from a rank's part of the window, from element at on.
func Get[T any](w *RemoteWindow[T], buf []T, rank, at int) error {
	return w.state().start(&access{call: "Get", verb: libmpi.Get, buffer: *bufferOf(buf), rank: rank, target: Span(at, len(buf))})
}

// Accumulate is like [Put], but combines each element with the one that is there,
// atomically; in an array, each number is atomic by itself. MPI takes only its own operations here, so
// whether [Min] or [Max] keeps a NaN is up to the library, and those on integers that it gets wrong are an [ErrOp].
func Accumulate[T any](w *RemoteWindow[T], buf []T, rank, at int, op Op) error {
	return w.state().start(&access{call: "Accumulate", verb: libmpi.Accumulate, buffer: *bufferOf(buf), rank: rank, target: Span(at, len(buf)), op: op})
}

// PutView is [Put] from the elements that v picks of buf, to as many that target picks of a rank's part.
func PutView[T any](w *RemoteWindow[T], buf []T, v View, rank int, target View) error {
	return w.state().start(&access{call: "PutView", verb: libmpi.Put, buffer: *bufferOf(buf), view: v, rank: rank, target: target})
}

// GetView is [Get] with views, as [PutView] is Put.
func GetView[T any](w *RemoteWindow[T], buf []T, v View, rank int, target View) error {
	return w.state().start(&access{call: "GetView", verb: libmpi.Get, buffer: *bufferOf(buf), view: v, rank: rank, target: target})
}

// AccumulateView is [Accumulate] with views, as [PutView] is Put.
func AccumulateView[T any](w *RemoteWindow[T], buf []T, v View, rank int, target View, op Op) error {
	return w.state().start(&access{call: "AccumulateView", verb: libmpi.Accumulate, buffer: *bufferOf(buf), view: v, rank: rank, target: target, op: op})
}

// FetchAndOp is an [Accumulate] of one value that also fetches the element as it
// was. That is in *old once the call is complete. With [NoOp] it only reads.
func FetchAndOp[T any](w *RemoteWindow[T], value T, old *T, rank, at int, op Op) error {
	return w.state().start(&access{call: "FetchAndOp", verb: libmpi.FetchAndOp, buffer: *bufferOf([]T{value}), result: bytesAt(old), rank: rank, target: Span(at, 1), op: op})
}

// CompareAndSwap atomically replaces an element by value if it equals compare. The
// element as it was is in *old once the call is complete. T is a boolean or an integer.
func CompareAndSwap[T Reducible](w *RemoteWindow[T], value, compare T, old *T, rank, at int) error {
	return w.state().start(&access{call: "CompareAndSwap", verb: libmpi.CompareAndSwap, buffer: *bufferOf([]T{value, compare}), result: bytesAt(old), rank: rank, target: Span(at, 1)})
}

func bytesAt[T any](p *T) []byte {
	if p == nil {
		return nil
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(p)), unsafe.Sizeof(*p))
}

// An access is one one-sided call, as the caller gave it.
type access struct {
	call string
	verb libmpi.RemoteVerb
	buffer
	view, target View
	result       []byte
	rank         int
	op           Op
}

func (w *epochs) start(a *access) error {
	if w.comm != nil && a.rank == ProcNull {
		return nil
	}
	if err := w.checkRank(a.call, a.rank); err != nil {
		return err
	}
	call := libmpi.Remote{Verb: a.verb, Window: w.handle, Result: a.result, Rank: a.rank}
	if err := a.translate(&call, w.lengths[a.rank]); err != nil {
		return err
	}
	if err := a.avoid(w.faults, &call.Origin); err != nil {
		return err
	}
	return w.access(a.call, &call)
}

// avoid refuses a call that the library would get wrong.
func (a *access) avoid(faults libmpi.WindowFaults, origin *libmpi.Buffer) error {
	switch swaps := a.verb == libmpi.CompareAndSwap; {
	case swaps && faults.Swaps:
		return refuse(a.call, ErrWin, "Open MPI 4 can crash in this call; run with OMPI_MCA_osc=sm,ucx")
	case swaps && faults.NarrowSwaps && a.unit < 4:
		return refuse(a.call, ErrType, "over UCX, Open MPI 4 cannot swap elements of type %v; use int32 or int64", a.element)
	case faults.PaddedPairs && (a.op == MinLoc || a.op == MaxLoc) && origin.Element.Bytes > 8 && origin.Len() > origin.Element.Bytes:
		return refuse(a.call, ErrType, "over UCX, Open MPI crashes in %v of several Locs with 64-bit values; pass one at a time", a.op)
	}
	return nil
}

// translate checks the call against the length of the target's part, and puts it in MPI's terms.
func (a *access) translate(to *libmpi.Remote, length int) (err error) {
	of := a.inC()
	if a.verb != libmpi.Put && a.verb != libmpi.Get {
		if of, to.Op, err = a.atomic(); err != nil {
			return err
		}
	}
	if a.verb == libmpi.FetchAndOp && !a.isWord() {
		to.Verb = libmpi.GetAccumulate
	}
	if to.Origin, err = a.pick(a.call, a.view, of, a.verb == libmpi.Get); err != nil {
		return err
	}
	target, err := a.target.within(a.call, array{"the target's part", length, ErrRMARange, a.verb != libmpi.Get})
	if err != nil {
		return err
	}
	if n := to.Origin.Len() / a.unit; n != target.Len && a.verb != libmpi.CompareAndSwap {
		return refuse(a.call, ErrCount, "the call has %d elements on this rank, but %d at the target", n, target.Len)
	}
	to.At = target.Start
	to.Target, err = layoutOf(a.call, &target, of, a.unit)
	return err
}

// isWord reports whether the element is an integer of 32 or 64 bits. Over UCX, Open MPI hands
// MPI_Fetch_and_op to the network, which adds any element as such an integer, or does nothing.
func (a *access) isWord() bool {
	operand, family := reducedAs(a.element)
	return family == integers && a.unit >= 4 && a.unit == operand.Bytes
}

// atomic returns the datatype and the operation of a call that combines or compares.
func (a *access) atomic() (of libmpi.Element, op libmpi.Handle, err error) {
	of, family := reducedAs(a.element)
	switch {
	case a.verb != libmpi.Accumulate && a.result == nil:
		err = refuse(a.call, ErrArg, "the pointer for the old element is nil")
	case a.verb == libmpi.CompareAndSwap:
		if family&(booleans|integers) == 0 {
			err = refuse(a.call, ErrType, "MPI compares only booleans and integers, not %v", a.element)
		}
	case family == 0:
		err = errOp(a.call, a.op, a.element)
	case a.op == Replace:
		op = libmpi.Replace
	case a.op == NoOp && a.verb == libmpi.FetchAndOp:
		op = libmpi.NoOp
	case !a.op.combines(family):
		err = errOp(a.call, a.op, a.element)
	default:
		if op = *ops[a.op].handle; libmpi.AccumulatesWrongly(op, of.Type) {
			err = refuse(a.call, ErrOp, "this MPI may get %v of %v wrong; use int32 or int64", a.op, a.element)
		}
	}
	return of, op, err
}
