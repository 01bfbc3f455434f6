package mpi

// How a job ends.
//
// A rank that fails reports to an arbiter: rank 0, or if that stays silent the
// last rank, or in the end itself. The arbiter prints the first failure that it
// hears of, and sends it to every rank as the verdict. From the verdict on, a
// timer that needs nothing of MPI or of any peer bounds each rank's life.
//
// A mistake that the checker finds is rank 0's to print. All ranks have
// just answered it then, so that verdict is relayed down the checker's tree.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/mpi/internal/checker"
)

const (
	// answerTime is how long an arbiter has to answer, and by default ranks to
	// return after a verdict. It exceeds the second between Open MPI's SIGTERM and
	// SIGKILL, so ranks that fail because the job is being ended print nothing more.
	answerTime  = 2 * time.Second
	listenEvery = 100 * time.Millisecond

	reportTag, verdictTag, relayTag, checkerTag = 0, 1, 2, 3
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
	checker     *checker.Checker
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

// supervise meets the other ranks, and starts to listen for their failures. ctx is the program's.
func supervise(ctx context.Context, cancel context.CancelCauseFunc, session *session) (s *supervisor, err error) {
	limits, err := session.greet()
	if err != nil {
		return nil, err
	}
	s = &supervisor{cleanupTime: limits.cleanup, cancel: cancel, decided: make(chan struct{}), looked: time.Now()}
	if s.control, err = session.world.Dup(); err != nil {
		return nil, err
	}
	s.checker = checker.New(checker.Config{
		Job: checkedJob{s}, Rank: s.control.rank, Size: s.control.size,
		DeadlockTime: limits.deadlock, CleanupTime: limits.cleanup, Done: ctx.Done(), GaveWay: errGaveWay,
	})
	session.checker = s.checker
	if err := cmp.Or(session.world.openLog(checker.WorldID), session.self.openLog(checker.SelfID)); err != nil {
		return nil, err
	}
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, pictureSignal)
	go s.listen(asked)
	return s, nil
}

// pictureSignal asks where the ranks are. Go ignores it otherwise, and schedulers warn with SIGUSR1.
const pictureSignal = syscall.SIGUSR2

// listen runs until MPI shuts down. It looks only now and then, because a
// waiting receive would keep the background goroutine awake for the whole job.
func (s *supervisor) listen(asked <-chan os.Signal) {
	for ticks := time.Tick(listenEvery); s.receive() == nil; {
		select {
		case <-asked:
			s.checker.Show()
		case <-ticks:
		}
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
		if err != nil {
			return err
		}
		if message == nil {
			s.checker.Tick(s.looked)
			return nil
		}
		content := make([]byte, message.Bytes)
		if _, err := Recv(context.Background(), s.control, content, message.Source, message.Tag); err != nil {
			return err
		}
		switch wait := answerTime/2 - time.Since(s.woke); {
		case message.Tag == checkerTag:
			if err := s.checker.Deliver(message.Source, content); err != nil {
				go s.report(fmt.Errorf("cannot read a message of mpi.Main on rank %d; build all ranks with one version of Millrace: %w", message.Source, err))
			}
		case message.Tag == reportTag && wait > 0:
			// The sender has likely turned to another arbiter, whose verdict is on its way.
			time.AfterFunc(wait, func() { s.settle(content, reportTag) })
		default:
			s.settle(content, message.Tag)
		}
	}
}

// send is synchronous, so that no message is left unreceived at Finalize.
func (s *supervisor) send(f failure, rank, tag int) {
	// A message that is lost ends the job by a timer.
	s.sends.Go(func() { _ = Ssend(s.control, f, rank, tag) })
}

// settle takes f as the verdict, and reports false if there was one already. The tag says how f
// has come: a report makes this rank the arbiter, and so does one that rank 0 is to relay.
func (s *supervisor) settle(f failure, tag int) (first bool) {
	s.decide.Do(func() {
		first = true
		s.checker.Decided()
		limit, me := s.cleanupTime+answerTime, s.control.rank
		if tag == reportTag || tag == relayTag && me == 0 {
			limit = s.cleanupTime // the arbiter aborts first, so that MPI prints one notice
			complain(f.text())
		}
		switch tag {
		case reportTag:
			for rank := range s.control.size {
				if rank != me {
					s.send(f, rank, verdictTag)
				}
			}
		case relayTag:
			for _, child := range checker.Children(me, s.control.size) {
				s.send(f, child, relayTag)
			}
		}
		time.AfterFunc(limit, func() { abort(f.status()) })
		s.verdict = f
		s.cancel(errors.New(f.text()))
		close(s.decided)
	})
	return first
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
	s.settle(f, reportTag)
}

func (s *supervisor) isDecided() bool {
	select {
	case <-s.decided:
		return true
	default:
		return false
	}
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
