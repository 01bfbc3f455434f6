package collectives

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/collectives/internal/keyed"
)

// Each of these offers a rank at least ten times its budget.
func TestBudgetHoldsForEverything(t *testing.T) {
	small := []Option{WithBudget(256 << 10)}
	everywhere(t, 2,
		scenario{name: "collectives not joined", run: unjoinedCollectives, options: small},
		scenario{name: "requests to send", run: manyRequests, options: small},
		scenario{name: "cancelled receives", run: cancelledReceives, options: small},
		scenario{name: "mapped memory", run: sendMappedMemory},
		scenario{name: "no budget", run: everyOperation(20), options: []Option{tiny, WithBudget(0)}},
	)
}

// requireHeld checks what a rank's channel counts, and what its heap has really grown by.
func requireHeld(t *testing.T, g *Group, heapBefore int) {
	require.LessOrEqual(t, g.ch.protocol.Usage().Bytes, keyed.Share(g))
	if g.ch.endpoint.Remote { // ranks of one process share a heap
		require.Less(t, liveHeap()-heapBefore, 2*keyed.Share(g))
	}
}

// flood has rank 0 begin many calls. Rank 1 then answers them, last first.
func flood(ctx context.Context, t *testing.T, g *Group, calls int, begin, answer func(i int) error) {
	before := liveHeap()
	barrier(ctx, t, g)
	if g.Rank() == 0 {
		var all errgroup.Group
		for i := range calls {
			all.Go(func() error { return begin(i) })
		}
		awaitPending(t, g, calls)
		barrier(ctx, t, g)
		require.NoError(t, all.Wait())
	} else {
		barrier(ctx, t, g)
		requireHeld(t, g, before)
		for i := calls - 1; i >= 0; i-- {
			require.NoError(t, answer(i))
		}
	}
	require.Zero(t, leftovers(g))
}

func unjoinedCollectives(ctx context.Context, t *testing.T, g *Group) {
	reduce := func(i int) error {
		values := slices.Repeat([]int{i}, 1000)
		return same(AllReduce(ctx, g.Key(strconv.Itoa(i)), values, Sum), values, slices.Repeat([]int{2 * i}, 1000))
	}
	flood(ctx, t, g, 400, reduce, reduce)
}

func manyRequests(ctx context.Context, t *testing.T, g *Group) {
	const calls = 200
	data := make([]byte, keyed.Share(g))
	flood(ctx, t, g, calls,
		func(i int) error { return Send(ctx, g.Key(strconv.Itoa(i%50)), 1, data[:len(data)-i]) },
		func(i int) error { _, _, err := Recv[byte](ctx, g.Key(strconv.Itoa(i%50)), -(i % 2)); return err })
}

func cancelledReceives(ctx context.Context, t *testing.T, g *Group) {
	const messages = 5
	want, buf := slices.Repeat([]int{7}, 600_000), make([]int, 600_000)
	before := liveHeap()
	var sends errgroup.Group
	if g.Rank() == 0 {
		for i := range messages {
			sends.Go(func() error { return Send(ctx, g.Key(strconv.Itoa(i)), 1, want) })
		}
		awaitPending(t, g, messages)
	}
	barrier(ctx, t, g)
	if g.Rank() == 1 {
		var left []Key
		for i := range messages {
			limited, cancel := context.WithCancel(ctx)
			key := g.Key(strconv.Itoa(i))
			if _, _, err := RecvInto(&fuse{limited, cancel, 2}, key, 0, buf); errors.Is(err, context.Canceled) {
				left = append(left, key)
			}
			cancel()
		}
		// What was on its way has to arrive before it can be dropped.
		require.Eventually(t, func() bool { return !g.ch.endpoint.Remote || liveHeap()-before < 2*keyed.Share(g) }, patience, time.Millisecond)
		for _, key := range left {
			clear(buf)
			_, _, err := RecvInto(ctx, key, 0, buf)
			require.NoError(t, same(err, buf, want))
		}
	}
	require.NoError(t, sends.Wait())
}

