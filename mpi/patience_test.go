package mpi_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/mpi"
)

// longWait is time enough for two surveys of the job.
const longWait = 7 * time.Second

func receiveFrom(ctx context.Context, c *mpi.Comm, source int) error {
	return errOf(mpi.Recv(ctx, c, []int{0}, source, 0))
}

// slowPrograms are correct, for two ranks, and wait for long.
var slowPrograms = map[string]func(ctx context.Context, c *mpi.Comm) error{
	"a slow rank, and a Close that waits for it": func(_ context.Context, c *mpi.Comm) error {
		w, err := mpi.AllocShared[int](c, 1)
		if c.Rank() == 1 {
			time.Sleep(longWait)
		}
		return cmp.Or(err, w.Free())
	},
	"servers beside sleepers": func(ctx context.Context, c *mpi.Comm) error {
		served := make(chan error)
		go func() { served <- receiveFrom(ctx, c, 1-c.Rank()) }()
		time.Sleep(longWait)
		return cmp.Or(mpi.Send(c, []int{1}, 1-c.Rank(), 0), <-served)
	},
	"servers beside timers": func(ctx context.Context, c *mpi.Comm) error {
		served := make(chan error)
		go func() { served <- receiveFrom(ctx, c, mpi.AnySource) }()
		<-time.After(longWait)
		return cmp.Or(mpi.Send(c, []int{1}, 1-c.Rank(), 0), <-served)
	},
	"a server whose client has returned": func(ctx context.Context, c *mpi.Comm) error {
		if c.Rank() == 0 {
			go receiveFrom(ctx, c, 1) //nolint:errcheck // the end of the job cancels it
			time.Sleep(longWait)
		}
		return nil
	},
	"deadlines": func(ctx context.Context, c *mpi.Comm) error {
		ctx, cancel := context.WithTimeout(ctx, longWait)
		defer cancel()
		if err := receiveFrom(ctx, c, 1-c.Rank()); !errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("no deadline, but %w", err)
		}
		return nil
	},
	"workers that talk while main waits": func(ctx context.Context, c *mpi.Comm) error {
		var workers sync.WaitGroup
		var err error
		workers.Go(func() {
			for i := 0; i < 14 && err == nil; i++ {
				time.Sleep(longWait / 14)
				err = errOf(mpi.Sendrecv(ctx, c, []int{1}, 1-c.Rank(), 1, []int{0}, 1-c.Rank(), 1))
			}
			err = cmp.Or(err, mpi.Send(c, []int{1}, 1-c.Rank(), 0))
		})
		received := receiveFrom(ctx, c, 1-c.Rank())
		workers.Wait()
		return cmp.Or(received, err)
	},
	// Rank 0 stops in a receive, and so looks like a part of a circle, though its message has been sent.
	"a stopped rank": func(ctx context.Context, c *mpi.Comm) error {
		pid, err := mpi.BcastValue(c, os.Getpid(), 0)
		if c.Rank() == 0 {
			return cmp.Or(err, receiveFrom(ctx, c, 1), mpi.Send(c, []int{1}, 1, 0))
		}
		time.Sleep(time.Second)
		time.AfterFunc(longWait, func() { _ = syscall.Kill(pid, syscall.SIGCONT) })
		return cmp.Or(err, syscall.Kill(pid, syscall.SIGSTOP), mpi.Send(c, []int{1}, 0, 0), receiveFrom(ctx, c, 0))
	},
	// FromHandle gives a communicator that Main does not follow, as it can't follow C.
	"C's collectives on one rank": func(_ context.Context, c *mpi.Comm) error {
		shared, err := c.Dup()
		asInC := shared
		if err == nil && c.Rank() == 0 {
			asInC, err = mpi.FromHandle(shared.Handle())
		}
		return cmp.Or(err, asInC.Barrier(), mpi.Bcast(shared, []int{1}, 0), mpi.Gatherv(asInC, []int{1}, []int{0, 0}, []int{1, 1}, 0))
	},
}

func init() {
	for name, program := range slowPrograms {
		programs[name] = program
	}
	programs["a circle that a timer breaks"] = func(ctx context.Context, c *mpi.Comm) error {
		time.AfterFunc(2*longWait, func() { _ = mpi.Send(c, []int{1}, 1-c.Rank(), 0) })
		return receiveFrom(ctx, c, 1-c.Rank())
	}
	programs["a ring"] = func(ctx context.Context, c *mpi.Comm) error {
		before, _ := around(c)
		return receiveFrom(ctx, c, before)
	}
	programs["a signal"] = func(ctx context.Context, c *mpi.Comm) error {
		if c.Rank() != 0 {
			time.AfterFunc(time.Second, func() { _ = syscall.Kill(os.Getpid(), syscall.SIGUSR2) })
			return receiveFrom(ctx, c, 0)
		}
		time.Sleep(longWait)
		return cmp.Or(mpi.Send(c, []int{1}, 1, 0), mpi.Send(c, []int{1}, 2, 0))
	}
}

func TestWaitsThatAreNoMistake(t *testing.T) {
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		jobs := []job{
			{name: "a timer", program: "a circle that a timer breaks", ranks: 2, once: []string{"warning: " + inACircle, "for 10m0s"}, check: linesHaveTheirCalls},
			{name: "a ring", program: "a ring", ranks: 4, env: []string{"MILLRACE_DEADLOCK_TIME=12s"}, status: 1, clean: true,
				once: []string{"ranks 0-3: mpi.Recv at", "a message from the rank 1 before it", "No rank has done anything else for 12s"}},
			{name: "a signal", program: "a signal", ranks: 3, check: linesHaveTheirCalls,
				once: []string{"where the ranks are:", "rank 0: sleeps or waits for input at mpi/patience_test.go:", "ranks 1-2: mpi.Recv at"}},
		}
		for name := range slowPrograms {
			jobs = append(jobs, job{name: name, program: name, ranks: 2, env: []string{"MILLRACE_DEADLOCK_TIME=1s"},
				check: func(t *testing.T, output string) { require.Empty(t, strings.TrimSpace(output)) }})
		}
		runJobs(t, l, jobs...)
	})
}
