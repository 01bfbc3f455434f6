package mpi_test

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/mpi/mpitest"
)

// A mistake is a program for two ranks, and its correct twin.
type mistake struct {
	name   string
	report []string // what is printed once
	run    func(r rank) error
	hosts  bool // it also runs on two hosts
}

// A rank is one of a mistake's. Only the last one errs, and none of the twin's.
type rank struct {
	ctx    context.Context
	c      *mpi.Comm
	errs   bool
	folder string
}

func (r rank) last() int    { return r.c.Size() - 1 }
func (r rank) isLast() bool { return r.c.Rank() == r.last() }

// choose returns what a rank should pass, or else its mistake.
func choose[T any](r rank, right, wrong T) T {
	if r.errs {
		return wrong
	}
	return right
}

// inOrder makes two calls, which the rank that errs swaps.
func (r rank) inOrder(first, second func() error) error {
	if r.errs {
		first, second = second, first
	}
	return cmp.Or(first(), second())
}

func (r rank) open(name string) (*mpi.File, error) {
	return mpi.OpenFile(r.c, filepath.Join(r.folder, name), os.O_CREATE|os.O_RDWR, nil)
}

var errCause = codedError(7)

var disagreements = []mistake{
	{name: "operation", hosts: true, report: []string{"ranks 0 and 1 disagree on their collective number 1:", "rank 0: mpi.Allreduce(1 int, Sum) at", "rank 1: mpi.Allreduce(1 int, Max) at"}, run: func(r rank) error {
		return mpi.Allreduce(r.c, []int{1}, []int{0}, choose(r, mpi.Sum, mpi.Max))
	}},
	{name: "type", report: []string{"mpi.Allreduce(1 int64, Sum)", "mpi.Allreduce(1 float64, Sum)"}, run: func(r rank) error {
		if r.errs {
			return mpi.Allreduce(r.c, []float64{1}, []float64{0}, mpi.Sum)
		}
		return mpi.Allreduce(r.c, []int64{1}, []int64{0}, mpi.Sum)
	}},
	{name: "arrays", report: []string{"mpi.Allreduce(2 [3]float64, Sum)", "mpi.Allreduce(2 [3]int64, Sum)"}, run: func(r rank) error {
		if r.errs {
			return mpi.Allreduce(r.c, make([][3]int64, 2), make([][3]int64, 2), mpi.Sum)
		}
		return mpi.Allreduce(r.c, make([][3]float64, 2), make([][3]float64, 2), mpi.Sum)
	}},
	{name: "lengths of arrays", report: []string{"mpi.AllreduceValue(1 [3]float64, Sum)", "mpi.AllreduceValue(1 [2]float64, Sum)"}, run: func(r rank) error {
		if r.errs {
			return errOf(mpi.AllreduceValue(r.c, [2]float64{}, mpi.Sum))
		}
		return errOf(mpi.AllreduceValue(r.c, [3]float64{}, mpi.Sum))
	}},
	{name: "a longer broadcast", report: []string{"mpi.Bcast(2 int, root 0)", "mpi.Bcast(3 int, root 0)"}, run: func(r rank) error {
		return mpi.Bcast(r.c, make([]int, choose(r, 2, 3)), 0)
	}},
	{name: "a shorter broadcast", report: []string{"mpi.Bcast(2 int, root 0)", "mpi.Bcast(1 int, root 0)"}, run: func(r rank) error {
		return mpi.Bcast(r.c, make([]int, choose(r, 2, 1)), 0)
	}},
	{name: "an empty buffer", report: []string{"mpi.Allreduce(4 int, Sum)", "mpi.Allreduce(0 int, Sum)"}, run: func(r rank) error {
		buf := make([]int, choose(r, 4, 0))
		return mpi.Allreduce(r.c, buf, buf, mpi.Sum)
	}},
	{name: "two roots", report: []string{"mpi.Bcast(1 int, root 0)", "mpi.Bcast(1 int, root 1)"}, run: func(r rank) error {
		return mpi.Bcast(r.c, []int{1}, choose(r, 0, r.last()))
	}},
	{name: "no root", report: []string{"rank 0: mpi.BcastValue(root 1)", "rank 1: mpi.BcastValue(root 0)"}, run: func(r rank) error {
		return errOf(mpi.BcastValue(r.c, "text", choose(r, r.last(), 0)))
	}},
	{name: "goroutines in different orders", report: []string{"rank 0: mpi.Barrier at", "rank 1: mpi.AllreduceValue(1 int, Sum)"}, run: func(r rank) error {
		elsewhere := func(f func() error) func() error {
			return func() (err error) {
				var done sync.WaitGroup
				done.Go(func() { err = f() })
				done.Wait()
				return err
			}
		}
		return r.inOrder(elsewhere(func() error { return r.c.Barrier() }), elsewhere(func() error { return errOf(mpi.AllreduceValue(r.c, 1, mpi.Sum)) }))
	}},
	{name: "nonblocking", report: []string{"mpi.Iallreduce(1 int, Sum)", "mpi.Iallreduce(1 int, Prod)"}, run: func(r rank) error {
		request, err := mpi.Iallreduce(r.c, []int{1}, []int{0}, choose(r, mpi.Sum, mpi.Prod))
		return cmp.Or(err, mpi.WaitAll(r.ctx, request))
	}},
	{name: "one call in many", report: []string{"number 10001, on the communicator from mpi.Dup at", "(1 int, Sum)", "(1 int, Min)"}, run: func(r rank) error {
		c, err := r.c.Dup()
		for i := 0; i < 20_000 && err == nil; i++ {
			if i == 10_000 {
				err = mpi.Scan(c, []int{1}, []int{0}, choose(r, mpi.Sum, mpi.Min))
			} else {
				err = mpi.Bcast(c, make([]int, i%3), 0)
			}
		}
		return cmp.Or(err, c.Free())
	}},
	{name: "counts", hosts: true, report: []string{"disagree on the counts", "sends 1 elements to rank 0", "expects 2 elements from rank 1"}, run: func(r rank) error {
		counts := series(1, r.c.Size())
		return mpi.Gatherv(r.c, make([]int, counts[r.c.Rank()]-choose(r, 0, 1)), make([]int, 10), counts, 0)
	}},
	{name: "counts among neighbors", report: []string{"sends 1 elements to rank 1", "expects 2 elements from rank 0"}, run: func(r rank) error {
		other := []int{1 - r.c.Rank()}
		graph, err := r.c.DistGraphCreate(other, other)
		return cmp.Or(err, mpi.NeighborAlltoallv(graph, []int{1}, []int{1}, []int{0, 0}, []int{choose(r, 1, 2)}), graph.Free())
	}},
	{name: "a grid", report: []string{"periodic [false]", "periodic [true]"}, run: func(r rank) error {
		return errOf(r.c.CartCreate([]int{r.c.Size()}, []bool{r.errs}))
	}},
	{name: "a file's name", report: []string{"disagree on the name of a file", `/a") at`, `/b") at`}, run: func(r rank) error {
		f, _ := r.open(choose(r, "a", "b")) // the job fails even so
		return f.Close()
	}},
	{name: "a file's calls", report: []string{"rank 0: mpi.File.Truncate(size 8)", "rank 1: mpi.File.Truncate(size 9)"}, run: func(r rank) error {
		f, err := r.open("calls")
		return cmp.Or(err, f.Truncate(choose[int64](r, 8, 9)), f.Close())
	}},
	{name: "a window's type", report: []string{"mpi.AllocRemote(int64)", "mpi.AllocRemote(float64)"}, run: func(r rank) error {
		if r.errs {
			return errOf(mpi.AllocRemote[float64](r.c, 1))
		}
		return errOf(mpi.AllocRemote[int64](r.c, 1))
	}},
}

