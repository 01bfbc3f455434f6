package mpi_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/mpi"
)

func TestPointToPoint(t *testing.T) {
	onRanks(t, 2, everyTypeAndLength, wrongArguments, truncation, partOfAnElement, procNull, synchronousSend,
		replace, probes, anyAndAll, cancelledReceiveLosesNothing, cancelledRequest, droppedRequestKeepsItsBuffer,
		bufferOnAStack, freeWhileInUse, noAllocation, tenThousandReceivers)
}

type particle struct {
	Position [3]float64
	Kind     uint8
	Alive    bool
}

func roundTrip[T any](ctx context.Context, t *testing.T, c *mpi.Comm, value T) {
	t.Helper()
	for _, n := range []int{0, 1, 7, 70000} {
		sent, got := slices.Repeat([]T{value}, n), make([]T, n+2)
		if c.Rank() == 0 {
			require.NoError(t, mpi.Send(c, sent, 1, n))
			continue
		}
		status := must(mpi.Recv(ctx, c, got, mpi.AnySource, mpi.AnyTag))(t)
		require.Equal(t, mpi.Status{Source: 0, Tag: n, Count: n}, status)
		require.Equal(t, append(sent, make([]T, 2)...), got)
	}
}

func everyTypeAndLength(ctx context.Context, t *testing.T, c *mpi.Comm) {
	roundTrip(ctx, t, c, true)
	roundTrip(ctx, t, c, int16(-3))
	roundTrip(ctx, t, c, uint64(math.MaxUint64))
	roundTrip(ctx, t, c, float32(0.1))
	roundTrip(ctx, t, c, 1+2i)
	roundTrip(ctx, t, c, time.Second)
	roundTrip(ctx, t, c, particle{[3]float64{1, 2, 3}, 4, true})
}

func wrongArguments(ctx context.Context, t *testing.T, c *mpi.Comm) {
	one := []int{1}
	for _, rank := range []int{-1, -2, 2, 1 << 32, mpi.AnyTag, mpi.Undefined} {
		require.ErrorIs(t, mpi.Send(c, one, rank, 0), mpi.ErrRank)
		require.ErrorIs(t, errOf(mpi.Recv(ctx, c, one, rank, 0)), mpi.ErrRank)
		require.ErrorIs(t, errOf(c.Mprobe(ctx, rank, 0)), mpi.ErrRank)
		require.ErrorIs(t, errOf(mpi.Sendrecv(ctx, c, one, 0, 0, one, rank, 0)), mpi.ErrRank)
	}
	for _, tag := range []int{-1, 1 << 32, mpi.AnySource} {
		require.ErrorIs(t, mpi.Send(c, one, 0, tag), mpi.ErrTag)
		require.ErrorIs(t, errOf(mpi.Irecv(c, one, 0, tag)), mpi.ErrTag)
	}
	require.EqualError(t, mpi.Send(c, one, mpi.AnySource, 0), "mpi.Send: rank AnySource is outside 0..1")
	require.ErrorIs(t, mpi.Send(c, one, 0, mpi.AnyTag), mpi.ErrTag)

	require.ErrorIs(t, mpi.Send(c, []string{"a"}, 0, 0), mpi.ErrType)
	require.ErrorIs(t, mpi.Send(c, []struct{ A [2]*int }{{}}, 0, 0), mpi.ErrType)
	require.ErrorIs(t, mpi.Send(c, []struct{}{{}}, 0, 0), mpi.ErrType)
	require.ErrorIs(t, errOf(mpi.Recv(ctx, c, []any{nil}, 0, 0)), mpi.ErrType)

	require.NoError(t, c.Barrier())
	require.Nil(t, must(c.Improbe(mpi.AnySource, mpi.AnyTag))(t), "nothing was sent")
}

