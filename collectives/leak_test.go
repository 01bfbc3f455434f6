package collectives

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/progress"
)

func TestStoppedRank(t *testing.T) {
	everywhere(t, 2, scenario{name: "cancelled sends", run: cancelledSends(5000, 2000)}, scenario{name: "burst", run: burstAfterPause})
}

// cancelledSends gives up sends to a stopped rank, first one after another and then
// many at once. When that rank goes on, none of them may arrive, and a new one must.
func cancelledSends(inTurn, atOnce int) func(context.Context, *testing.T, *Group) {
	return func(ctx context.Context, t *testing.T, g *Group) {
		key, data := g.Key("k"), make([]byte, 100_000)
		var delivered int
		whileStopped(ctx, t, g, func() {
			before := liveHeap()
			for range inTurn {
				limited, cancel := context.WithCancel(ctx)
				if err := Send(&fuse{limited, cancel, 2}, key, 1, data); err == nil { // the budget has room for a few
					delivered++
				} else if !errors.Is(err, context.Canceled) {
					require.NoError(t, err)
				}
				cancel()
			}
			grown := liveHeap() - before
			t.Logf("after %d sends the heap has grown by %d bytes, and MPI has %d requests", inTurn, grown, progress.Pending())
			require.Less(t, grown, 512<<10)
		})
		whileStopped(ctx, t, g, func() {
			limited, cancel := context.WithCancel(ctx)
			defer cancel()
			long := make([]byte, 2<<20)
			var sends sync.WaitGroup
			for range atOnce {
				sends.Go(func() { assert.ErrorIs(t, Send(limited, key, 1, long), context.Canceled) })
			}
			awaitPending(t, g, atOnce)
			cancel()
			sends.Wait()
			require.Less(t, progress.Pending(), 300, "MPICH has only so many requests")
		})
		if g.Rank() == 0 {
			require.NoError(t, Send(ctx, g.Key("delivered"), 1, []int{delivered}))
			require.NoError(t, Send(ctx, key, 1, bytes.Repeat([]byte{7}, 2<<20)))
		} else {
			count, _, err := Recv[int](ctx, g.Key("delivered"), 0)
			require.NoError(t, err)
			for _, want := range append(slices.Repeat([][]byte{data}, count[0]), bytes.Repeat([]byte{7}, 2<<20)) {
				got, _, err := Recv[byte](ctx, key, 0)
				require.NoError(t, err)
				require.True(t, bytes.Equal(want, got))
			}
		}
		require.Zero(t, leftovers(g))
	}
}

// whileStopped runs f on rank 0 while rank 1's process is stopped. With one process it does nothing.
func whileStopped(ctx context.Context, t *testing.T, g *Group, f func()) {
	pid, err := BroadcastValue(ctx, g.Key("pid"), 1, os.Getpid())
	require.NoError(t, err)
	if pid != os.Getpid() {
		func() {
			require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
			defer func() { require.NoError(t, syscall.Kill(pid, syscall.SIGCONT)) }()
			require.Eventually(t, func() bool {
				status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
				return bytes.Contains(status, []byte("(stopped)"))
			}, patience, time.Millisecond)
			f()
		}()
	}
	barrier(ctx, t, g)
}

// In each round rank 0 sends rank 3 a message in a group that only rank 0 has made, and
// some rank fails an ancestor of that group. Of 8 ranks, those two pass no news to each other.
func TestFailedGroupsFreeTheirMessages(t *testing.T) {
	const rounds, sender, receiver = 1180, 0, 3
	everyone, data := []int{0, 1, 2, 3, 4, 5, 6, 7}, make([]byte, 32<<10)
	synctest.Test(t, func(t *testing.T) {
		s := simulate(t.Context(), len(everyone), nil)
		defer s.close()
		sub := func(g *Group, name string) *Group {
			sub, err := g.Sub(name, everyone...)
			require.NoError(t, err)
			return sub
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		before := liveHeap()
		for round := range rounds {
			name := strconv.Itoa(round)
			inner := sub(sub(sub(s.groups[sender], name), "child"), "grandchild")
			failed := sub(s.groups[round%len(everyone)], name)
			require.NoError(t, Send(ctx, inner.Key("k"), receiver, data), "round %d", round)
			failed.Fail(errors.New("cause"))
			time.Sleep(time.Millisecond)
		}
		for _, g := range s.groups {
			require.Zero(t, g.ch.protocol.Usage())
		}
		each := (liveHeap() - before) / (rounds * 3 * len(everyone))
		t.Logf("a rank keeps %d bytes for each failed group", each)
		require.Less(t, each, 1024)
	})
}

// The messages arrive after their receiver has failed the group, and so after the last frame that it had to send.
func TestDiscardedMessagesAreCredited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulate(t.Context(), 2, nil)
		defer s.close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		sendAhead := func(g *Group, messages int) {
			for range messages {
				require.NoError(t, Send(ctx, g.Key("k"), 1, make([]byte, 32<<10)))
			}
		}
		var pair [2]*Group
		for rank := range pair {
			var err error
			pair[rank], err = s.groups[rank].Sub("pair", 0, 1)
			require.NoError(t, err)
		}
		sendAhead(pair[0], 110)
		pair[1].Fail(errors.New("cause"))
		time.Sleep(time.Second)
		sendAhead(s.groups[0], 80)
	})
}

// The group fails at every stage of a transfer.
func TestFailedGroupLeavesNoStream(t *testing.T) {
	for _, length := range []int{70 << 10, 1100 << 10} {
		for failer := range 2 {
			for d := -6; d < 12; d++ {
				synctest.Test(t, func(t *testing.T) {
					s := simulate(t.Context(), 2, nil)
					defer s.close()
					s.each(func(g *Group) {
						pair, err := g.Sub("pair", 0, 1)
						assert.NoError(t, err)
						if g.Rank() == failer {
							time.AfterFunc(time.Duration(length/simulatedBandwidth)+time.Duration(d)*time.Microsecond, func() { pair.Fail(nil) })
						}
						if g.Rank() == 0 {
							_ = Send(t.Context(), pair.Key("k"), 1, make([]byte, length)) // either may end first
						} else {
							_, _, _ = Recv[byte](t.Context(), pair.Key("k"), 0)
						}
					})
					time.Sleep(time.Second)
					require.Zero(t, leftovers(s.groups[0])+leftovers(s.groups[1]), "%d bytes, rank %d, %d µs", length, failer, d)
				})
			}
		}
	}
}
