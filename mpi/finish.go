package mpi

// What a rank does under Main once its function has returned.

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// isEffect reports whether an error says no more than that something was closed too soon. Its
// cause is then likely to be another rank's error, which a deferred Close is still holding up.
func isEffect(err error) bool {
	switch e := err.(type) { //nolint:errorlint // this walks the tree itself, since every branch counts
	case interface{ FollowsClosing() }:
		return true
	case interface{ Unwrap() []error }:
		return len(e.Unwrap()) > 0 && !slices.ContainsFunc(e.Unwrap(), func(err error) bool { return !isEffect(err) })
	}
	return errors.Unwrap(err) != nil && isEffect(errors.Unwrap(err))
}

// until calls done, ever more seldom, until that reports true.
func until(done func() bool) {
	for pause := 50 * time.Microsecond; !done(); pause = min(pause*5/4, listenEvery) {
		time.Sleep(pause)
	}
}

// lastChecks returns once every rank has returned, and all their collectives have been compared.
func (s *supervisor) lastChecks() error {
	s.checker.Return()
	until(s.checker.Flush)
	if err := cmp.Or(await(s.control.Ibarrier()), s.receive()); err != nil {
		return err
	}
	findings, balance := s.checker.Doubts()
	doubts := []uint64{findings, balance}
	if err := await(Iallreduce(s.control, doubts, doubts, Sum)); err != nil {
		return err
	}
	if doubts[0] != 0 || doubts[1] != 0 {
		if s.control.rank == 0 {
			until(func() bool { return s.checker.Conclude(doubts[1]) })
		}
		if err := await(s.control.Ibarrier()); err != nil {
			return err
		}
	}
	s.checker.Shut()
	until(s.checker.Flush)
	return nil
}

// finish waits for the other ranks, shuts MPI down and returns the job's exit status.
func (s *supervisor) finish(result error) int {
	if result != nil && isEffect(result) {
		f := failureOf(result, s.control)
		s.checker.Hold(f.status(), f.text())
	} else if result != nil {
		s.report(result)
	}
	// The listener would be slow to take the messages that the other ranks wait on.
	var finished atomic.Bool
	defer finished.Store(true)
	go until(func() bool { return finished.Load() || s.receive() != nil })
	err := s.lastChecks()

	// The ranks agree on all three, since each may have turned off other workarounds.
	agreed := make([]int, 3)
	status, exchange, mustAbort := &agreed[0], &agreed[1], &agreed[2]
	if s.isDecided() {
		*status = s.verdict.status()
	}
	if libmpi.NeedsLastExchange(s.control.size) {
		*exchange = 1
	}
	if libmpi.LosesStatus() {
		*mustAbort = 1
	}
	if err == nil {
		err = await(Iallreduce(s.control, agreed, agreed, Max))
	}
	if err == nil && *status != 0 {
		<-s.decided
		s.sends.Wait()
		err = await(s.control.Ibarrier())
	}
	if *status != 0 && *mustAbort != 0 {
		if s.control.rank != 0 {
			time.Sleep(answerTime) // rank 0 aborts first, so that MPI prints one notice
		}
		abort(*status)
	}
	if err == nil && *exchange != 0 {
		err = sendToEveryRank(s.control)
	}
	if err == nil {
		err = s.control.session.end(*status)
	}
	if err != nil {
		if *status == 0 {
			complain(failureOf(err, s.control).text())
		}
		abort(*status)
	}
	return *status
}

// sendToEveryRank uses Alltoallv because a short Alltoall relays through other ranks.
func sendToEveryRank(c *Comm) error {
	ones := slices.Repeat([]int{1}, c.size)
	return await(Ialltoallv(c, make([]byte, c.size), ones, make([]byte, c.size), ones))
}