// truncation tries eager and large messages, on each path by which a receive can end.
func truncation(ctx context.Context, t *testing.T, c *mpi.Comm) {
	for _, lengths := range [][2]int{{4, 8}, {4, 5}, {0, 1}, {0, 100000}, {4, 100000}, {100000, 100001}, {100000, 200000}} {
		n, sent := lengths[0], lengths[1]
		for _, parked := range []bool{false, true} {
			if c.Rank() == 0 {
				require.NoError(t, c.Barrier())
				require.NoError(t, mpi.Send(c, bytes.Repeat([]byte{1}, sent), 1, 0))
				continue
			}
			memory := make([]byte, sent)
			var err error
			if parked {
				r := must(mpi.Irecv(c, memory[:n], 0, 0))(t)
				park(ctx, t, r)
				require.NoError(t, c.Barrier())
				_, err = r.Wait(ctx)
			} else {
				require.NoError(t, c.Barrier())
				must(c.Probe(ctx, 0, 0))(t)
				_, err = mpi.Recv(ctx, c, memory[:n], 0, 0)
			}
			require.ErrorIs(t, err, mpi.ErrTruncate)
			failure, _ := errors.AsType[*mpi.Error](err)
			require.Regexp(t, "(?i)message truncated", failure.Text)
			require.Zero(t, slices.Max(memory[n:]), "memory beyond a buffer of %d was written", n)
		}
	}
}

func TestTruncationOverOpenMPIsTCP(t *testing.T) {
	for i, l := range launch.All() {
		launch.All()[i].Env = append(slices.Clip(l.Env), "OMPI_MCA_btl=self,tcp", "OMPI_MCA_btl_tcp_if_include=lo")
		t.Cleanup(func() { launch.All()[i] = l })
	}
	onRanks(t, 2, truncation)
}

// park waits for a request that cannot finish yet, until the poller has it.
func park(ctx context.Context, t *testing.T, r *mpi.Request) {
	t.Helper()
	for !mpi.Parked(r) {
		require.ErrorIs(t, errOf(r.Wait(within(ctx, t, 5*time.Millisecond))), context.DeadlineExceeded)
	}
}

func partOfAnElement(ctx context.Context, t *testing.T, c *mpi.Comm) {
	peer := 1 - c.Rank()
	_, err := mpi.Sendrecv(ctx, c, make([]byte, 5), peer, 0, make([]int32, 2), peer, 0)
	require.ErrorIs(t, err, mpi.ErrType)
	r := must(mpi.Isend(c, make([]byte, 5), peer, 0))(t)
	_, _, err = mpi.RecvAlloc[int32](ctx, c, peer, 0)
	require.ErrorContains(t, err, "sent 5 bytes")
	require.NoError(t, mpi.WaitAll(ctx, r))
}

func procNull(ctx context.Context, t *testing.T, c *mpi.Comm) {
	buf, nothing := []int{7}, mpi.Status{Source: mpi.ProcNull, Tag: mpi.AnyTag}
	require.NoError(t, mpi.Send(c, buf, mpi.ProcNull, 0))
	require.Equal(t, nothing, must(mpi.Sendrecv(ctx, c, buf, mpi.ProcNull, 0, buf, mpi.ProcNull, 0))(t))
	require.Equal(t, nothing, must(must(mpi.Irecv(c, buf, mpi.ProcNull, 0))(t).Wait(ctx))(t))
	require.Equal(t, nothing, must(mpi.Mrecv(must(c.Mprobe(ctx, mpi.ProcNull, 0))(t), buf))(t))
	require.Equal(t, []int{7}, buf)
}

func synchronousSend(ctx context.Context, t *testing.T, c *mpi.Comm) {
	if c.Rank() == 1 {
		require.NoError(t, c.Barrier())
		for range 2 {
			must(mpi.Recv(ctx, c, []int{0}, 0, 0))(t)
		}
		return
	}
	r := must(mpi.Issend(c, []int{1}, 1, 0))(t)
	park(ctx, t, r)
	require.NoError(t, c.Barrier())
	must(r.Wait(ctx))(t)
	require.NoError(t, mpi.Ssend(c, []int{2}, 1, 0))
}

func replace(ctx context.Context, t *testing.T, c *mpi.Comm) {
	const n = 100000
	peer, buf := 1-c.Rank(), series(c.Rank()*n, n)
	must(mpi.Sendrecv(ctx, c, buf, peer, 0, buf, peer, 0))(t)
	require.Equal(t, series(peer*n, n), buf)
}

