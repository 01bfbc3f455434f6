package mpi

import "github.com/millrace-hpc/millrace/internal/libmpi"

// Barrier returns once every rank has called it.
func (c *Comm) Barrier() error {
	return new(plan).begin("Barrier", libmpi.Barrier, c, &buffer{}, &buffer{}).run()
}

// Ibarrier starts a [Comm.Barrier].
func (c *Comm) Ibarrier() (*Request, error) {
	return new(plan).begin("Ibarrier", libmpi.Barrier, c, &buffer{}, &buffer{}).start()
}

// Bcast copies the root's buf into every other rank's, which has the same length.
func Bcast[T any](c *Comm, buf []T, root int) error {
	return new(plan).bcast("Bcast", c, bufferOf(buf), root).run()
}

// Ibcast starts a [Bcast].
func Ibcast[T any](c *Comm, buf []T, root int) (*Request, error) {
	return new(plan).bcast("Ibcast", c, bufferOf(buf), root).start()
}

func (p *plan) bcast(call string, c *Comm, buf *buffer, root int) *plan {
	p.begin(call, libmpi.Bcast, c, &buffer{}, buf)
	p.ReadsRecv = p.rooted(root)
	p.moves(len(buf.bytes))
	return p
}
