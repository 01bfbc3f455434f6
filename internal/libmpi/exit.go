package libmpi

// #include "shim.h"
import "C"

import (
	"fmt"
	"net"
	"os"
	"os/signal"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// The workarounds that act on the way out.
var runsExitHandlers, abortsThroughPMI, abortsAfterSignal bool

// caught keeps the first signal that the process outlives. Nothing receives from it.
var caught = make(chan os.Signal, 1)

// OutliveSignals catches some signals, for [LosesStatus] to know whether one has come.
func OutliveSignals(signals ...os.Signal) { signal.Notify(caught, signals...) }

// LosesStatus reports whether the launcher may take this rank's failure for success, unless it aborts.
//
// Once MPICH's mpirun has passed on a signal, it records 0 for the last ranks of each host to exit.
func LosesStatus() bool { return abortsAfterSignal && len(caught) > 0 }

// RunExitHandlers follows MPI_Finalize, whoever has called that. No handler runs twice.
func RunExitHandlers(p Process) {
	if runsExitHandlers {
		C.mr_run_exit_handlers(C.bool(p.MatchesC))
	}
}

// Exit is how mpi.Main leaves after Finalize. A rank of mpitest replaces it, to let its test finish.
var Exit = os.Exit

// outputDelay lets the launcher forward what was printed, which an abort would lose.
const outputDelay = 100 * time.Millisecond

// Abort asks the launcher to end every rank of a job.
func Abort(status, ranks int) {
	if ranks == 1 && abortsAfterSignal { // MPICH's MPI_Abort would exit without asking
		AbortWithoutMPI(status)
	}
	time.Sleep(outputDelay)
	C.mr_Abort(C.handle(World), C.int(status))
}

// AbortWithoutMPI is Abort for a rank that may have no working MPI to ask with.
func AbortWithoutMPI(status int) {
	if !abortsThroughPMI {
		return
	}
	abort := fmt.Sprintf("cmd=abort exitcode=%d\n", status)
	time.Sleep(outputDelay)
	// If the launcher has gone, there is nobody left to ask.
	if fd, err := strconv.Atoi(os.Getenv("PMI_FD")); err == nil {
		_, _ = unix.Write(fd, []byte(abort))
	} else if launcher, err := net.DialTimeout("tcp", os.Getenv("PMI_PORT"), time.Second); err == nil {
		_, _ = fmt.Fprintf(launcher, "cmd=initack pmiid=%s\n", os.Getenv("PMI_ID"))
		time.Sleep(outputDelay) // it takes one command at a time
		_, _ = launcher.Write([]byte(abort))
		time.Sleep(outputDelay)
	}
}