func probes(ctx context.Context, t *testing.T, c *mpi.Comm) {
	if c.Rank() == 0 {
		require.NoError(t, c.Barrier())
		time.Sleep(10 * time.Millisecond) // for the probe to park
		for tag, n := range []int{3, 50000, 0} {
			require.NoError(t, mpi.Send(c, series(1, n), 1, tag))
		}
		return
	}
	require.ErrorIs(t, errOf(c.Mprobe(within(ctx, t, 5*time.Millisecond), 0, 0)), context.DeadlineExceeded)
	require.NoError(t, c.Barrier())
	want := mpi.Envelope{Source: 0, Tag: 0, Bytes: 24}
	require.Equal(t, want, must(c.Probe(ctx, mpi.AnySource, mpi.AnyTag))(t))

	m := must(c.Mprobe(ctx, 0, 0))(t)
	require.Equal(t, want, m.Envelope)
	_, found, err := c.Iprobe(0, 0)
	require.NoError(t, err)
	require.False(t, found, "a matched message is hidden")
	require.ErrorIs(t, errOf(mpi.Mrecv(m, make([]int, 2))), mpi.ErrTruncate)
	got := make([]int, 3)
	require.Equal(t, 3, must(mpi.Mrecv(m, got))(t).Count)
	require.Equal(t, series(1, 3), got)
	require.ErrorContains(t, errOf(mpi.Imrecv(m, got)), "received already")

	for _, n := range []int{50000, 0} {
		got, _, err := mpi.RecvAlloc[int](ctx, c, 0, mpi.AnyTag)
		require.NoError(t, err)
		require.Equal(t, series(1, n), got)
	}
}

func anyAndAll(ctx context.Context, t *testing.T, c *mpi.Comm) {
	order := []int{2, 0, 1}
	if c.Rank() == 0 {
		for _, tag := range order {
			require.NoError(t, c.Barrier())
			require.NoError(t, mpi.Send(c, []int{10 + tag}, 1, tag))
		}
		return
	}
	got := make([]int, 3)
	var pending []*mpi.Request
	for tag := range got {
		pending = append(pending, must(mpi.Irecv(c, got[tag:tag+1], 0, tag))(t))
	}
	all := slices.Clone(pending)
	require.False(t, must(mpi.TestAll(all...))(t))
	require.ErrorIs(t, mpi.WaitAll(within(ctx, t, time.Millisecond), all...), context.DeadlineExceeded)
	for _, want := range order {
		index, _, err := mpi.WaitAny(within(ctx, t, 3*time.Millisecond), pending)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NoError(t, c.Barrier())
		var status mpi.Status
		if want != 0 {
			index, status, err = mpi.WaitAny(ctx, pending)
		}
		for index < 0 {
			index, status, err = mpi.TestAny(pending)
		}
		require.NoError(t, err)
		require.Equal(t, []int{want, want}, []int{index, status.Tag})
	}
	index, _, err := mpi.WaitAny(ctx, pending)
	require.NoError(t, err)
	require.Equal(t, -1, index)
	require.True(t, must(mpi.TestAll(all...))(t))
	require.Equal(t, []int{10, 11, 12}, got)
}

// cancelledReceiveLosesNothing makes deadlines race with arrivals, before and after a receive parks.
func cancelledReceiveLosesNothing(ctx context.Context, t *testing.T, c *mpi.Comm) {
	const messages = 150
	buf := make([]int, 20000)
	if c.Rank() == 0 {
		require.NoError(t, c.Barrier())
		for i := range messages {
			time.Sleep(time.Duration(i%4) * 500 * time.Microsecond)
			require.NoError(t, mpi.Send(c, series(i, 1+i%2*(len(buf)-1)), 1, 0))
		}
		return
	}
	require.ErrorIs(t, errOf(mpi.Recv(within(ctx, t, 5*time.Millisecond), c, buf, 0, 0)), context.DeadlineExceeded)
	require.NoError(t, c.Barrier())
	for next, tries := 0, 0; next < messages; tries++ {
		status, err := mpi.Recv(within(ctx, t, time.Duration(tries%20)*100*time.Microsecond), c, buf, 0, 0)
		if !errors.Is(err, context.DeadlineExceeded) {
			require.NoError(t, err)
			require.Equal(t, series(next, status.Count), buf[:status.Count])
			next++
		}
	}
}

func cancelledRequest(ctx context.Context, t *testing.T, c *mpi.Comm) {
	for _, parked := range []bool{false, true} {
		r := must(mpi.Irecv(c, []int{0}, mpi.AnySource, 0))(t)
		if parked {
			park(ctx, t, r)
		}
		r.Cancel()
		r.Cancel()
		require.ErrorIs(t, errOf(r.Wait(ctx)), mpi.ErrCancelled)
	}
	requireNonePending(t)
}

