package mpi

// How a job ends.
//
// A rank that fails reports to an arbiter: rank 0, or if that stays silent the
// last rank, or in the end itself. The arbiter prints the first failure that it
// hears of, and sends it to every rank as the verdict. From the verdict on, a
// timer that needs nothing of MPI or of any peer bounds each rank's life.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

const (
	// answerTime is how long an arbiter has to answer, and by default ranks to
	// return after a verdict. It exceeds the second between Open MPI's SIGTERM and
	// SIGKILL, so ranks that fail because the job is being ended print nothing more.
	answerTime  = 2 * time.Second
	listenEvery = 100 * time.Millisecond

	reportTag, verdictTag, countsTag = 0, 1, 2
)

// A failure is an exit status in one byte, and then a message.
type failure []byte

func (f failure) status() int  { return int(f[0]) }
func (f failure) text() string { return string(f[1:]) }

var namesRank = regexp.MustCompile(`^rank \d|\brank \d+( \([^)]*\))?:`)

func failureOf(err error, world *Comm) failure {
	status, text := 1, strings.TrimSpace(err.Error())
	var coded interface{ ExitCode() int }
	if errors.As(err, &coded) {
		status = failingStatus(coded.ExitCode())
	}
	if world.size > 1 && !namesRank.MatchString(text) {
		text = fmt.Sprintf("rank %d: %s", world.rank, text)
	}
	return append(failure{byte(status)}, text...)
}

// failingStatus replaces a status that a shell would read as success, or as another.
func failingStatus(status int) int {
	if status < 1 || status > 255 {
		return 1
	}
	return status
}

func complain(text string) { fmt.Fprintf(os.Stderr, "%s: %s\n", filepath.Base(os.Args[0]), text) }

// warn prints a warning, if there is one.
func warn(warning string) {
	if warning != "" {
		complain("warning: " + warning)
	}
}

type supervisor struct {
	control     *Comm
	tallies     *tallies
	cleanupTime time.Duration
	cancel      context.CancelCauseFunc
	sends       sync.WaitGroup // added to only before decided closes
	reporting   sync.Once
	receiving   sync.Mutex // held from matching a message until it has been acted on, and for the next two
	looked      time.Time  // when this rank last looked for a message
	woke        time.Time  // when it last did so after a long silence, as if it had been stopped

	decide  sync.Once
	decided chan struct{} // closed once verdict is set
	verdict failure
}

// supervise meets the other ranks, and starts to listen for their failures.
func supervise(session *session, cancel context.CancelCauseFunc) (s *supervisor, err error) {
	s = &supervisor{tallies: &session.tallies, cancel: cancel, decided: make(chan struct{})}
	if s.cleanupTime, err = session.greet(); err != nil {
		return nil, err
	}
	if s.control, err = session.world.Dup(); err != nil {
		return nil, err
	}
	if s.looked = time.Now(); s.control.size > 1 {
		go s.listen()
	}
	// Only the program's collectives are counted.
	return s, session.tallies.open(session.world, nil)
}

// listen runs until MPI shuts down. It looks only now and then, because a
// waiting receive would keep the poller awake for the whole job.
func (s *supervisor) listen() {
	for s.receive() == nil {
		if err := s.tallies.check(s.control.rank); err != nil {
			go s.report(err)
		}
		time.Sleep(listenEvery)
	}
}