const (
	hasReturned = "a wait can never end, since it is for a rank that has returned"
	inACircle   = "these ranks wait for each other, and none can go on"
)

var endlessWaits = []mistake{
	{name: "the sender has returned", hosts: true, report: []string{hasReturned, "rank 0: mpi.Recv at", "waits for a message from any rank with tag 3", "rank 1: has returned"}, run: func(r rank) error {
		if r.c.Rank() == 0 {
			return errOf(mpi.Recv(r.ctx, r.c, []int{0}, mpi.AnySource, 3))
		}
		return mpi.Send(r.c, []int{1}, choose(r, 0, mpi.ProcNull), 3)
	}},
	{name: "the receiver has returned", report: []string{hasReturned, "rank 0: mpi.WaitAll at", "waits for rank 1 to receive a message with tag 3 (mpi.Issend)"}, run: func(r rank) error {
		if r.c.Rank() == 0 {
			request, err := mpi.Issend(r.c, []int{1}, r.last(), 3)
			return cmp.Or(err, mpi.WaitAll(r.ctx, request))
		}
		if r.errs {
			return nil
		}
		return errOf(mpi.Recv(r.ctx, r.c, []int{0}, 0, 3))
	}},
	{name: "tags differ", report: []string{hasReturned, "waits for a message from rank 1 with tag 3", "nothing has received the 8 bytes that came from rank 1 with tag 4"}, run: func(r rank) error {
		if r.c.Rank() == 0 {
			_, _, err := mpi.RecvAlloc[int](r.ctx, r.c, r.last(), 3)
			return err
		}
		return mpi.Send(r.c, []int{1}, 0, choose(r, 3, 4))
	}},
	{name: "all receive first", hosts: true, report: []string{inACircle, "rank 0: mpi.Recv at", "waits for a message from rank 1 with tag 5", "waits for a message from rank 0 with tag 5"}, run: func(r rank) error {
		before, after := around(r.c)
		send := func() error { return mpi.Send(r.c, []int{1}, after, 5) }
		receive := func() error { return errOf(mpi.Recv(r.ctx, r.c, []int{0}, before, 5)) }
		if r.isLast() {
			return r.inOrder(send, receive)
		}
		return cmp.Or(receive(), send())
	}},
	{name: "all send 8 MiB first", report: []string{inACircle, "waits for rank 1 to receive a message with tag 5", "nothing has received the 8388608 bytes that came from rank 1"}, run: func(r rank) error {
		before, after := around(r.c)
		send := func() error { return mpi.Send(r.c, make([]byte, 8<<20), after, 5) }
		receive := func() error { return errOf(mpi.Recv(r.ctx, r.c, make([]byte, 8<<20), before, 5)) }
		if r.isLast() {
			return r.inOrder(receive, send)
		}
		return cmp.Or(send(), receive())
	}},
	{name: "different communicators", report: []string{inACircle, "waits for rank 1 to join\n", "waits for rank 0 to join, on the communicator from mpi.Dup at"}, run: func(r rank) error {
		other, err := r.c.Dup()
		first, second := choose(r, r.c, other), choose(r, other, r.c)
		return cmp.Or(err, first.Barrier(), second.Barrier())
	}},
	{name: "a fence and a receive", report: []string{inACircle, "rank 0: mpi.RemoteWindow.Fence at", "rank 1: mpi.Recv at"}, run: func(r rank) error {
		w, err := mpi.AllocRemote[int](r.c, 1)
		if r.errs {
			err = errOf(mpi.Recv(r.ctx, r.c, []int{0}, 0, 0))
		}
		return cmp.Or(err, w.Fence(), w.Free())
	}},
	{name: "two kinds of barrier", report: []string{inACircle, "rank 0: collectives.Barrier at mpi/mistakes_test.go:", "rank 1: mpi.Barrier at"}, run: func(r rank) error {
		all, err := collectives.Open(r.c)
		inChannel := func() error { return collectives.Barrier(r.ctx, all.Key("step")) }
		return cmp.Or(err, r.inOrder(inChannel, func() error { return cmp.Or(r.c.Barrier()) }), all.Close())
	}},
	{name: "a Close that one rank forgets", report: []string{"rank 0: started mpi.File.Close at", "but rank 1 has returned"}, run: func(r rank) error {
		f, err := r.open("forgotten")
		if r.errs {
			return err
		}
		return cmp.Or(err, f.Close())
	}},
}

