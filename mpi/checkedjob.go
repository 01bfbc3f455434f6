package mpi

import (
	"context"

	"github.com/millrace-hpc/millrace/internal/progress"
	"github.com/millrace-hpc/millrace/mpi/internal/checker"
	"github.com/millrace-hpc/millrace/mpi/internal/stacks"
)

// A checkedJob is the supervisor as the checker sees it.
type checkedJob struct{ *supervisor }

// eagerBytes is a size that every MPI sends with no further help from the sender.
const eagerBytes = 2 << 10

// Send is synchronous, so that no message is left unreceived at Finalize. Waiting for it would
// wake the background, which takes time from the program, so most move only as other calls poll MPI.
func (j checkedJob) Send(rank int, message []byte, urgent bool) (taken func() bool) {
	r, err := Issend(j.control, message, rank, checkerTag)
	if err != nil { // MPI is shutting down, or the program has used up its requests
		return nil
	}
	if urgent && len(message) > eagerBytes {
		go r.pending.Wait(context.Background(), nil)
	}
	return r.pending.Done
}

func (checkedJob) Pending() (targets []checker.Target) {
	for _, r := range progress.Unfinished() {
		if t := targetOf(r); t.Started != "" && (t.Need == checker.Message || t.Need == checker.Receiver) {
			targets = append(targets, t)
		}
	}
	return targets
}

func (checkedJob) Goroutines() []stacks.Goroutine { return stacks.Goroutines() }

func (checkedJob) Print(text string) { complain(text) }

func (j checkedJob) Fail(status int, text string) bool {
	return j.settle(append(failure{byte(status)}, text...), relayTag)
}
