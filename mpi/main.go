package mpi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

var entered, initialized atomic.Bool

// Main starts MPI with MPI_THREAD_MULTIPLE, calls run, shuts MPI down once every
// rank has returned, and exits. With no launcher the world has one rank.
//
// If run returns an error or panics on any rank, the first such failure is
// printed once for the whole job, as "PROGRAM: rank N: message", and ctx is
// cancelled on every rank. Ranks that return within two seconds shut down
// cleanly; otherwise the job is aborted. Either way the exit status is 1, or
// that of the error's ExitCode() int method if it has one.
//
// ctx is also cancelled when run returns. Receives still pending at shutdown
// are cancelled, and later calls fail. Main leaves signals to the program.
// Where a launcher has bound the rank to one core, it raises GOMAXPROCS to 2.
func Main(run func(ctx context.Context, world *Comm) error) {
	runtime.LockOSThread() // for the thread that starts MPI to finalize it
	defer runtime.UnlockOSThread()

	if run == nil {
		failToStart(errors.New("the function passed to mpi.Main is nil"))
	}
	world, err := start()
	if err != nil {
		failToStart(err)
	}
	control, err := world.Dup()
	if err != nil {
		failToStart(err)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	s := supervise(control, cancel)
	err = guard(func() error { return run(ctx, world) })
	cancel(nil)
	libmpi.Exit(s.finish(err))
}

func start() (*Comm, error) {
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
	if lib.ABI == libmpi.OpenMPI {
		if err := configureOpenMPI(launcher.name != ""); err != nil {
			return nil, err
		}
	}
	if err := libmpi.Init(); err != nil {
		return nil, err
	}
	initialized.Store(true)
	spareProcessor()

	world, err := newComm("Main", libmpi.World)
	if err != nil {
		return nil, err
	}
	if world.size < launcher.size {
		return nil, launcher.mismatch(lib, fmt.Sprintf("sees %d of its %d ranks", world.size, launcher.size))
	}
	worldRank = world.rank
	if maxTag, err = libmpi.MaxTag(); err != nil {
		return nil, during("Main", err)
	}
	if err = survey(world); !crowded {
		libmpi.Uncrowd()
	}
	return world, err
}

// configureOpenMPI changes defaults that the environment leaves alone.
func configureOpenMPI(launched bool) (err error) {
	// With "put" among these, TCP writes a message that is too long past its buffer.
	settings := map[string]string{"OMPI_MCA_btl_tcp_flags": "send,inplace,need-ack,need-csum,hetero-rdma"}
	if !launched {
		// Version 4 would start a daemon, which is slow and serves only MPI_Comm_spawn.
		settings["OMPI_MCA_ess_singleton_isolated"] = "1"
	}
	for variable, value := range settings {
		if !isSet(variable) {
			err = errors.Join(err, os.Setenv(variable, value))
		}
	}
	return err
}

// failToStart ends a process that cannot talk to its peers. They most likely
// share its trouble, so rank 0 speaks, and the others only if the launcher has
// not ended them by then.
func failToStart(err error) {
	if findLauncher().rank != 0 {
		time.Sleep(grace)
	}
	complain(err.Error())
	abortThroughPMI()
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
