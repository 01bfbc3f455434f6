package collectives

import (
	"errors"
	"fmt"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
	"github.com/millrace-hpc/millrace/mpi"
)

// Open starts a data channel among the ranks of a communicator, and returns the
// group of them all. It is an MPI collective: every rank must call it, in the
// same order as its other collectives on world. Every rank must later call
// [Group.Close]. The channel leaves world free for other uses.
//
// Ranks of one host talk through shared memory where they can, and all others
// through MPI.
func Open(world *mpi.Comm, options ...Option) (*Group, error) {
	if world == nil || world.Size() < 1 {
		return nil, errors.New("opening the data channel: the communicator is nil or zero")
	}
	ch := newChannel(world.Rank(), world.Size(), newSettings(options))
	ch.world = world
	endpoint, err := transport.Connect(world, ch.protocol, ch.memory)
	if err != nil {
		return nil, fmt.Errorf("opening the data channel: %w", err)
	}
	if why := endpoint.NotShared; why != nil && !errors.Is(why, transport.ErrTurnedOff) {
		ch.logger.Warn(fmt.Sprintf("rank %d reaches the others of its host through MPI, which is slower, as shared memory is off: %v", world.Rank(), why))
	}
	return ch.start(endpoint), nil
}
