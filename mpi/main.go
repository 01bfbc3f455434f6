package mpi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/mpi/internal/launcher"
)

// Main starts MPI with MPI_THREAD_MULTIPLE, calls run, shuts MPI down once every
// rank has returned, and exits. With no launcher the world has one rank. Every
// rank of the job must call it; for a job with other programs, or a program that
// must go on afterwards, see [Init]. If C has started MPI, Main takes it over.
//
// If run returns an error or panics on any rank, the first such failure is
// printed once for the whole job, as "PROGRAM: rank N: message", and ctx is
// cancelled on every rank. Ranks that return within two seconds, or the time in
// MILLRACE_CLEANUP_TIME, shut down cleanly; otherwise the job is aborted. Either way
// the exit status is 1, or that of the error's ExitCode() int method if it has one.
//
// Main also fails the job, with the lines at fault, if ranks disagree on a collective, or if
// one waits for a rank that has returned. It reports ranks that wait for each other in a circle, and
// ends the job after ten idle minutes, or the time in MILLRACE_DEADLOCK_TIME. SIGUSR2 to any rank
// prints what every rank is doing. "Mistakes" in docs/mpi.md has the details.
//
// ctx is also cancelled when run returns. Receives still pending at shutdown
// are cancelled, and later calls fail. Main leaves other signals to the program,
// which should fail by [Comm.Abort] after one, or MPICH's mpirun may exit with 0.
// Main changes a few settings of the process, such as GOMAXPROCS on a rank that
// is bound to one core; "Workarounds" in docs/launching.md lists them.
func Main(run func(ctx context.Context, world *Comm) error) {
	runtime.LockOSThread() // for the thread that starts MPI to finalize it
	defer runtime.UnlockOSThread()

	if run == nil {
		run = func(context.Context, *Comm) error { return errors.New("the function passed to mpi.Main is nil") }
	}
	session, err := startSession("Main")
	if err != nil {
		failToStart(err)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	s, err := supervise(ctx, cancel, session)
	if err != nil {
		complain(err.Error())
		abort(1)
	}
	err = guard(func() error { return run(ctx, session.world) })
	cancel(nil)
	libmpi.Exit(s.finish(err))
}

// failToStart ends a process that cannot talk to its peers. They most likely
// share its trouble, so rank 0 speaks, and the others only if the launcher has
// not ended them by then.
func failToStart(err error) {
	if launcher.Find().Rank != 0 {
		time.Sleep(answerTime)
	}
	complain(err.Error())
	libmpi.AbortWithoutMPI(1)
	os.Exit(1)
}

// guard calls f on a goroutine of its own, which is tied to no thread, and
// turns every way in which that can end into an error.
func guard(f func() error) error {
	result := make(chan error)
	go func() {
		err := errors.New("the function passed to mpi.Main called runtime.Goexit")
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
			}
			result <- err
		}()
		err = f()
	}()
	return <-result
}
