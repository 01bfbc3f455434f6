package mpi

// The methods that a Cart has from its Comm are written out, because Go's
// promoted ones would crash on the nil *Cart of a rank beyond the grid.
// That makes them methods of *Cart alone, as its others are.

import "context"

// Rank is [Comm.Rank].
func (c *Cart) Rank() int { return c.orEmpty().Comm.Rank() }

// Size is [Comm.Size].
func (c *Cart) Size() int { return c.orEmpty().Comm.Size() }

// Handle is [Comm.Handle].
func (c *Cart) Handle() uintptr { return c.orEmpty().Comm.Handle() }

// Abort is [Comm.Abort].
func (c *Cart) Abort(status int) { c.orEmpty().Comm.Abort(status) }

// Free is [Comm.Free].
func (c *Cart) Free() error { return c.orEmpty().Comm.Free() }

// Dup is [Comm.Dup].
func (c *Cart) Dup() (*Comm, error) { return c.orEmpty().Comm.Dup() }

// Split is [Comm.Split].
func (c *Cart) Split(color, key int) (*Comm, error) { return c.orEmpty().Comm.Split(color, key) }

// SplitNode is [Comm.SplitNode].
func (c *Cart) SplitNode() (*Comm, error) { return c.orEmpty().Comm.SplitNode() }

// Group is [Comm.Group].
func (c *Cart) Group() (Group, error) { return c.orEmpty().Comm.Group() }

// Create is [Comm.Create].
func (c *Cart) Create(g Group) (*Comm, error) { return c.orEmpty().Comm.Create(g) }

// CreateGroup is [Comm.CreateGroup].
func (c *Cart) CreateGroup(g Group, tag int) (*Comm, error) {
	return c.orEmpty().Comm.CreateGroup(g, tag)
}

// DistGraphCreate is [Comm.DistGraphCreate].
func (c *Cart) DistGraphCreate(sources, dests []int) (*Comm, error) {
	return c.orEmpty().Comm.DistGraphCreate(sources, dests)
}

// Neighbors is [Comm.Neighbors].
func (c *Cart) Neighbors() (sources, dests []int) { return c.orEmpty().Comm.Neighbors() }

// CartCreate is [Comm.CartCreate].
func (c *Cart) CartCreate(dims []int, periodic []bool) (*Cart, error) {
	return c.orEmpty().Comm.CartCreate(dims, periodic)
}

// Barrier is [Comm.Barrier].
func (c *Cart) Barrier() error { return c.orEmpty().Comm.Barrier() }

// Ibarrier is [Comm.Ibarrier].
func (c *Cart) Ibarrier() (*Request, error) { return c.orEmpty().Comm.Ibarrier() }

// Probe is [Comm.Probe].
func (c *Cart) Probe(ctx context.Context, source, tag int) (Envelope, error) {
	return c.orEmpty().Comm.Probe(ctx, source, tag)
}

// Iprobe is [Comm.Iprobe].
func (c *Cart) Iprobe(source, tag int) (envelope Envelope, found bool, err error) {
	return c.orEmpty().Comm.Iprobe(source, tag)
}

// Mprobe is [Comm.Mprobe].
func (c *Cart) Mprobe(ctx context.Context, source, tag int) (*Message, error) {
	return c.orEmpty().Comm.Mprobe(ctx, source, tag)
}

// Improbe is [Comm.Improbe].
func (c *Cart) Improbe(source, tag int) (*Message, error) {
	return c.orEmpty().Comm.Improbe(source, tag)
}
