package mpi

import "github.com/millrace-hpc/millrace/internal/libmpi"

// Gather puts every rank's send into the root's recv, in order of rank. Other
// ranks' recv is ignored. In place: the root's send is its own part of recv.
func Gather[T any](c *Comm, send, recv []T, root int) error {
	p := gather("Gather", c, bufferOf(send), bufferOf(recv), root)
	return p.run()
}

// Igather starts a [Gather].
func Igather[T any](c *Comm, send, recv []T, root int) (*Request, error) {
	p := gather("Igather", c, bufferOf(send), bufferOf(recv), root)
	return p.start()
}

func gather(call string, c *Comm, send, recv buffer, root int) plan {
	p := newPlan(call, libmpi.Gather, c, send, recv)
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
	p := gatherv("Gatherv", c, bufferOf(send), bufferOf(recv), endToEnd(counts), root)
	return p.run()
}

// Igatherv starts a [Gatherv].
func Igatherv[T any](c *Comm, send, recv []T, counts []int, root int) (*Request, error) {
	p := gatherv("Igatherv", c, bufferOf(send), bufferOf(recv), endToEnd(counts), root)
	return p.start()
}

func gatherv(call string, c *Comm, send, recv buffer, counts division, root int) plan {
	p := newPlan(call, libmpi.Gatherv, c, send, recv)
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
	p := allgather("Allgather", c, bufferOf(send), bufferOf(recv))
	return p.run()
}

// Iallgather starts an [Allgather].
func Iallgather[T any](c *Comm, send, recv []T) (*Request, error) {
	p := allgather("Iallgather", c, bufferOf(send), bufferOf(recv))
	return p.start()
}

func allgather(call string, c *Comm, send, recv buffer) plan {
	p := newPlan(call, libmpi.Allgather, c, send, recv)
	p.moves(len(send.bytes))
	p.evenShares("recv", p.Recv, p.Send)
	return p
}

// Allgatherv is like [Allgather], but rank r gives counts[r] elements.
func Allgatherv[T any](c *Comm, send, recv []T, counts []int) error {
	p := allgatherv("Allgatherv", c, bufferOf(send), bufferOf(recv), endToEnd(counts))
	return p.run()
}

// Iallgatherv starts an [Allgatherv].
func Iallgatherv[T any](c *Comm, send, recv []T, counts []int) (*Request, error) {
	p := allgatherv("Iallgatherv", c, bufferOf(send), bufferOf(recv), endToEnd(counts))
	return p.start()
}

func allgatherv(call string, c *Comm, send, recv buffer, counts division) plan {
	p := newPlan(call, libmpi.Allgatherv, c, send, recv)
	p.countElements(p.Send)
	p.RecvShares = p.countedShares("recv", p.Recv, "send", p.Send, counts)
	p.apart(counts)
	p.separate()
	return p
}
