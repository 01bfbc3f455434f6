package collectives

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/collectives/internal/keyed"
)

func TestKeys(t *testing.T) {
	everywhere(t, 4,
		scenario{name: "a thousand goroutines", run: thousandGoroutines},
		scenario{name: "groups are apart", run: groupsAreApart},
		scenario{name: "group conflict", run: groupConflict},
		scenario{name: "memory is flat", run: memoryIsFlat(3000)},
		scenario{name: "busy key", run: busyKey},
		scenario{name: "order", run: sendsKeepOrder, options: []Option{WithBudget(8 << 10)}},
		scenario{name: "mismatch", run: mismatches},
		scenario{name: "unfit receive", run: unfitReceive},
		scenario{name: "sources", run: wrongSources},
	)
}

func thousandGoroutines(ctx context.Context, t *testing.T, g *Group) {
	threads := pprof.Lookup("threadcreate")
	before := threads.Count()
	var calls errgroup.Group
	for _, i := range rand.New(rand.NewPCG(uint64(g.Rank()), 1)).Perm(1000) {
		p := operation{keyed.Kind(i % numericKinds), i % len(elementTypes), i % 10, i, Sum}
		if i%100 == 0 {
			p.Length = 10_000
		}
		calls.Go(func() error { return p.check(ctx, g.Key(strconv.Itoa(i))) })
	}
	require.NoError(t, calls.Wait())
	require.Less(t, threads.Count()-before, runtime.GOMAXPROCS(0)*2+16)
}

func groupsAreApart(ctx context.Context, t *testing.T, g *Group) {
	first := g.Rank() &^ 1
	pair, err := g.Sub(fmt.Sprint("pair", first), first+1, first)
	require.NoError(t, err)
	require.Equal(t, 1-g.Rank()%2, pair.Rank())

	// Rank 0 stalls its pair until the other pair has finished.
	if g.Rank() == 0 {
		_, _, err := Recv[int](ctx, g.Key("k"), 2)
		require.NoError(t, err)
	}
	value := []int{g.Rank() + 1}
	require.NoError(t, AllReduce(ctx, pair.Key("k"), value, Sum))
	require.Equal(t, []int{3, 3, 7, 7}[g.Rank()], value[0])
	if g.Rank() == 2 {
		require.NoError(t, Send(ctx, g.Key("k"), 0, value))
	}

	reversed, err := pair.Sub("reversed", 1, 0)
	require.NoError(t, err)
	ranks, err := AllGatherV(ctx, reversed.Key("k"), []int{g.Rank()})
	require.NoError(t, err)
	require.Equal(t, [][]int{{first}, {first + 1}}, ranks)
	again, err := pair.Sub("reversed", 1, 0)
	require.NoError(t, err)
	require.Same(t, reversed, again)
}

