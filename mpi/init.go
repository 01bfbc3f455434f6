package mpi

import (
	"errors"
	"fmt"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// Init starts MPI with MPI_THREAD_MULTIPLE, or adopts one that C has started at
// that level, and returns the world. It is for a job that has C, Fortran or
// Python ranks, and for a program that keeps its own main. Call [Finalize] before exiting.
//
// Unlike [Main], it communicates nothing of its own. Each call is then the MPI
// call of that name, with MPI's own datatypes and reductions, so that it matches
// C's; an int is MPI_INT64_T. Failures are the program's to handle, as in C: a
// rank that can't go on should call [Comm.Abort], or the others may wait for ever.
func Init() (*Comm, error) {
	s, err := startSession("Init")
	if err != nil {
		return nil, fmt.Errorf("mpi.Init: %w", err)
	}
	return s.world, nil
}

// Finalize ends what [Init] began, and returns. It cancels the receives that are
// still pending, and later calls fail. As in C, it may wait for every rank to
// call it.
//
// An MPI that Init adopted is left running, for C to finalize. If Go's main then ends
// the process, call Finalize once more, after C has. That runs MPI's exit handlers,
// which Go skips, and without which the launcher of MPICH 4.3 and later kills the slower ranks.
func Finalize() error {
	s := running.Load()
	switch {
	case s == nil:
		return errors.New("mpi.Finalize: MPI has not been started by mpi.Init")
	case s.supervised():
		return errors.New("mpi.Finalize: mpi.Main shuts MPI down itself, when its function returns")
	}
	again := s.ending.Swap(true)
	if !again {
		defer close(s.mainThread)
	}
	if s.process.Adopted {
		if _, finalized := libmpi.Started(); finalized {
			libmpi.Close(answerTime)
			libmpi.RunExitHandlers(s.process)
			return nil
		}
	}
	if again {
		return errors.New("mpi.Finalize was called twice")
	}
	return s.end(0)
}

// Self returns MPI_COMM_SELF, the communicator of this process alone. It is nil until MPI has started.
func Self() *Comm {
	if s := running.Load(); s != nil {
		return s.self
	}
	return nil
}

// FromHandle returns the communicator for an MPI_Comm that C hands over, as
// [Comm.Handle] does the reverse. It is nil for MPI_COMM_NULL. No other rank is involved.
//
// The handle stays C's: it must outlive the Comm's calls, and [Comm.Free] does not
// free it. Call FromHandle once for a handle, since a Comm notices concurrent
// collectives only among its own calls.
func FromHandle(handle uintptr) (*Comm, error) {
	const call = "FromHandle"
	s := running.Load()
	if s == nil {
		return nil, errNotStarted(call)
	}
	h := libmpi.HandleOf(handle)
	switch h {
	case 0:
		return nil, refuse(call, ErrComm, "zero is not a communicator")
	case libmpi.CommNull:
		return nil, nil
	case libmpi.World:
		return s.world, nil
	case libmpi.Self:
		return s.self, nil
	}
	if inter, err := libmpi.IsInter(h); err != nil {
		return nil, during(call, err)
	} else if inter {
		return nil, refuse(call, ErrComm, "intercommunicators are not supported; merge it with MPI_Intercomm_merge")
	}
	if err := libmpi.ReturnErrors(h); err != nil {
		return nil, during(call, err)
	}
	c, err := s.newComm(call, h)
	if err == nil {
		c.borrowed = true
	}
	return c, err
}

func errNotStarted(call string) error {
	return refuse(call, ErrComm, "MPI has not been started by mpi.Main or mpi.Init")
}