// receive acts on the messages that have arrived. It makes no matched probe: over
// libfabric, Open MPI 4.1.4 never completes a synchronous send that one has taken.
func (s *supervisor) receive() error {
	s.receiving.Lock()
	defer s.receiving.Unlock()
	for {
		message, err := s.control.probe("Main", AnySource, AnyTag, false, time.Nanosecond)
		if time.Since(s.looked) >= answerTime {
			s.woke = time.Now()
		}
		s.looked = time.Now()
		if message == nil {
			return err
		}
		if message.Tag == countsTag {
			counts := make([]finalCount, message.Bytes/int(unsafe.Sizeof(finalCount{})))
			if _, err := Recv(context.Background(), s.control, counts, message.Source, message.Tag); err != nil {
				return err
			}
			s.tallies.hear(message.Source, counts)
			continue
		}
		f := make(failure, message.Bytes)
		if _, err := Recv(context.Background(), s.control, f, message.Source, message.Tag); err != nil {
			return err
		}
		if wait := answerTime/2 - time.Since(s.woke); message.Tag == reportTag && wait > 0 {
			// The sender has likely turned to another arbiter, whose verdict is on its way.
			time.AfterFunc(wait, func() { s.settle(f, true) })
			continue
		}
		s.settle(f, message.Tag == reportTag)
	}
}

// send is synchronous, so that no message is left unreceived at Finalize.
func (s *supervisor) send(f failure, rank, tag int) {
	// A message that is lost ends the job by a timer.
	s.sends.Go(func() { _ = Ssend(s.control, f, rank, tag) })
}

// settle takes f as the verdict, unless there is one already.
func (s *supervisor) settle(f failure, asArbiter bool) {
	s.decide.Do(func() {
		limit := s.cleanupTime + answerTime // the arbiter aborts first, so that MPI prints one notice
		if asArbiter {
			limit = s.cleanupTime
			complain(f.text())
			for rank := range s.control.size {
				if rank != s.control.rank {
					s.send(f, rank, verdictTag)
				}
			}
		}
		time.AfterFunc(limit, func() { abort(f.status()) })
		s.verdict = f
		s.cancel(errors.New(f.text()))
		close(s.decided)
	})
}

// report returns once there is a verdict. Only a rank's first failure is reported.
func (s *supervisor) report(err error) {
	s.reporting.Do(func() { s.appeal(failureOf(err, s.control)) })
}

func (s *supervisor) appeal(f failure) {
	// The second wait outlasts the arbiter's abort, so that a verdict which is held up is not printed twice.
	patience := []time.Duration{answerTime, s.cleanupTime + 3*answerTime/2}
	for i, arbiter := range []int{0, s.control.size - 1} {
		if arbiter == s.control.rank {
			break
		}
		if s.isDecided() {
			return
		}
		s.send(f, arbiter, reportTag)
		select {
		case <-s.decided:
			return
		case <-time.After(patience[i]):
		}
	}
	s.settle(f, true)
}

func (s *supervisor) isDecided() bool {
	select {
	case <-s.decided:
		return true
	default:
		return false
	}
}

// compareCounts sends this rank's final counts of collectives, and returns once
// every rank has returned and has had those meant for it. See tally.go.
func (s *supervisor) compareCounts() error {
	var sends []*Request
	for rank, counts := range s.tallies.final() {
		r, err := Issend(s.control, counts, rank, countsTag)
		if err != nil {
			return err
		}
		sends = append(sends, r)
	}
	// The listener would be slow to take the counts that the other ranks wait on.
	var done atomic.Bool
	defer done.Store(true)
	go func() {
		for pause := 50 * time.Microsecond; !done.Load() && s.receive() == nil; pause = min(pause*5/4, listenEvery) {
			time.Sleep(pause)
		}
	}()
	if err := WaitAll(context.Background(), sends...); err != nil {
		return err
	}
	return cmp.Or(await(s.control.Ibarrier()), s.receive())
}

// finish waits for the other ranks, shuts MPI down and returns the job's exit status.
func (s *supervisor) finish(result error) int {
	if result != nil {
		s.report(result)
	}
	err := s.compareCounts()
	if mismatch := s.tallies.check(s.control.rank); mismatch != nil {
		s.report(mismatch)
	}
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

// abort ends the job, and this process even if MPI does not answer.
func abort(status int) {
	status = failingStatus(status)
	if s := running.Load(); s != nil && !s.finalizing.Load() && Launched() {
		go libmpi.Abort(status, s.world.size)
		time.Sleep(answerTime)
	}
	os.Exit(status)
}
