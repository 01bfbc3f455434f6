package mpi

import "github.com/millrace-hpc/millrace/internal/libmpi"

// Gather puts every rank's send into the root's recv, in order of rank. Other
// ranks' recv is ignored. In place: the root's send is its own part of recv.
func Gather[T any](c *Comm, send, recv []T, root int) error {
	return new(plan).gather("Gather", c, bufferOf(send), bufferOf(recv), root).run()
}

// Igather starts a [Gather].
func Igather[T any](c *Comm, send, recv []T, root int) (*Request, error) {
	return new(plan).gather("Igather", c, bufferOf(send), bufferOf(recv), root).start()
}

func (p *plan) gather(call string, c *Comm, send, recv *buffer, root int) *plan {
	p.begin(call, libmpi.Gather, c, send, recv)
	p.receivesPackedIf(root == p.comm.rank, recv)
	p.moves(len(send.bytes))
	if p.rooted(root) {
		p.evenShares("recv", p.Recv, p.Send)
	} else {
		p.Recv = nil
	}
	return p
}

// Gatherv is like [Gather], but rank r gives counts[r] elements. Only the root needs counts.
func Gatherv[T any](c *Comm, send, recv []T, counts []int, root int) error {
	return new(plan).gatherv("Gatherv", c, bufferOf(send), bufferOf(recv), endToEnd(counts), root).run()
}

// Igatherv starts a [Gatherv].
func Igatherv[T any](c *Comm, send, recv []T, counts []int, root int) (*Request, error) {
	return new(plan).gatherv("Igatherv", c, bufferOf(send), bufferOf(recv), endToEnd(counts), root).start()
}

func (p *plan) gatherv(call string, c *Comm, send, recv *buffer, counts division, root int) *plan {
	p.begin(call, libmpi.Gatherv, c, send, recv)
	p.countElements(p.Send)
	if p.rooted(root) {
		p.RecvShares = p.countedShares("recv", p.Recv, "send", p.Send, counts)
		p.apart(counts)
	} else {
		p.Recv = nil
	}
	return p
}

// Allgather puts every rank's send into every rank's recv, in order of rank.
// In place: send is its own part of recv.
func Allgather[T any](c *Comm, send, recv []T) error {
	return new(plan).allgather("Allgather", c, bufferOf(send), bufferOf(recv)).run()
}

// Iallgather starts an [Allgather].
func Iallgather[T any](c *Comm, send, recv []T) (*Request, error) {
	return new(plan).allgather("Iallgather", c, bufferOf(send), bufferOf(recv)).start()
}

func (p *plan) allgather(call string, c *Comm, send, recv *buffer) *plan {
	p.begin(call, libmpi.Allgather, c, send, recv)
	p.moves(len(send.bytes))
	p.evenShares("recv", p.Recv, p.Send)
	return p
}

// Allgatherv is like [Allgather], but rank r gives counts[r] elements.
func Allgatherv[T any](c *Comm, send, recv []T, counts []int) error {
	return new(plan).allgatherv("Allgatherv", c, bufferOf(send), bufferOf(recv), endToEnd(counts)).run()
}

// Iallgatherv starts an [Allgatherv].
func Iallgatherv[T any](c *Comm, send, recv []T, counts []int) (*Request, error) {
	return new(plan).allgatherv("Iallgatherv", c, bufferOf(send), bufferOf(recv), endToEnd(counts)).start()
}

func (p *plan) allgatherv(call string, c *Comm, send, recv *buffer, counts division) *plan {
	p.begin(call, libmpi.Allgatherv, c, send, recv)
	p.countElements(p.Send)
	p.RecvShares = p.countedShares("recv", p.Recv, "send", p.Send, counts)
	p.apart(counts)
	p.separate()
	return p
}