func droppedRequestKeepsItsBuffer(ctx context.Context, t *testing.T, c *mpi.Comm) {
	const n = 100000
	if c.Rank() == 1 {
		require.NoError(t, c.Barrier())
		got := make([]int, n)
		must(mpi.Recv(ctx, c, got, 0, 0))(t)
		require.Equal(t, series(1, n), got)
		require.NoError(t, c.Barrier())
		return
	}
	buf := series(1, n)
	memory, request := weak.Make(&buf[0]), weak.Make(must(mpi.Issend(c, buf, 1, 0))(t))
	runtime.GC()
	require.NotNil(t, memory.Value())
	require.NoError(t, c.Barrier())
	must(request.Value().Wait(ctx))(t)
	require.NoError(t, c.Barrier())
	eventually(t, func() bool {
		runtime.GC()
		return memory.Value() == nil
	})
}

// bufferOnAStack would fail if the array stayed on a stack that moves while MPI holds its address.
func bufferOnAStack(ctx context.Context, t *testing.T, c *mpi.Comm) {
	var got [4]int
	r := must(mpi.Irecv(c, got[:], 1-c.Rank(), 0))(t)
	growStack(2000)
	require.NoError(t, c.Barrier())
	require.NoError(t, mpi.Send(c, series(1, 4), 1-c.Rank(), 0))
	must(r.Wait(ctx))(t)
	require.Equal(t, [4]int{1, 2, 3, 4}, got)
}

func growStack(depth int) byte {
	var frame [256]byte
	if depth > 0 {
		frame[depth%256] = growStack(depth - 1)
	}
	return frame[0]
}

func freeWhileInUse(ctx context.Context, t *testing.T, parent *mpi.Comm) {
	c, got := must(parent.Dup())(t), []int{0}
	requests := []*mpi.Request{must(mpi.Irecv(c, got, 1-c.Rank(), 0))(t), must(mpi.Issend(c, []int{5}, 1-c.Rank(), 0))(t)}
	require.NoError(t, c.Free())
	require.NoError(t, mpi.WaitAll(ctx, requests...))
	require.Equal(t, 5, got[0])
	require.ErrorIs(t, mpi.Send(c, got, 0, 0), mpi.ErrComm)
	require.ErrorIs(t, c.Barrier(), mpi.ErrComm)
	require.ErrorIs(t, c.Free(), mpi.ErrComm)
}

// noAllocation sends to its own rank, since a receive from a peer that is not scheduled parks, which allocates.
func noAllocation(ctx context.Context, t *testing.T, c *mpi.Comm) {
	if strings.Contains(must(mpi.Load())(t).Version, "Intel") {
		return // its receives need spare room
	}
	send, recv := []float64{1}, []float64{0}
	var err error
	require.Zero(t, testing.AllocsPerRun(1000, func() {
		err = errors.Join(err, mpi.Send(c, send, c.Rank(), 0), errOf(mpi.Recv(ctx, c, recv, c.Rank(), 0)))
	}))
	require.NoError(t, err)
}

func tenThousandReceivers(ctx context.Context, t *testing.T, c *mpi.Comm) {
	const n = 10000
	if c.Rank() == 0 {
		require.NoError(t, errOf(must(c.Ibarrier())(t).Wait(ctx)))
		for tag := range n {
			require.NoError(t, mpi.Send(c, []int{tag}, 1, tag))
		}
		return
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2)) // each processor has a thread
	before := pprof.Lookup("threadcreate").Count()
	var receivers errgroup.Group
	got := make([]int, n)
	for tag := range n {
		receivers.Go(func() error { return errOf(mpi.Recv(ctx, c, got[tag:tag+1], 0, tag)) })
	}
	eventually(t, func() bool { return mpi.Pending() == n })
	require.NoError(t, errOf(must(c.Ibarrier())(t).Wait(ctx)))
	require.NoError(t, receivers.Wait())
	require.Equal(t, series(0, n), got)
	threads := pprof.Lookup("threadcreate").Count()
	t.Logf("%d goroutines waited on %d threads", n, threads)
	require.Less(t, threads, max(20, before+1))
}
