package collectives

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGrowth(t *testing.T) {
	for _, n := range []int{7, 64, 200} {
		checkGrowth(t, n)
	}
}

// checkGrowth runs each thing that involves all of n simulated ranks. It logs the
// most frames that a rank sent for it, which must be O(log n), and the virtual time.
func checkGrowth(t *testing.T, n int) {
	log := bits.Len(uint(n - 1))
	step := func(t *testing.T, s *simulator, name string, mostFrames int, f func(*Group)) {
		start := time.Now()
		s.each(f)
		took := time.Since(start)
		time.Sleep(5 * time.Second) // until the last frame has been passed on
		most := 0
		for rank := range s.nodes {
			most = max(most, int(s.nodes[rank].frames.Swap(0)))
		}
		t.Logf("%d ranks, %s: %d frames, %v", n, name, most, took)
		require.LessOrEqual(t, most, mostFrames, name)
	}
	expires := func(t *testing.T, g *Group, key string) *DeadlineError {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		return as[*DeadlineError](t, Barrier(ctx, g.Key(key)))
	}
	synctest.Test(t, func(t *testing.T) {
		before, ctx := liveHeap(), t.Context()
		s := simulate(ctx, n, nil)
		defer s.close()
		step(t, s, "AllReduce", log+1, func(g *Group) {
			value := []int{1}
			assert.NoError(t, same(AllReduce(ctx, g.Key("sum"), value, Sum), value, []int{n}))
		})
		step(t, s, "spent key", 3*log+1, func(g *Group) {
			key, root := g.Key("spent"), 0
			if g.Rank() == n/2 {
				root = -1
			}
			assert.ErrorContains(t, Broadcast(ctx, key, root, []int{1}), "root -1 is outside")
		})
		step(t, s, "shared deadline", 8*log+1, func(g *Group) {
			if g.Rank() != n/3 {
				err := expires(t, g, "late")
				assert.Equal(t, []int{n / 3}, err.Missing)
				assert.Empty(t, err.Silent)
			}
		})
		memory := (liveHeap() - before) / n
		t.Logf("%d ranks, memory: %d bytes a rank", n, memory)
		require.Less(t, memory, 8<<10+log*2<<10)
		step(t, s, "Close", 3+log, func(g *Group) { assert.NoError(t, g.Close()) })
	})
	synctest.Test(t, func(t *testing.T) {
		s := simulate(t.Context(), n, nil)
		defer s.close()
		// The root of every tree, and a run of ranks such as a dead host leaves.
		stopped := []int{0}
		for rank := range max(n/64, 1) {
			stopped = append(stopped, n/2+rank)
		}
		for _, rank := range stopped {
			s.nodes[rank].stopped.Store(true)
		}
		step(t, s, "shared deadline with stopped ranks", 8*log+1, func(g *Group) {
			err := expires(t, g, "stopped")
			assert.Equal(t, stopped, err.Missing)
			assert.Equal(t, stopped, err.Silent)
		})
		step(t, s, "Abort with stopped ranks", 2*log, func(g *Group) {
			if g.Rank() == 1 {
				g.Abort(errors.New("cause"))
			}
			_, _, err := Recv[int](t.Context(), g.Key("never"), AnyRank)
			assert.EqualError(t, err, "rank 1: cause")
		})
	})
}

// Ranks whose deadlines are a little apart find that the first have already given up.
func TestDeadlineShowsEveryRanksKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulate(t.Context(), 3, nil)
		defer s.close()
		s.each(func(g *Group) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(500+g.Rank())*time.Millisecond)
			defer cancel()
			err := AllReduce(ctx, g.Key(strconv.Itoa(g.Rank())), []int{1}, Sum)
			for rank := range 3 {
				assert.ErrorContains(t, err, fmt.Sprintf(`key "%d"`, rank))
			}
		})
	})
}

func TestAllWhoWaitForClosedRanksGetErrClosed(t *testing.T) {
	for _, n := range []int{3, 40} {
		synctest.Test(t, func(t *testing.T) {
			s := simulate(t.Context(), n, nil)
			defer s.close()
			s.each(func(g *Group) {
				if g.Rank() != 1 {
					assert.ErrorIs(t, Barrier(t.Context(), g.Key("k")), ErrClosed)
				}
				if g.Rank() == 0 {
					_, _, err := Recv[int](t.Context(), g.Key("k"), AnyRank)
					assert.ErrorIs(t, err, ErrClosed)
				}
				assert.NoError(t, g.Close())
			})
		})
	}
}

func TestAllPeersTogetherHaveABudget(t *testing.T) {
	const n, budget = 641, 100 << 10
	synctest.Test(t, func(t *testing.T) {
		s := simulate(t.Context(), n, nil, WithBudget(budget))
		defer s.close()
		s.each(func(g *Group) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			for sending := g.Rank() > 0; sending; {
				sending = Send(ctx, g.Key("k"), 0, make([]byte, 2<<10)) == nil
			}
		})
		require.InDelta(t, 48*budget, s.groups[0].ch.protocol.Usage().Bytes, 16*budget)
	})
}

// placements are hosts for 16 ranks, as a transport.Endpoint has them.
var placements = map[string][]int32{
	"by block": {0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8, 8, 12, 12, 12, 12},
	"in turn":  {0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3},
	"uneven":   {0, 1, 1, 0, 4, 1, 1, 4, 0, 1, 1, 11, 0, 11, 4, 1},
}

// A crossing is a large collective on 4 hosts, and the least that must cross the
// network for it, in buffers.
type crossing struct {
	name  string
	least int
	run   func(ctx context.Context, key Key, buf []int32) error
}

var crossings = []crossing{
	{"AllReduce", 6, func(ctx context.Context, key Key, buf []int32) error { return AllReduce(ctx, key, buf, Sum) }},
	{"Broadcast", 3, func(ctx context.Context, key Key, buf []int32) error { return Broadcast(ctx, key, 5, buf) }},
	{"AllGather", 3, func(ctx context.Context, key Key, buf []int32) error {
		return AllGather(ctx, key, buf, buf[:len(buf)/key.size()])
	}},
}

func TestByHost(t *testing.T) {
	for name, hosts := range placements {
		synctest.Test(t, func(t *testing.T) {
			s := simulate(t.Context(), len(hosts), hosts, WithReduceByHost(), tiny)
			defer s.close()
			s.each(func(g *Group) {
				everyOperation(1, 53)(t.Context(), t, g)
				if members := []int{13, 1, 4, 5, 0, 9}; slices.Contains(members, g.Rank()) {
					sub, err := g.Sub("some", members...)
					assert.NoError(t, err)
					everyOperation(53)(t.Context(), t, sub)
				}
			})
		})
		synctest.Test(t, func(t *testing.T) {
			const bytes = 256 << 10
			s := simulate(t.Context(), len(hosts), hosts, WithReduceByHost())
			defer s.close()
			for _, c := range crossings {
				s.each(func(g *Group) { assert.NoError(t, c.run(t.Context(), g.Key("k"), make([]int32, bytes/4))) })
				var crossed int64
				for rank := range s.nodes {
					crossed += s.nodes[rank].crossed.Swap(0)
				}
				require.InDelta(t, 1.125, float64(crossed)/float64(c.least*bytes), 0.125, "%s, %s", c.name, name)
			}
		})
	}
}
