package collectives

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/mpi/mpitest"
)

func TestCancelAndAbort(t *testing.T) {
	everywhere(t, 3,
		scenario{name: "late peer", run: latePeer},
		scenario{name: "collectives", run: cancelledCollectives(200_000)},
		scenario{name: "messages", run: cancelledMessages(300_000)},
		scenario{name: "budget", run: fullBudget, options: []Option{WithBudget(256 << 10)}},
		scenario{name: "close", run: closeFailsCalls},
		scenario{name: "abort", run: abortWakesAll, aborts: true},
	)
}

func latePeer(ctx context.Context, t *testing.T, g *Group) {
	key := g.Key("k")
	if g.Rank() == 0 {
		cancelled, cancel := context.WithCancel(ctx)
		result := background(func() error { return AllReduce(cancelled, key, []int{1}, Sum) })
		awaitPending(t, g, 1)
		cancel()
		require.ErrorIs(t, result(), context.Canceled)
	}
	barrier(ctx, t, g)
	if g.Rank() != 0 {
		// What rank 0 sent before it gave up is enough for a right answer, and for no other.
		value := []int{1}
		if err := AllReduce(ctx, key, value, Sum); !errors.Is(err, ErrKeySpent) {
			require.NoError(t, same(err, value, []int{3}))
		}
	}
	err := AllReduce(ctx, key, []int{100}, Sum)
	require.ErrorIs(t, err, ErrKeySpent)
	require.ErrorContains(t, err, "rank 0 gave up")
	barrier(ctx, t, g)
}

// soon returns a context that is cancelled within about limit. Go's timers are
// too coarse to land within a short call, so it spins.
func soon(ctx context.Context, random *rand.Rand, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	at := time.Now().Add(time.Duration(random.Int64N(int64(limit))))
	go func() {
		for time.Now().Before(at) && ctx.Err() == nil {
			runtime.Gosched()
		}
		cancel()
	}()
	return ctx, cancel
}

// A fuse is a context that cancels itself when it has been asked for its error a
// number of times. A call asks as it begins, and then only while it waits.
type fuse struct {
	context.Context
	cancel context.CancelFunc
	left   int
}

func (f *fuse) Err() error {
	if f.left--; f.left <= 0 {
		f.cancel()
	}
	return f.Context.Err()
}

// cancelledCollectives has one rank cancel at a random point after its call has
// begun, and every rank scribbles on its buffer at once. Whoever succeeds must
// still be right. The point moves later after a cancellation and earlier after a
// success, and the test goes on until it has seen enough of both.
func cancelledCollectives(length int) func(context.Context, *testing.T, *Group) {
	return func(ctx context.Context, t *testing.T, g *Group) {
		random := rand.New(rand.NewPCG(1, 2)) // the same on every rank
		ones, want := slices.Repeat([]int32{1}, length), slices.Repeat([]int32{int32(g.Size())}, length)
		buf := make([]int32, length)
		var cancelled, finished int
		for round, point := 0, 2; cancelled < 8 || finished < 3; round++ {
			require.Less(t, round, 200, "%d rounds were cancelled, and %d finished", cancelled, finished)
			copy(buf, ones)
			canceller, allowed := round%g.Size(), ErrKeySpent
			limited, cancel := context.WithCancel(ctx)
			if g.Rank() == canceller {
				limited, allowed = &fuse{limited, cancel, point}, context.Canceled
			}
			err := AllReduce(limited, g.Key(strconv.Itoa(round)), buf, Sum)
			if !errors.Is(err, allowed) {
				require.NoError(t, same(err, buf, want))
			}
			clear(buf)
			cancel()

			failed := []int{0}
			if err != nil {
				failed[0] = 1
			}
			require.NoError(t, Broadcast(ctx, g.Key("outcome"), canceller, failed))
			if failed[0] == 1 {
				cancelled, point = cancelled+1, point+1+random.IntN(point)
			} else {
				require.NoError(t, err, "nobody gave up")
				finished, point = finished+1, 2+random.IntN(point/2)
			}
		}
	}
}

// cancelledMessages has both ends cancel at random, and try again until they
// succeed. Each message must arrive once, whole and in order.
func cancelledMessages(length int) func(context.Context, *testing.T, *Group) {
	return func(ctx context.Context, t *testing.T, g *Group) {
		if g.Rank() > 1 {
			return
		}
		random := rand.New(rand.NewPCG(uint64(g.Rank()), 3))
		buf := make([]int, length)
		for i := range 10 {
			want := slices.Repeat([]int{i + 1}, length)
			err := context.Canceled
			for limit := 200 * time.Microsecond; errors.Is(err, context.Canceled) && ctx.Err() == nil; limit += limit / 2 {
				limited, cancel := soon(ctx, random, limit)
				if g.Rank() == 0 {
					copy(buf, want)
					err = Send(limited, g.Key("k"), 1, buf)
				} else if _, _, err = RecvInto(limited, g.Key("k"), 0, buf); err == nil {
					require.True(t, slices.Equal(buf, want), "message %d", i)
				}
				clear(buf)
				cancel()
			}
			require.NoError(t, err)
		}
	}
}

