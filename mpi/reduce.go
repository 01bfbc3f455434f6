package mpi

import (
	"github.com/millrace-hpc/millrace/internal/element"
	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// Reduce combines all ranks' send, element by element, into the root's recv. Other
// ranks' recv is ignored. In place: the root's send and recv are the same slice.
func Reduce[T any](c *Comm, send, recv []T, op Op, root int) error {
	return new(plan).reduce("Reduce", c, bufferOf(send), bufferOf(recv), reductionOf[T](op), root).run()
}

// Ireduce starts a [Reduce].
func Ireduce[T any](c *Comm, send, recv []T, op Op, root int) (*Request, error) {
	return new(plan).reduce("Ireduce", c, bufferOf(send), bufferOf(recv), reductionOf[T](op), root).start()
}

func (p *plan) reduce(call string, c *Comm, send, recv *buffer, r reduction, root int) *plan {
	p.begin(call, libmpi.Reduce, c, send, recv)
	if p.rooted(root) {
		p.sameShape()
		if root != 0 {
			p.separate() // in place, MPICH 4.0 crashes at any other root
		}
	} else {
		p.Recv = nil
	}
	p.elementwise(r)
	return p
}

// Allreduce combines all ranks' send, element by element, into every rank's recv.
// In place: send and recv are the same slice.
func Allreduce[T any](c *Comm, send, recv []T, op Op) error {
	return new(plan).reduceEverywhere("Allreduce", c, libmpi.Allreduce, bufferOf(send), bufferOf(recv), reductionOf[T](op)).run()
}

// Iallreduce starts an [Allreduce].
func Iallreduce[T any](c *Comm, send, recv []T, op Op) (*Request, error) {
	return new(plan).reduceEverywhere("Iallreduce", c, libmpi.Allreduce, bufferOf(send), bufferOf(recv), reductionOf[T](op)).start()
}

// Scan is like [Allreduce], but combines only the ranks up to and including this one.
func Scan[T any](c *Comm, send, recv []T, op Op) error {
	return new(plan).reduceEverywhere("Scan", c, libmpi.Scan, bufferOf(send), bufferOf(recv), reductionOf[T](op)).run()
}

// Iscan starts a [Scan].
func Iscan[T any](c *Comm, send, recv []T, op Op) (*Request, error) {
	return new(plan).reduceEverywhere("Iscan", c, libmpi.Scan, bufferOf(send), bufferOf(recv), reductionOf[T](op)).start()
}

// Exscan is like [Allreduce], but combines only the ranks before this one. Rank
// 0's recv is left as it was.
func Exscan[T any](c *Comm, send, recv []T, op Op) error {
	return new(plan).reduceEverywhere("Exscan", c, libmpi.Exscan, bufferOf(send), bufferOf(recv), reductionOf[T](op)).run()
}

// Iexscan starts an [Exscan].
func Iexscan[T any](c *Comm, send, recv []T, op Op) (*Request, error) {
	return new(plan).reduceEverywhere("Iexscan", c, libmpi.Exscan, bufferOf(send), bufferOf(recv), reductionOf[T](op)).start()
}

func (p *plan) reduceEverywhere(call string, c *Comm, kind libmpi.Kind, send, recv *buffer, r reduction) *plan {
	p.begin(call, kind, c, send, recv)
	p.sameShape()
	p.elementwise(r)
	if kind == libmpi.Exscan && p.comm.rank == 0 {
		// MPI may use this buffer as it likes.
		if p.Recv = make([]byte, len(p.Recv)); p.InPlace {
			copy(p.Recv, p.Send)
		}
	}
	return p
}

// ReduceScatterBlock combines all ranks' send, and deals the result out to every
// rank's recv in equal parts. In place: recv is the start of send.
func ReduceScatterBlock[T any](c *Comm, send, recv []T, op Op) error {
	return new(plan).reduceScatterBlock("ReduceScatterBlock", c, bufferOf(send), bufferOf(recv), reductionOf[T](op)).run()
}

// IreduceScatterBlock starts a [ReduceScatterBlock].
func IreduceScatterBlock[T any](c *Comm, send, recv []T, op Op) (*Request, error) {
	return new(plan).reduceScatterBlock("IreduceScatterBlock", c, bufferOf(send), bufferOf(recv), reductionOf[T](op)).start()
}

func (p *plan) reduceScatterBlock(call string, c *Comm, send, recv *buffer, r reduction) *plan {
	p.begin(call, libmpi.ReduceScatterBlock, c, send, recv)
	n := recv.len()
	p.holds("send", p.Send, p.comm.size*n, "a share for each rank")
	p.inPlaceIf(p.Recv, p.Send, 0, n)
	p.Count, p.noted.Count = n*p.reduces(r), n
	p.narrow(p.comm.size * p.Count)
	if p.separateUnlessInC(); p.InPlace {
		p.Recv = p.Send
	}
	return p
}

// ReduceScatter is like [ReduceScatterBlock], but rank r gets counts[r] elements.
// If the buffers overlap, send is copied first.
func ReduceScatter[T any](c *Comm, send, recv []T, counts []int, op Op) error {
	return new(plan).reduceScatter("ReduceScatter", c, bufferOf(send), bufferOf(recv), counts, reductionOf[T](op)).run()
}

// IreduceScatter starts a [ReduceScatter].
func IreduceScatter[T any](c *Comm, send, recv []T, counts []int, op Op) (*Request, error) {
	return new(plan).reduceScatter("IreduceScatter", c, bufferOf(send), bufferOf(recv), counts, reductionOf[T](op)).start()
}

func (p *plan) reduceScatter(call string, c *Comm, send, recv *buffer, counts []int, r reduction) *plan {
	p.begin(call, libmpi.ReduceScatter, c, send, recv)
	p.RecvShares = p.shares("send", p.Send, endToEnd(counts), p.comm.size)
	_, own := p.RecvShares.Of(p.comm.rank)
	p.holds("recv", p.Recv, own, "this rank's count")
	operands := p.reduces(r)
	p.noted.Element = element.Innermost(r.element) // the checker reads the shares, which are about to count operands
	for rank := range p.comm.size {
		at, n := p.RecvShares.Of(rank)
		p.RecvShares.Set(rank, at*operands, n*operands)
		p.narrow((at + n) * operands)
	}
	p.separate()
	return p
}

// ReduceValue is [Reduce] for one value. It returns zero on all ranks but the root.
func ReduceValue[T any](c *Comm, value T, op Op, root int) (T, error) {
	pair := []T{value, *new(T)}
	err := new(plan).reduce("ReduceValue", c, bufferOf(pair[:1]), bufferOf(pair[1:]), reductionOf[T](op), root).run()
	return pair[1], err
}

// AllreduceValue is [Allreduce] for one value.
func AllreduceValue[T any](c *Comm, value T, op Op) (T, error) {
	return reduceValue("AllreduceValue", c, libmpi.Allreduce, value, op)
}

// ScanValue is [Scan] for one value.
func ScanValue[T any](c *Comm, value T, op Op) (T, error) {
	return reduceValue("ScanValue", c, libmpi.Scan, value, op)
}

// ExscanValue is [Exscan] for one value. It returns zero on rank 0, so that a sum
// of lengths gives each rank its offset.
func ExscanValue[T any](c *Comm, value T, op Op) (T, error) {
	return reduceValue("ExscanValue", c, libmpi.Exscan, value, op)
}

func reduceValue[T any](call string, c *Comm, kind libmpi.Kind, value T, op Op) (T, error) {
	pair := []T{value, *new(T)}
	err := new(plan).reduceEverywhere(call, c, kind, bufferOf(pair[:1]), bufferOf(pair[1:]), reductionOf[T](op)).run()
	return pair[1], err
}