// In each of these the last rank fails, while the others wait for it.
var deferredCloses = []mistake{
	{name: "Close beside a write", hosts: true, run: func(r rank) error {
		f, err := r.open("write")
		if err != nil {
			return err
		}
		defer f.Close()
		if r.errs {
			return errCause
		}
		return mpi.WriteAtAll(f, []int{1}, 8*int64(r.c.Rank()))
	}},
	{name: "Close beside a barrier", run: func(r rank) (err error) {
		f, err := r.open("barrier")
		defer func() { err = errors.Join(err, f.Close()) }()
		if r.errs {
			return errCause
		}
		return cmp.Or(err, r.c.Barrier())
	}},
	{name: "Free beside a receive", run: func(r rank) error {
		w, err := mpi.AllocRemote[int](r.c, 1)
		defer w.Free() //nolint:errcheck // as programs do
		if r.errs {
			return errCause
		}
		before, after := around(r.c)
		return cmp.Or(err, errOf(mpi.Sendrecv(r.ctx, r.c, []int{1}, after, 0, []int{0}, before, 0)))
	}},
	{name: "the channel's Close beside its barrier", hosts: true, run: func(r rank) error {
		all, err := collectives.Open(r.c)
		if err != nil {
			return err
		}
		defer all.Close()
		if r.errs {
			return errCause
		}
		return collectives.Barrier(r.ctx, all.Key("step"))
	}},
	{name: "the channel's Close beside MPI's barrier", run: func(r rank) error {
		all, err := collectives.Open(r.c)
		if err != nil {
			return err
		}
		defer all.Close()
		if r.errs {
			return errCause
		}
		return r.c.Barrier()
	}},
	{name: "Close beside the channel's reduction", run: func(r rank) error {
		all, openErr := collectives.Open(r.c)
		f, err := r.open("reduction")
		if err := cmp.Or(openErr, err); err != nil {
			return err
		}
		defer all.Close()
		defer f.Close()
		if r.errs {
			return errCause
		}
		return collectives.AllReduce(r.ctx, all.Key("sum"), []int{1}, collectives.Sum)
	}},
	{name: "a communicator's Free", run: func(r rank) error {
		defer time.Sleep(choose(r, 0, time.Second)) // the others notice meanwhile
		c, err := r.c.Dup()
		defer c.Free() //nolint:errcheck // as programs do
		if r.errs {
			return errCause
		}
		return cmp.Or(err, c.Barrier())
	}},
	{name: "a panic before Free", report: []string{"panic: the cause"}, run: func(r rank) error {
		node, splitErr := r.c.SplitNode()
		w, err := mpi.AllocShared[int](node, 1)
		defer w.Free() //nolint:errcheck // as programs do
		if r.errs {
			panic("the cause")
		}
		return cmp.Or(splitErr, err, w.Fence())
	}},
}