// burstAfterPause has more short messages wait for a rank than it has receives posted, as they do whenever
// it loses its core. No sender is slow, so it must not take another of the 512 KiB buffers.
func burstAfterPause(ctx context.Context, t *testing.T, g *Group) {
	const messages = 20
	allocated := func() int {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int(stats.TotalAlloc)
	}
	if !g.ch.endpoint.Remote {
		return
	}
	liveHeap() // which empties the pools
	before := allocated()
	whileStopped(ctx, t, g, func() {
		for i := range messages {
			require.NoError(t, Send(ctx, g.Key("k"), 1, []int{i}))
		}
	})
	if g.Rank() == 1 {
		require.Less(t, allocated()-before, 512<<10)
	}
}

// sendMappedMemory unmaps a buffer as soon as its Send is cancelled, which MPI must survive.
func sendMappedMemory(ctx context.Context, t *testing.T, g *Group) {
	if g.Rank() == 0 {
		mapped, err := unix.Mmap(-1, 0, 1<<20, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		require.NoError(t, err)
		limited, cancel := context.WithCancel(ctx)
		defer cancel()
		if err := Send(&fuse{limited, cancel, 2}, g.Key("k"), 1, mapped); err != nil {
			require.ErrorIs(t, err, context.Canceled)
		}
		require.NoError(t, unix.Munmap(mapped))
	}
	barrier(ctx, t, g)
}

// Rank 0 is in the call, but waits for a stopped rank's block before any other.
func TestBudgetHoldsForAllToAll(t *testing.T) {
	const budget, block = 64 << 10, 10 * 64 << 10
	synctest.Test(t, func(t *testing.T) {
		s := simulate(t.Context(), 4, nil, WithBudget(budget))
		defer s.close()
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(7*time.Microsecond, func() { s.nodes[3].stopped.Store(true) }) // after the handshake
		time.AfterFunc(time.Second, func() {
			defer cancel()
			assert.Positive(t, s.groups[0].ch.protocol.Usage().Bytes)
			assert.Less(t, s.groups[0].ch.protocol.Usage().Bytes, budget)
		})
		s.each(func(g *Group) {
			assert.Error(t, AllToAll(ctx, g.Key("k"), make([]byte, 4*block), make([]byte, 4*block)))
		})
	})
}

// Both ends of a stream are cancelled, at every pair of moments, and then scribble on
// their buffers. The message must arrive whole if Send succeeds, and otherwise never.
func TestBothEndsCancelAStream(t *testing.T) {
	for _, length := range []int{70 << 10, 1100 << 10} {
		want := slices.Repeat([]byte{7}, length)
		wire := time.Duration(length / simulatedBandwidth)
		moments := []time.Duration{time.Microsecond, wire / 2, 2 * wire}
		for d := range 10 {
			moments = append(moments, wire+time.Duration(d)*time.Microsecond)
		}
		for _, sendFor := range moments {
			for _, receiveFor := range moments {
				synctest.Test(t, func(t *testing.T) { cancelBothEnds(t, want, sendFor, receiveFor) })
			}
		}
	}
}

func cancelBothEnds(t *testing.T, want []byte, sendFor, receiveFor time.Duration) {
	s := simulate(t.Context(), 2, nil)
	defer s.close()
	var sent, received bool
	s.each(func(g *Group) {
		if g.Rank() == 0 {
			ctx, cancel := context.WithTimeout(t.Context(), sendFor)
			defer cancel()
			data := slices.Clone(want)
			sent = Send(ctx, g.Key("k"), 1, data) == nil
			clear(data)
			return
		}
		buf := make([]byte, len(want))
		for _, limit := range []time.Duration{receiveFor, receiveFor / 2, time.Second} {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			_, _, err := RecvInto(ctx, g.Key("k"), 0, buf)
			if cancel(); err == nil {
				assert.False(t, received)
				assert.True(t, slices.Equal(buf, want))
				received = true
			}
			clear(buf)
		}
	})
	time.Sleep(time.Second) // for the last frames
	require.Equal(t, sent, received, "after %v and %v", sendFor, receiveFor)
	require.Zero(t, leftovers(s.groups[0])+leftovers(s.groups[1]))
}
