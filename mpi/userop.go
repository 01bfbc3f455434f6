package mpi

import (
	"cmp"
	"reflect"
	"slices"
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/panics"
)

// A UserOp combines elements of any type with a Go function. Types that cannot be
// in a buffer, such as maps, travel as values do.
//
// If Func panics, the call fails on every rank, and recv is undefined. Under [Init]
// the ranks are not told of each other's panics, so one that gets the error must abort the job.
type UserOp[T any] struct {
	// Func must be associative, and must not call this package. It may change and return a, which
	// comes from lower ranks than b. MPI calls it from whichever thread is polling, so it may run on
	// another goroutine while the call lasts, and must not wait for one that calls this package.
	Func func(a, b T) T
	// Commutative lets MPI take the ranks in any order, which can be quicker.
	Commutative bool
}

// ReduceFunc is [Reduce] with a Go function.
func ReduceFunc[T any](c *Comm, send, recv []T, op UserOp[T], root int) error {
	return op.reduce("ReduceFunc", c, libmpi.Reduce, send, recv, root)
}

// AllreduceFunc is [Allreduce] with a Go function.
func AllreduceFunc[T any](c *Comm, send, recv []T, op UserOp[T]) error {
	return op.reduce("AllreduceFunc", c, libmpi.Allreduce, send, recv, 0)
}

// ScanFunc is [Scan] with a Go function.
func ScanFunc[T any](c *Comm, send, recv []T, op UserOp[T]) error {
	return op.reduce("ScanFunc", c, libmpi.Scan, send, recv, 0)
}

// ExscanFunc is [Exscan] with a Go function.
func ExscanFunc[T any](c *Comm, send, recv []T, op UserOp[T]) error {
	return op.reduce("ExscanFunc", c, libmpi.Exscan, send, recv, 0)
}

// A userReduction is one call with a UserOp.
type userReduction[T any] struct {
	UserOp[T]
	call       string
	comm       *Comm
	kind       libmpi.Kind
	send, recv []T
	root       int
	failure    error // on this rank alone, which must still take its part
}

func (op UserOp[T]) reduce(call string, c *Comm, kind libmpi.Kind, send, recv []T, root int) (err error) {
	defer rename(call, &err)
	switch {
	case c.isNull():
		return errNullComm(call)
	case op.Func == nil:
		return refuse(call, ErrOp, "the UserOp has no Func")
	case len(recv) != len(send) && (kind != libmpi.Reduce || root == c.rank):
		return refuse(call, ErrCount, "recv has %d elements, but must have %d: as many as send", len(recv), len(send))
	}
	r := userReduction[T]{UserOp: op, call: call, comm: c, kind: kind, send: send, recv: recv, root: root}
	if isElement[T]() {
		err = r.inMPI()
	} else {
		err = r.inGo()
	}
	if err != nil || c.session.matchesC {
		return cmp.Or(err, during(call, r.failure))
	}
	return c.agree(call, r.failure)
}

func (r *userReduction[T]) inMPI() error {
	var p plan
	if send, recv := bufferOf(r.send), bufferOf(r.recv); r.kind == libmpi.Reduce {
		p.reduce(r.call, r.comm, send, recv, reduction{}, r.root)
	} else {
		p.reduceEverywhere(r.call, r.comm, r.kind, send, recv, reduction{})
	}
	if p.err != nil {
		return p.err
	}
	if p.noted.Args = "a UserOp"; r.Commutative {
		p.noted.Args = "a commutative UserOp"
	}
	combine := libmpi.Combine(r.combine)
	if p.inC.Padding > 0 {
		combine = sparingPadding(reflect.TypeFor[T](), combine)
	}
	return during(r.call, p.Combining(combine, r.Commutative, p.run))
}

func (r *userReduction[T]) combine(in, inout unsafe.Pointer, n int) {
	from, to := unsafe.Slice((*T)(in), n), unsafe.Slice((*T)(inout), n)
	r.guard(func() {
		for i := range to {
			to[i] = r.Func(from[i], to[i])
		}
	})
}

func (r *userReduction[T]) guard(combine func()) {
	if r.failure == nil {
		r.failure = panics.Catch(func() error { combine(); return nil })
	}
}

// gatheredBytes bounds what inGo holds of all the ranks' elements at a time.
const gatheredBytes = 16 << 20

// inGo is for a type that MPI cannot hold. It gathers the values onto each rank that has a result, and folds them there.
func (r *userReduction[T]) inGo() error {
	c, send := r.comm, r.send
	ranks := c.size // that count towards this rank's result
	switch {
	case r.kind == libmpi.Scan:
		ranks = c.rank + 1
	case r.kind == libmpi.Exscan:
		ranks = c.rank
	case r.kind == libmpi.Reduce && c.rank != r.root:
		ranks = 0
	}
	step := max(gatheredBytes/c.size/max(int(unsafe.Sizeof(send[0])), 1), 1)
	if len(send) > step {
		send = slices.Clone(send) // recv may overlap it
	}
	for at := 0; at == 0 || at < len(send); at += step {
		piece := send[at:min(at+step, len(send))]
		pieces, err := r.gather(piece)
		if err != nil {
			return err
		}
		if rank := slices.IndexFunc(pieces, func(p []T) bool { return len(p) != len(piece) }); rank >= 0 {
			r.failure = refuse(r.call, ErrCount, "rank %d has another number of elements than the %d here", rank, len(send))
		}
		if ranks > 0 {
			r.guard(func() { r.fold(r.recv[at:], pieces[:ranks]) })
		}
	}
	return nil
}

func (r *userReduction[T]) gather(piece []T) ([][]T, error) {
	if r.kind == libmpi.Reduce {
		return GatherValue(r.comm, piece, r.root)
	}
	return AllgatherValue(r.comm, piece)
}

func (r *userReduction[T]) fold(result []T, pieces [][]T) {
	copy(result, pieces[0])
	for _, piece := range pieces[1:] {
		for i, b := range piece {
			result[i] = r.Func(result[i], b)
		}
	}
}
