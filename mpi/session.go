package mpi

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
	"github.com/millrace-hpc/millrace/internal/topology"
	"github.com/millrace-hpc/millrace/mpi/internal/checker"
	"github.com/millrace-hpc/millrace/mpi/internal/launcher"
)

// A session is MPI in this process, from its start to its end. Every Comm points to it.
type session struct {
	world, self *Comm
	maxTag      int
	// matchesC says that Init began the session, so that other ranks may be C's.
	// Each call must then be the MPI call of its name, with MPI's own datatypes.
	matchesC bool
	// oversubscribed says that some machine has more ranks than cores for them.
	// MPI's blocking collectives then spin away the time that a peer needs, so each
	// is made as the nonblocking form and a wait that yields. The two forms do not
	// match each other, so all ranks must agree on this, and only Main can see to that.
	oversubscribed bool
	// pieceBytes is the most that one call to MPI reduces.
	pieceBytes int
	checker    *checker.Checker // nil under Init
	process    libmpi.Process

	mainThread         chan func() // under Init, runs functions on one thread
	ending, finalizing atomic.Bool

	elementTypes struct {
		sync.Mutex
		made map[elementKey]libmpi.Handle
	}
}

var (
	// entered is set by the first attempt to start MPI, and running once that has succeeded.
	entered atomic.Bool
	running atomic.Pointer[session]

	errStartedTwice = errors.New("mpi.Main or mpi.Init has been called already, but MPI starts only once in a process")
)

func (s *session) supervised() bool { return !s.matchesC }

// startSession starts or adopts MPI, for "Main" or "Init". It involves no other rank, unless MPI_Init does.
func startSession(call string) (*session, error) {
	if entered.Swap(true) {
		return nil, errStartedTwice
	}
	s := &session{matchesC: call == "Init", pieceBytes: 1 << 30}
	s.elementTypes.made = map[elementKey]libmpi.Handle{}
	if err := progress.Open(); err != nil {
		return nil, err
	}
	l := launcher.Find()
	if err := s.startLibrary(l); err != nil {
		return nil, err
	}
	var errs [3]error
	s.world, errs[0] = s.newComm(call, libmpi.World)
	s.self, errs[1] = s.newComm(call, libmpi.Self)
	s.maxTag, errs[2] = libmpi.MaxTag()
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	if s.world.size < l.LeastSize() {
		return nil, errWrongLauncher(l, libmpi.Loaded(), fmt.Sprintf("sees %d of its %d ranks", s.world.size, l.LeastSize()))
	}
	running.Store(s)
	if s.matchesC {
		return s, s.guessTopology(l)
	}
	return s, nil
}

func (s *session) startLibrary(l launcher.Launcher) error {
	if err := load(); err != nil {
		return err
	}
	started, finalized := libmpi.Started()
	if finalized {
		return errors.New("other code has finalized MPI, which cannot start again")
	}
	if l.Rank == 0 { // now, in case MPI_Init does not survive it
		warn(foreignLibraryWarning(l, libmpi.Loaded()))
	}
	if lib := libmpi.Loaded(); !started && !l.CanStart(lib) {
		return errWrongLauncher(l, lib, "cannot join it")
	}
	s.process = processUnder(l)
	s.process.Adopted, s.process.MatchesC, s.process.KeepCaches = started, s.matchesC, keepsCaches.Load()
	if s.matchesC {
		s.mainThread = make(chan func())
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread() // MPI may have left state in the thread, which must not end
			for f := range s.mainThread {
				f()
			}
		}()
	}
	return s.onMainThread(func() error { return libmpi.Init(s.process) })
}

// onMainThread calls f on the thread that both starts and finalizes MPI, as the standard requires.
func (s *session) onMainThread(f func() error) error {
	if s.mainThread == nil {
		return f() // Main holds its own thread
	}
	result := make(chan error)
	s.mainThread <- func() { result <- f() }
	return <-result
}

// guessTopology is what Init can do of Main's gathering, from what the launcher says.
func (s *session) guessTopology(l launcher.Launcher) error {
	s.pieceBytes = math.MaxInt // C makes one call
	if s.world.rank == 0 {     // no rank can know whether the others warn
		warn(libmpi.CacheWarning())
	}
	if cmp.Or(l.LocalSize, s.world.size) <= topology.AvailableCPUs() {
		libmpi.EnableBusyPoll()
	}
	return libmpi.Gathered(s.process, l.LocalSize < s.world.size && s.world.size > 1)
}

// end shuts MPI down, in a job that has the given exit status.
func (s *session) end(status int) error {
	progress.Drain()
	if !libmpi.Close(answerTime) {
		return errors.New("a goroutine is still in a call that waits for other ranks, so MPI cannot be shut down")
	}
	libmpi.FreeTypes()
	if s.matchesC && s.process.Adopted {
		return nil
	}
	s.finalizing.Store(true)
	return s.onMainThread(func() error { return libmpi.Finalize(s.process, func() { s.leaveUnfinalized(status) }) })
}

// leaveUnfinalized ends a rank whose MPI_Finalize hangs.
func (s *session) leaveUnfinalized(status int) {
	if s.world.rank == 0 {
		warn("every rank has returned, but MPI_Finalize hangs; leaving without it, which the launcher may report as a failure")
	} else {
		time.Sleep(answerTime) // the first to leave may get the others killed
	}
	os.Exit(status)
}

// An elementKey is an element of unit bytes, as a run of some predefined datatype.
type elementKey struct {
	part libmpi.Element
	unit int
}

// elementType returns the datatype of an element that is only moved.
func (s *session) elementType(part libmpi.Element, unit int) (handle libmpi.Handle, err error) {
	s.elementTypes.Lock()
	defer s.elementTypes.Unlock()
	handle, ok := s.elementTypes.made[elementKey{part, unit}]
	if !ok {
		if handle, err = libmpi.Contiguous(part, unit); err == nil {
			s.elementTypes.made[elementKey{part, unit}] = handle
		}
	}
	return handle, err
}
