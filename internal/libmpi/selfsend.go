package libmpi

// #include "shim.h"
// void mr_guard_sends_to_self(void);
// bool mr_sends_to_self(handle comm, int dest);
import "C"

func guardSendsToSelf() error {
	C.mr_guard_sends_to_self()
	return nil
}

// NeedsPlainSends reports whether each send to a rank must be made anew, and
// not by a persistent request of MPI's; selfsend.c says why.
func NeedsPlainSends(comm Handle, dest int) (needs bool) {
	_ = nonblockingCall(func() C.int { // after shutdown, the send itself fails
		needs = bool(C.mr_sends_to_self(C.handle(comm), C.int(dest)))
		return 0
	})
	return needs
}