func fullBudget(ctx context.Context, t *testing.T, g *Group) {
	const sends = 100
	data := make([]byte, 10<<10)
	var flood errgroup.Group
	if g.Rank() == 0 {
		accepted := make(chan error, sends)
		for i := range sends {
			flood.Go(func() error {
				err := Send(ctx, g.Key(strconv.Itoa(i)), 1, data)
				accepted <- err
				return err
			})
		}
		require.Eventually(t, func() bool { return len(accepted)+len(g.Pending()) == sends && len(accepted) >= 20 },
			patience, time.Millisecond)
		require.LessOrEqual(t, len(accepted)*len(data), g.ch.budget)
		require.NoError(t, Send(ctx, g.Key("awaited"), 1, data))
	}
	if g.Rank() == 1 {
		_, _, err := Recv[byte](ctx, g.Key("awaited"), 0)
		require.NoError(t, err)
		require.LessOrEqual(t, g.ch.protocol.Usage().Bytes, g.ch.budget)
	}
	require.NoError(t, operation{Kind: kindAllReduce, Length: 30_000, Op: Sum}.check(ctx, g.Key("collective")))
	if g.Rank() == 1 {
		for i := range sends {
			_, _, err := RecvInto(ctx, g.Key(strconv.Itoa(i)), 0, data)
			require.NoError(t, err)
		}
	}
	require.NoError(t, flood.Wait())

	// The budget has come back, so this needs no receiver.
	barrier(ctx, t, g)
	require.NoError(t, Send(ctx, g.Key("unreceived"), 1, data))
}

func closeFailsCalls(ctx context.Context, t *testing.T, g *Group) {
	result := background(func() error { _, _, err := Recv[int](ctx, g.Key("k"), AnyRank); return err })
	awaitPending(t, g, 1)
	require.NoError(t, g.Close())
	require.ErrorIs(t, result(), ErrClosed)
	require.ErrorIs(t, Barrier(ctx, g.Key("k")), ErrClosed)
}

type exitError int

func (e exitError) Error() string { return "the disk is full" + strings.Repeat("!", 300_000) }
func (e exitError) ExitCode() int { return int(e) }

// abortWakesAll has a cause too long for any one record of a ring.
func abortWakesAll(ctx context.Context, t *testing.T, g *Group) {
	next := (g.Rank() + 1) % g.Size()
	waiters := []func() error{
		background(func() error { return Barrier(ctx, g.Key(fmt.Sprint("only", g.Rank()))) }),
		background(func() error { return Send(ctx, g.Key("unwanted"), next, make([]byte, 2<<20)) }),
		background(func() error { _, _, err := Recv[int](ctx, g.Key("unsent"), next); return err }),
	}
	awaitPending(t, g, len(waiters))
	if g.Rank() == 1 {
		for range g.Size() - 1 {
			_, _, err := Recv[int](ctx, g.Key("ready"), AnyRank)
			require.NoError(t, err)
		}
		g.Abort(fmt.Errorf("writing: %w", exitError(75)))
	} else {
		require.NoError(t, Send(ctx, g.Key("ready"), 1, []int{}))
	}
	for _, wait := range append(waiters, func() error {
		g.Abort(errors.New("a later cause"))
		return Send(ctx, g.Key("later"), next, []int{1})
	}) {
		err := as[*AbortError](t, wait())
		require.True(t, err.Error() == "rank 1: writing: "+exitError(0).Error())
		require.Equal(t, 75, as[interface {
			error
			ExitCode() int
		}](t, err).ExitCode())
	}
}

func TestRunReturnsTheFirstFailure(t *testing.T) {
	cause := errors.New("cause")
	for want, fail := range map[string]func(*Group) error{
		"rank 2: cause":        func(*Group) error { return cause },
		"rank 2: panic: cause": func(*Group) error { panic(cause) },
		"rank 2: told: cause":  func(g *Group) error { g.Abort(fmt.Errorf("told: %w", cause)); return nil },
	} {
		err := Run(t.Context(), 4, func(ctx context.Context, g *Group) error {
			if g.Rank() == 2 {
				return fail(g)
			}
			return Barrier(ctx, g.Key("k"))
		})
		require.ErrorIs(t, err, cause)
		require.ErrorContains(t, err, want)
	}
}

func TestCloseAfterAbortNeedsNoPeer(t *testing.T) {
	mpitest.Run(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		for _, route := range routes {
			g, err := Open(world, route.option)
			require.NoError(t, err)
			if g.Rank() == 0 {
				g.Abort(errors.New("cause"))
				require.ErrorAs(t, g.Close(), new(*AbortError))
			}
			require.NoError(t, world.Barrier()) // rank 1 has not closed until now
			require.ErrorAs(t, Barrier(ctx, g.Key("k")), new(*AbortError))
			require.ErrorAs(t, g.Close(), new(*AbortError))
		}
	})
}