func groupConflict(ctx context.Context, t *testing.T, g *Group) {
	// The registrar, rank 0, has no part in it, and closes at once.
	if g.Rank() == 0 {
		return
	}
	members := map[int][]int{1: {1, 2}, 2: {1, 2, 3}, 3: {3, 2, 1}}[g.Rank()]
	sub, err := g.Sub("team", members...)
	require.NoError(t, err)
	require.Equal(t, "world/team", as[*GroupError](t, Barrier(ctx, sub.Key("k"))).Name)
	_, err = g.Sub("team", g.Rank())
	require.ErrorContains(t, as[*GroupError](t, err), fmt.Sprint(members))
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// memoryIsFlat allows a finished key less than its name alone would take, and
// never more than 1 MiB in all. It needs thousands of keys, since the first message
// of the checker in Main may come meanwhile, and takes some tens of kilobytes for good.
func memoryIsFlat(keys int) func(context.Context, *testing.T, *Group) {
	return func(ctx context.Context, t *testing.T, g *Group) {
		const warmUp, bytesPerKey = 50, 48
		measure := func() int {
			barrier(ctx, t, g) // ranks of one process share a heap
			defer barrier(ctx, t, g)
			return liveHeap()
		}
		before, value := 0, []int{0}
		for i := -warmUp; i < keys; i++ {
			if i == 0 {
				before = measure()
			}
			key := g.Key(fmt.Sprintf("%0128d", i))
			require.NoError(t, Send(ctx, key, (g.Rank()+1)%g.Size(), value))
			require.NoError(t, AllReduce(ctx, key, value, Sum))
			_, _, err := RecvInto(ctx, key, AnyRank, value)
			require.NoError(t, err)
		}
		growth := measure() - before
		require.Less(t, growth, min(keys*bytesPerKey, 1<<20))
		require.Zero(t, leftovers(g))
	}
}

func busyKey(ctx context.Context, t *testing.T, g *Group) {
	value := []int{1}
	reduce := func() error { return AllReduce(ctx, g.Key("k"), value, Sum) }
	if g.Rank() == 0 {
		reduce = background(reduce)
		awaitPending(t, g, 1)
		require.ErrorIs(t, Barrier(ctx, g.Key("k")), ErrKeyBusy)
		pending := g.Pending()[0]
		require.Equal(t, `AllReduce(1 int, sum) on key "k"`, pending.String())
		require.WithinDuration(t, time.Now(), pending.Since, patience)
	}
	barrier(ctx, t, g)
	require.NoError(t, reduce())
	require.Equal(t, g.Size(), value[0])
}

// sendsKeepOrder mixes messages that go at once with ones that must wait, for
// their size or for budget.
func sendsKeepOrder(ctx context.Context, t *testing.T, g *Group) {
	const messages = 60
	size := func(i int) int { return []int{1, 200, 3, 20_000}[i%4] }
	sent := background(func() error {
		for i := range messages {
			if err := Send(ctx, g.Key("k"), 0, slices.Repeat([]int{i}, size(i))); err != nil {
				return err
			}
		}
		return nil
	})
	if g.Rank() == 0 {
		next := make([]int, g.Size())
		for range messages * g.Size() {
			data, sender, err := Recv[int](ctx, g.Key("k"), AnyRank)
			require.NoError(t, same(err, data, slices.Repeat([]int{next[sender]}, size(next[sender]))))
			next[sender]++
		}
	}
	require.NoError(t, sent())
}

func mismatches(ctx context.Context, t *testing.T, g *Group) {
	key := g.Key("k")
	usual := func() error { return Reduce(ctx, key, 0, make([]float32, 2), Sum) }
	for _, odd := range []struct {
		text string
		call func() error
	}{
		{"Barrier()", func() error { return Barrier(ctx, key) }},
		{"Reduce(2 int32, sum, root 0)", func() error { return Reduce(ctx, key, 0, make([]int32, 2), Sum) }},
		{"Reduce(90000 float32, sum, root 0)", func() error { return Reduce(ctx, key, 0, make([]float32, 90_000), Sum) }},
		{"Reduce(2 float32, max, root 0)", func() error { return Reduce(ctx, key, 0, make([]float32, 2), Max) }},
		{"Reduce(2 float32, sum, root 3)", func() error { return Reduce(ctx, key, 3, make([]float32, 2), Sum) }},
	} {
		call := usual
		if g.Rank() == 3 {
			call = odd.call
		}
		err := as[*MismatchError](t, call())
		require.EqualError(t, err, `calls on key "k" disagree: ranks 0-2 called Reduce(2 float32, sum, root 0); rank 3 called `+odd.text)
		require.Len(t, err.Calls, g.Size())
		barrier(ctx, t, g)
		require.NoError(t, usual())
	}
}

func unfitReceive(ctx context.Context, t *testing.T, g *Group) {
	for _, length := range []int{3, 500_000} {
		data := slices.Repeat([]float32{7}, length)
		switch g.Rank() {
		case 1:
			require.NoError(t, Send(ctx, g.Key("k"), 0, data))
		case 0:
			_, _, err := Recv[int32](ctx, g.Key("k"), 1)
			require.ErrorContains(t, as[*MismatchError](t, err),
				fmt.Sprintf("rank 1 called Send(%d float32, to 0); rank 0 called Recv(int32, from 1)", length))
			_, _, err = RecvInto(ctx, g.Key("k"), AnyRank, make([]float32, length-1))
			require.ErrorAs(t, err, new(*MismatchError))

			buf := make([]float32, length+1)
			n, _, err := RecvInto(ctx, g.Key("k"), 1, buf)
			require.NoError(t, same(err, buf[:n], data))
		}
	}
}

func wrongSources(ctx context.Context, t *testing.T, g *Group) {
	_, err := BroadcastFromSource(ctx, g.Key("k"), false, []int{1})
	require.ErrorContains(t, err, "no rank says that it is the source")
	_, err = BroadcastFromSource(ctx, g.Key("k"), g.Rank()%2 == 1, make([]int, 10_000))
	require.ErrorContains(t, err, "ranks 1, 3 each say")
	require.NoError(t, Barrier(ctx, g.Key("k")))
}

func TestBadArguments(t *testing.T) {
	ctx, one, two := t.Context(), []int{1}, []int{1, 2}
	for want, call := range map[string]func(Key) error{
		"destination 2 is outside 0..1":                     func(k Key) error { return Send(ctx, k, 2, one) },
		"source -2 is outside 0..1":                         func(k Key) error { _, _, err := Recv[int](ctx, k, -2); return err },
		"root 4294967296 is outside 0..1":                   func(k Key) error { return Broadcast(ctx, k, 1<<32, one) },
		"Op(0) is not defined for int":                      func(k Key) error { return AllReduce(ctx, k, one, 0) },
		"min is not defined for complex64":                  func(k Key) error { return Scan(ctx, k, []complex64{1}, Min) },
		"dst has 1 elements, and needs 1 for each of 2":     func(k Key) error { return Gather(ctx, k, 0, one, one) },
		"src has 1 elements, and needs 2 for each of 2":     func(k Key) error { return Scatter(ctx, k, 0, two, one) },
		"src has 2 elements, and needs 2 for each of 2":     func(k Key) error { return ReduceScatter(ctx, k, two, two, Sum) },
		"src has 1 elements, which don't divide among 2":    func(k Key) error { return AllToAll(ctx, k, one, one) },
		"dst and src overlap":                               func(k Key) error { return AllToAll(ctx, k, two, two) },
		"there are 1 parts for 2 ranks":                     func(k Key) error { _, err := AllToAllV(ctx, k, [][]int{one}); return err },
		"the zero Key belongs to no group":                  func(Key) error { return Gather(ctx, Key{}, 0, one, one) },
		"has 1025 bytes, and the limit is 1024":             func(k Key) error { return Barrier(ctx, k.group.Key(strings.Repeat("k", 1025))) },
		`group "world/g": rank 2 is outside 0..1`:           func(k Key) error { _, err := k.group.Sub("g", 0, 1, 2); return err },
		"rank 1 is listed twice":                            func(k Key) error { _, err := k.group.Sub("g", 0, 1, 1); return err },
		"is not among the members []; only they call Sub":   func(k Key) error { _, err := k.group.Sub("g"); return err },
		"can't run 0 ranks":                                 func(Key) error { return Run(ctx, 0, nil) },
		"opening the data channel: the communicator is nil": func(Key) error { _, err := Open(nil); return err },
	} {
		// Where only the root can see the mistake, the other rank must hear of it.
		require.NoError(t, Run(ctx, 2, func(_ context.Context, g *Group) error {
			require.ErrorContains(t, call(g.Key("k")), want)
			return nil
		}))
	}
}

func TestShortAllReduceHardlyAllocates(t *testing.T) {
	const runs = 1000
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector empties pools at random")
	}
	require.NoError(t, Run(t.Context(), 2, func(ctx context.Context, g *Group) error {
		key, value := g.Key("k"), []int{0}
		reduce := func() {
			if err := AllReduce(ctx, key, value, Sum); err != nil {
				t.Error(err)
			}
		}
		if g.Rank() == 0 {
			// A message that comes before its call has its key copied.
			require.LessOrEqual(t, testing.AllocsPerRun(runs, reduce), 1.0)
			return nil
		}
		for range runs + 1 {
			reduce()
		}
		return nil
	}))
}