var mistakes = [][]mistake{disagreements, endlessWaits, deferredCloses}

func init() {
	for _, group := range mistakes {
		for _, m := range group {
			programs[m.name] = func(ctx context.Context, c *mpi.Comm) error {
				return m.run(rank{ctx, c, c.Rank() == c.Size()-1, os.TempDir()})
			}
		}
	}
}

func TestMistakesFailTheJob(t *testing.T) {
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		runJobsInTurn(t, l, mistakeJobs(func(mistake) bool { return true }))
	})
}

func TestMistakesOnTwoHosts(t *testing.T) {
	launch.OnHosts(t, 2, 1, func() {
		launch.Each(t, func(t *testing.T, l launch.Launcher) {
			runJobsInTurn(t, l, mistakeJobs(func(m mistake) bool { return m.hosts }))
		})
	})
}

// runJobsInTurn runs a few at a time, since a rank that is stuck in a collective spins.
func runJobsInTurn(t *testing.T, l launch.Launcher, jobs []job) {
	var running sync.WaitGroup
	turns := make(chan struct{}, 4)
	for _, j := range jobs {
		turns <- struct{}{}
		running.Go(func() {
			defer func() { <-turns }()
			runJobs(t, l, j)
		})
	}
	running.Wait()
}

func mistakeJobs(wanted func(mistake) bool) (jobs []job) {
	for _, group := range mistakes {
		for _, m := range group {
			j := job{name: m.name, program: m.name, ranks: 2, status: anyFailure, once: m.report, check: linesHaveTheirCalls,
				env: []string{"MILLRACE_DEADLOCK_TIME=1s", "MILLRACE_CLEANUP_TIME=1s"}}
			if &group[0] == &deferredCloses[0] {
				j.once, j.check = append(j.once, "mpi.test:", "mpi.test: rank 1: ", "the cause"), nil
			}
			if wanted(m) {
				jobs = append(jobs, j)
			}
		}
	}
	return jobs
}

