package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/mpi"
)

func init() {
	programs["calls in flight"] = func(_ context.Context, world *mpi.Comm) error { return errOf(keepCalling(world)) }
}

// keepCalling starts goroutines that make calls of many kinds until those fail, and returns once each has made
// some. The calls wait for no other rank, which would be a mistake at shutdown. stopped returns what ended each goroutine.
func keepCalling(world *mpi.Comm) (stopped func() []error, err error) {
	ctx, me := context.Background(), world.Rank()
	exchange := func(c *mpi.Comm, buf []int, v mpi.View) error {
		return errOf(mpi.SendrecvView(ctx, c, buf[:len(buf)/2], v, 0, 0, buf[len(buf)/2:], v, 0, 0))
	}
	calls := []func(c *mpi.Comm, round int) error{
		func(c *mpi.Comm, _ int) error { return exchange(c, make([]int, 16), mpi.Strided(0, 4, 1, 2)) },
		func(c *mpi.Comm, round int) error {
			return exchange(c, make([]int, 4096), mpi.Strided(0, 2+round%40, 1, 2+round%41))
		},
		func(c *mpi.Comm, _ int) error {
			return mpi.Allgatherv(c, make([][3]int, 1), make([][3]int, 1), []int{1})
		},
		func(c *mpi.Comm, _ int) error {
			return mpi.AllreduceFunc(c, make([]affine, 1), make([]affine, 1), mpi.UserOp[affine]{Func: func(a, _ affine) affine { return a }})
		},
		func(c *mpi.Comm, _ int) error {
			r, err := mpi.RecvInitView(c, make([]int, 4), mpi.Strided(0, 2, 1, 2), 0, 0)
			if err != nil {
				return err
			}
			if err := r.Start(); err != nil {
				return err
			}
			return errors.Join(mpi.Send(c, []int{1, 2}, 0, 0), mpi.WaitAll(ctx, r), r.Free())
		},
		func(c *mpi.Comm, _ int) error {
			w, err := mpi.AllocRemote[int](c, 1<<16)
			if err != nil {
				return err
			}
			column := mpi.Strided(0, 4, 1, 2)
			return errors.Join(w.LockAll(), mpi.PutView(w, make([]int, 8), column, 0, column), w.UnlockAll(), w.Free())
		},
	}
	var warm, all sync.WaitGroup
	failures := make([]error, len(calls))
	for i, call := range calls {
		alone, err := world.Split(me, 0)
		if err != nil {
			return nil, err
		}
		warm.Add(1)
		all.Go(func() {
			const warmRounds = 5
			for round := 0; failures[i] == nil; round++ {
				if failures[i] = call(alone, round); round < warmRounds && failures[i] != nil {
					panic(failures[i])
				} else if round == warmRounds {
					warm.Done()
				}
			}
		})
	}
	warm.Wait()
	return func() []error {
		all.Wait()
		return failures
	}, nil
}

func TestShutdownWithCallsInFlight(t *testing.T) { shutDownWithCallsInFlight(t, 2) }

// shutDownWithCallsInFlight runs some jobs under Main, and as many under Init.
func shutDownWithCallsInFlight(t *testing.T, jobs int) {
	if underInit {
		stopped := must(keepCalling(must(mpi.Init())(t)))(t)
		require.NoError(t, mpi.Finalize())
		for _, err := range stopped() {
			assert.True(t, errors.Is(err, mpi.ErrCancelled) || strings.Contains(err.Error(), "MPI has shut down"), "%v", err)
		}
		return
	}
	finalizes := []string{must(os.Executable())(t), "-test.run=" + launch.Pattern(t), fmt.Sprint("-test.timeout=", time.Minute)}
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		for range jobs {
			runJobs(t, l,
				job{name: "Main", program: "calls in flight", ranks: 2, clean: true},
				job{name: "Init", command: finalizes, env: []string{"MILLRACE_TEST_UNDER_INIT=1"}, ranks: 1, everyRank: "PASS"})
		}
	})
}
