package libmpi

// #include "shim.h"
// int mr_hook_finalize(handle self);
// int mr_meet(handle world);
import "C"

// Over UCX's TCP, MPICH before 4.2 can hang in MPI_Finalize. A rank there waits for an answer
// from each rank that it has sent to, and then answers nobody. So a rank that answers while it is
// still in an earlier call is left waiting, and so is one that has sent to a peer that never sent back.

import (
	"fmt"
	"time"
)

var pausesToFinalize, limitsFinalize, exchangesToFinalize bool

const finalizePause, finalizeLimit = 150 * time.Millisecond, 10 * time.Second

// exchangeLimit bounds the connections that a rank opens only to finalize.
const exchangeLimit = 256

func (p Process) mayHangInFinalize() bool {
	return isBefore(namedMPICH, 4, 2) && hasNetmod("ucx") && p.severalHosts
}

// NeedsLastExchange reports whether every rank of a job should send to every other before Finalize.
// If every pair has sent both ways, neither stops answering before the other has asked.
func NeedsLastExchange(ranks int) bool { return exchangesToFinalize && ranks <= exchangeLimit }

// onFinalize is the remedy of a workaround whose work is done by mrFinalizing.
func onFinalize(flag *bool) func() error {
	return func() error {
		*flag = true
		return check(C.mr_hook_finalize(C.handle(Self)))
	}
}

// leaveUnfinalized is what Finalize was given.
var leaveUnfinalized func()

// mrFinalizing runs inside the library's MPI_Finalize, and so after whatever
// a profiler does first, however long that takes and whatever it sends.
//
//export mrFinalizing
func mrFinalizing() {
	if limitsFinalize && leaveUnfinalized != nil && C.mr_meet(C.handle(World)) == 0 {
		time.AfterFunc(finalizeLimit, func() {
			// Once the library is done, the time is a profiler's or an exit handler's.
			if _, finalized := Started(); !finalized {
				leaveUnfinalized()
			}
		})
	}
	if pausesToFinalize {
		time.Sleep(finalizePause)
	}
}

// Finalize shuts MPI down, after Close. Unless p.MatchesC, nothing is then left
// to do but Exit, so it calls giveUp, which must exit, if the library itself hangs.
func Finalize(p Process, giveUp func()) error {
	leaveUnfinalized = giveUp
	if code := C.mr_Finalize(); code != 0 {
		return fmt.Errorf("MPI_Finalize failed with code %d", code)
	}
	RunExitHandlers(p)
	return nil
}