var namedLine = regexp.MustCompile(`mpi\.(?:\w+\.)?(\w+)(?:\(.*?\))? at mpi/(\w+\.go):(\d+)`)

// linesHaveTheirCalls looks up each line that a report names.
func linesHaveTheirCalls(t *testing.T, output string) {
	named := namedLine.FindAllStringSubmatch(output, -1)
	require.NotEmpty(t, named, output)
	for _, match := range named {
		lines := strings.Split(string(must(os.ReadFile(match[2]))(t)), "\n")
		assert.Contains(t, lines[must(strconv.Atoi(match[3]))(t)-1], "."+match[1], output)
	}
}

func twins(ctx context.Context, t *testing.T, c *mpi.Comm) {
	for _, group := range mistakes {
		for _, m := range group {
			require.NoError(t, m.run(rank{ctx, c, false, mpitest.TempDir(t)}), m.name)
		}
	}
}

// legalDifferences are arguments that look like mistakes.
func legalDifferences(_ context.Context, t *testing.T, c *mpi.Comm) {
	type celsius float64
	name := filepath.Join(mpitest.TempDir(t), "paths")
	if c.Rank() == 0 {
		require.NoError(t, mpi.Bcast(c, [][3]float64{{1, 2, 3}}, 0))
		require.NoError(t, mpi.Allreduce(c, []int{1}, []int{0}, mpi.Sum))
		require.NoError(t, mpi.GathervAt(c, []int{}, []int{0, 0}, []int{0, 2}, []int{0, 0}, 0))
		name = must(filepath.Rel(must(os.Getwd())(t), name))(t)
	} else {
		require.NoError(t, mpi.Bcast(c, make([]celsius, 3), 0))
		must(mpi.AllreduceValue(c, int64(1), mpi.Sum))(t)
		require.NoError(t, mpi.Gatherv(c, []int{1, 2}, nil, nil, 0))
	}
	require.NoError(t, must(mpi.OpenFile(c, name, os.O_CREATE|os.O_RDWR, nil))(t).Close())
	require.NoError(t, must(c.Split(c.Rank(), -c.Rank()))(t).Free())
}

func TestCorrectTwins(t *testing.T) {
	t.Run("one host", func(t *testing.T) { onRanks(t, 2, twins, legalDifferences) })
	t.Run("two hosts", func(t *testing.T) {
		t.Setenv("OMPI_MCA_osc", "sm,ucx")
		launch.OnHosts(t, 2, 1, func() { onRanks(t, 2, twins, legalDifferences) })
	})
}
