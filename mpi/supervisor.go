package mpi

// How a job ends.
//
// A rank that fails reports to an arbiter: rank 0, or if that stays silent the
// last rank, or in the end itself. The arbiter prints the first failure that it
// hears of, and sends it to every rank as the verdict. From the verdict on, a
// timer that needs nothing of MPI or of any peer bounds each rank's life.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

const (
	// grace is how long an arbiter has to answer, and ranks to return after a
	// verdict. It exceeds the second between Open MPI's SIGTERM and SIGKILL, so
	// ranks that fail because the job is being ended print nothing more.
	grace       = 2 * time.Second
	listenEvery = 100 * time.Millisecond

	reportTag, verdictTag = 0, 1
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

type supervisor struct {
	control *Comm
	cancel  context.CancelCauseFunc
	sends   sync.WaitGroup // added to only before decided closes

	decide  sync.Once
	decided chan struct{} // closed once verdict is set
	verdict failure
}

func supervise(control *Comm, cancel context.CancelCauseFunc) *supervisor {
	s := &supervisor{control: control, cancel: cancel, decided: make(chan struct{})}
	if control.size > 1 {
		go s.listen()
	}
	return s
}

// listen runs until MPI shuts down. It looks only now and then, because a
// waiting receive would keep the poller awake for the whole job.
func (s *supervisor) listen() {
	for {
		message, err := s.control.probe("Main", AnySource, AnyTag, true, time.Nanosecond)
		if err != nil {
			return
		}
		if message == nil {
			time.Sleep(listenEvery)
			continue
		}
		f := make(failure, message.Bytes)
		if _, err := Mrecv(message, f); err != nil {
			return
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
		limit := 2 * grace // the arbiter aborts first, so that MPI prints one notice
		if asArbiter {
			limit = grace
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

// report returns once there is a verdict.
func (s *supervisor) report(f failure) {
	// The second wait outlasts the arbiter's abort, so that a verdict which is held up is not printed twice.
	patience := []time.Duration{grace, 5 * grace / 2}
	for i, arbiter := range []int{0, s.control.size - 1} {
		if arbiter == s.control.rank {
			break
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

// finish waits for the other ranks, shuts MPI down and returns the job's exit status.
func (s *supervisor) finish(result error) int {
	status := []int{0}
	if result != nil {
		s.report(failureOf(result, s.control))
		status[0] = s.verdict.status()
	}
	err := await(Iallreduce(s.control, status, status, Max))
	if err == nil && status[0] != 0 {
		<-s.decided
		s.sends.Wait()
		err = await(s.control.Ibarrier())
	}
	if err == nil {
		err = s.control.session.end(status[0])
	}
	if err != nil {
		if status[0] == 0 {
			complain(failureOf(err, s.control).text())
		}
		abort(status[0])
	}
	return status[0]
}

// abort ends the job, and this process even if MPI does not answer.
func abort(status int) {
	status = failingStatus(status)
	if s := running.Load(); s != nil && !s.finalizing.Load() && Launched() {
		go libmpi.Abort(status)
		time.Sleep(grace)
	}
	os.Exit(status)
}
