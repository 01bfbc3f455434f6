package mpi

import "github.com/millrace-hpc/millrace/internal/libmpi"

// Scatter deals the root's send out to every rank's recv, in order of rank. Other
// ranks' send is ignored. In place: the root's recv is its own part of send.
func Scatter[T any](c *Comm, send, recv []T, root int) error {
	return new(plan).scatter("Scatter", c, bufferOf(send), bufferOf(recv), root).run()
}

// Iscatter starts a [Scatter].
func Iscatter[T any](c *Comm, send, recv []T, root int) (*Request, error) {
	return new(plan).scatter("Iscatter", c, bufferOf(send), bufferOf(recv), root).start()
}

func (p *plan) scatter(call string, c *Comm, send, recv *buffer, root int) *plan {
	p.begin(call, libmpi.Scatter, c, send, recv)
	p.receivesPackedIf(root != p.comm.rank, recv)
	p.moves(len(recv.bytes))
	if p.rooted(root) {
		p.evenShares("send", p.Send, p.Recv)
	} else {
		p.Send = nil
	}
	return p
}

// Scatterv is like [Scatter], but rank r gets counts[r] elements. Only the root needs counts.
func Scatterv[T any](c *Comm, send []T, counts []int, recv []T, root int) error {
	return new(plan).scatterv("Scatterv", c, bufferOf(send), endToEnd(counts), bufferOf(recv), root).run()
}

// Iscatterv starts a [Scatterv].
func Iscatterv[T any](c *Comm, send []T, counts []int, recv []T, root int) (*Request, error) {
	return new(plan).scatterv("Iscatterv", c, bufferOf(send), endToEnd(counts), bufferOf(recv), root).start()
}

func (p *plan) scatterv(call string, c *Comm, send *buffer, counts division, recv *buffer, root int) *plan {
	p.begin(call, libmpi.Scatterv, c, send, recv)
	p.countElements(p.Recv)
	if p.rooted(root) {
		p.SendShares = p.countedShares("send", p.Send, "recv", p.Recv, counts)
	} else {
		p.Send = nil
	}
	return p
}
