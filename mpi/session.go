package mpi

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
	"github.com/millrace-hpc/millrace/internal/topology"
)

// A session is MPI in this process, from its start to its end. Every Comm points to it.
type session struct {
	world  *Comm
	maxTag int
	// oversubscribed says that some machine has more ranks than cores for them.
	// MPI's blocking collectives then spin away the time that a peer needs, so each
	// is made as the nonblocking form and a wait that yields. The two forms do not
	// match each other, so all ranks must agree on this.
	oversubscribed bool
	// pieceBytes is the most that one call to MPI reduces.
	pieceBytes int
	finalizing atomic.Bool

	opaqueTypes struct {
		sync.Mutex
		bySize map[int]libmpi.Handle
	}
}

var (
	// entered is set by the first attempt to start MPI, and running once MPI_Init has succeeded.
	entered atomic.Bool
	running atomic.Pointer[session]
)

func startSession() (*session, error) {
	if entered.Swap(true) {
		return nil, errors.New("mpi.Main was called twice, but MPI starts only once in a process")
	}
	if err := load(); err != nil {
		return nil, err
	}
	launcher, lib := findLauncher(), libmpi.Loaded()
	if !slices.Contains(launcher.abis, lib.ABI) && lib.ABI == libmpi.OpenMPI && !isSet("SLURM_STEP_ID") {
		// Open MPI may crash here, rather than start a world of one.
		return nil, launcher.mismatch(lib, "belongs to another MPI")
	}
	libmpi.Facts.Launched = launcher.name != ""
	if err := libmpi.Init(); err != nil {
		return nil, err
	}
	s := &session{pieceBytes: 1 << 30}
	s.opaqueTypes.bySize = map[int]libmpi.Handle{}
	var err error
	if s.world, err = s.newComm("Main", libmpi.World); err != nil {
		return nil, err
	}
	if s.world.size < launcher.size {
		return nil, launcher.mismatch(lib, fmt.Sprintf("sees %d of its %d ranks", s.world.size, launcher.size))
	}
	if s.maxTag, err = libmpi.MaxTag(); err != nil {
		return nil, during("Main", err)
	}
	running.Store(s)
	return s, s.gather()
}

// gather learns where every rank runs. The first rank that has a warning prints it for all.
func (s *session) gather() error {
	type greeting struct {
		topology.Record
		warns bool
	}
	warning := libmpi.CacheWarning()
	all := make([]greeting, s.world.size)
	if err := await(Iallgather(s.world, []greeting{{topology.OwnRecord(), warning != ""}}, all)); err != nil {
		return err
	}
	if slices.IndexFunc(all, func(g greeting) bool { return g.warns }) == s.world.rank {
		complain("warning: " + warning)
	}
	records := make([]topology.Record, len(all))
	for rank, g := range all {
		records[rank] = g.Record
	}
	job := topology.NewJob(records)
	topology.World.Store(job)
	if s.oversubscribed = job.Oversubscribed; !s.oversubscribed {
		libmpi.EnableBusyPoll()
	}
	return libmpi.Gathered(job.Hosts.Several())
}

// end shuts MPI down, in a job that has the given exit status.
func (s *session) end(status int) error {
	progress.Drain()
	if !libmpi.Close(grace) {
		return errors.New("a goroutine is still in a collective after the function passed to mpi.Main has returned")
	}
	s.finalizing.Store(true)
	return libmpi.Finalize(status)
}

// opaqueType returns the datatype of an element that is only moved.
func (s *session) opaqueType(unit int) (handle libmpi.Handle, err error) {
	s.opaqueTypes.Lock()
	defer s.opaqueTypes.Unlock()
	handle, ok := s.opaqueTypes.bySize[unit]
	if !ok {
		if handle, err = libmpi.Contiguous(unit); err == nil {
			s.opaqueTypes.bySize[unit] = handle
		}
	}
	return handle, err
}
