package libmpi

// #include "shim.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
)

// Started reports whether other code has started the loaded MPI, and whether it has also finalized it.
func Started() (started, finalized bool) {
	var yes, ended C.int
	C.mr_Initialized(&yes)
	C.mr_Finalized(&ended)
	return yes != 0, ended != 0
}

// Init starts MPI for use by any thread, or with p.Adopted takes over one
// that is running. From then on, errors in this package's calls are returned.
// Finalize must be called on the same OS thread.
func Init(p Process) error {
	var level C.int
	if p.Adopted {
		C.mr_Query_thread(&level)
	} else {
		if err := cmp.Or(checkGTL(), applyWorkarounds(p, beforeInit)); err != nil {
			return err
		}
		restoreSignals := saveSignals()
		code := C.mr_Init_thread(nil, nil, C.int(threadMultiple), &level)
		restoreSignals()
		if err := restoreVariables(); code != 0 || err != nil {
			return cmp.Or(err, fmt.Errorf("MPI_Init_thread of %s failed with code %d", loaded.Path, code))
		}
	}
	if int(level) < threadMultiple {
		return threadLevelError(p)
	}
	if err := check(C.mr_create_errhandler(&errorsByCaller)); err != nil {
		return err
	}
	if loaded.Family == MPICHFamily && !isMPICH40() { // which is known to return them
		C.mr_return_caught_errors()
	}
	return errors.Join(ReturnErrors(World), ReturnErrors(Self), applyWorkarounds(p, afterInit))
}

func threadLevelError(p Process) error {
	if p.Adopted {
		return errors.New("MPI was started without MPI_THREAD_MULTIPLE, which goroutines need: " +
			"have the code that starts it ask MPI_Init_thread for that level")
	}
	remedy := "use a build of it that has that level"
	switch {
	case isMVAPICH2():
		remedy = "set MV2_ENABLE_AFFINITY=0"
	case isLaterMVAPICH():
		remedy = "set MVP_ENABLE_AFFINITY=0"
	case isCray():
		remedy = "set MPICH_MAX_THREAD_SAFETY=multiple"
	}
	return fmt.Errorf("%s refuses MPI_THREAD_MULTIPLE, which goroutines need: %s", loaded.Path, remedy)
}

// errorsByCaller is the handler in errhandler.c.
var errorsByCaller C.handle

// ReturnErrors keeps errors in this package's calls on a communicator, and on
// those made from it, from being fatal. A handler that other code has chosen stays.
func ReturnErrors(comm Handle) error {
	return nonblockingCall(func() C.int {
		var handler C.handle
		if code := C.mr_Comm_get_errhandler(C.handle(comm), &handler); code != 0 {
			return code
		}
		fatal := Handle(handler) == errorsAreFatal
		if code := C.mr_Errhandler_free(&handler); code != 0 || !fatal {
			return code
		}
		return C.mr_Comm_set_errhandler(C.handle(comm), errorsByCaller)
	})
}
