package mpi

import (
	"slices"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// Alltoall cuts send into equal parts, one for each rank, and fills recv with the
// parts meant for this rank. In place: send and recv are the same slice.
func Alltoall[T any](c *Comm, send, recv []T) error {
	return new(plan).alltoall("Alltoall", c, bufferOf(send), bufferOf(recv)).run()
}

// Ialltoall starts an [Alltoall].
func Ialltoall[T any](c *Comm, send, recv []T) (*Request, error) {
	return new(plan).alltoall("Ialltoall", c, bufferOf(send), bufferOf(recv)).start()
}

func (p *plan) alltoall(call string, c *Comm, send, recv *buffer) *plan {
	p.begin(call, libmpi.Alltoall, c, send, recv)
	p.receivesPackedIf(identical(send.bytes, recv.bytes), recv)
	p.moves(len(send.bytes) / p.comm.size)
	if send.len()%p.comm.size != 0 {
		p.refuse(ErrCount, "send has %d elements, which %d ranks cannot share evenly", send.len(), p.comm.size)
	}
	p.sameShape()
	p.separateUnlessInC()
	return p
}

// Alltoallv is like [Alltoall], but sends sendCounts[r] elements to rank r, and
// receives recvCounts[r] from it. The buffers may overlap.
func Alltoallv[T any](c *Comm, send []T, sendCounts []int, recv []T, recvCounts []int) error {
	return new(plan).alltoallv("Alltoallv", c, bufferOf(send), endToEnd(sendCounts), bufferOf(recv), endToEnd(recvCounts)).run()
}

// Ialltoallv starts an [Alltoallv].
func Ialltoallv[T any](c *Comm, send []T, sendCounts []int, recv []T, recvCounts []int) (*Request, error) {
	return new(plan).alltoallv("Ialltoallv", c, bufferOf(send), endToEnd(sendCounts), bufferOf(recv), endToEnd(recvCounts)).start()
}

func (p *plan) alltoallv(call string, c *Comm, send *buffer, sendCounts division, recv *buffer, recvCounts division) *plan {
	p.begin(call, libmpi.Alltoallv, c, send, recv)
	p.receivesPackedIf(identical(send.bytes, recv.bytes), recv)
	p.countElements(nil)
	p.SendShares = p.shares("send", p.Send, sendCounts, p.comm.size)
	p.RecvShares = p.shares("recv", p.Recv, recvCounts, p.comm.size)
	p.apart(recvCounts)
	if out, in := p.SendShares[p.comm.rank], p.RecvShares[p.comm.rank]; out != in {
		p.refuse(ErrCount, "this rank sends itself %d elements, but receives %d", out, in)
	}
	p.InPlace = identical(p.Send, p.Recv) && slices.Equal(p.SendShares, p.RecvShares)
	p.separateUnlessInC()
	return p
}
