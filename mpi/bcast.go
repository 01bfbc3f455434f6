package mpi

import "github.com/millrace-hpc/millrace/internal/libmpi"

// Barrier returns once every rank has called it.
func (c *Comm) Barrier() error {
	p := newPlan("Barrier", libmpi.Barrier, c, buffer{}, buffer{})
	return p.run()
}

// Ibarrier starts a [Comm.Barrier].
func (c *Comm) Ibarrier() (*Request, error) {
	p := newPlan("Ibarrier", libmpi.Barrier, c, buffer{}, buffer{})
	return p.start()
}

// Bcast copies the root's buf into every other rank's, which has the same length.
func Bcast[T any](c *Comm, buf []T, root int) error {
	p := bcast("Bcast", c, bufferOf(buf), root)
	return p.run()
}

// Ibcast starts a [Bcast].
func Ibcast[T any](c *Comm, buf []T, root int) (*Request, error) {
	p := bcast("Ibcast", c, bufferOf(buf), root)
	return p.start()
}

func bcast(call string, c *Comm, buf buffer, root int) plan {
	p := newPlan(call, libmpi.Bcast, c, buffer{}, buf)
	p.ReadsRecv = p.rooted(root)
	p.moves(len(buf.bytes))
	return p
}
