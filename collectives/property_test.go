package collectives

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/millrace-hpc/millrace/collectives/internal/keyed"
	"github.com/millrace-hpc/millrace/collectives/internal/transport"
	"github.com/millrace-hpc/millrace/internal/raw"
)

var anyOperation = rapid.Custom(func(t *rapid.T) operation {
	return operation{
		Kind:    keyed.Kind(rapid.IntRange(0, numericKinds-1).Draw(t, "kind")),
		Element: rapid.IntRange(0, len(elementTypes)-1).Draw(t, "element"),
		Length:  rapid.OneOf(rapid.IntRange(0, 8), rapid.IntRange(0, 150)).Draw(t, "length"),
		Root:    rapid.IntRange(0, 16).Draw(t, "root"),
		Op:      Op(rapid.IntRange(int(Sum), int(Mean)).Draw(t, "op")),
	}
})

// seeded fixes rapid's seed, unless -rapid.seed has.
func seeded(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		require.NoError(t, seed.Set("1"))
	}
}

// A program is a list of operations for each of several goroutines.
type program [][]operation

var anyProgram = rapid.Custom(func(t *rapid.T) program {
	return rapid.SliceOfN(rapid.SliceOfN(anyOperation, 1, 4), 1, 3).Draw(t, "operations")
})

// run gives each goroutine a key of its own.
func (p program) run(ctx context.Context, g *Group) error {
	var running errgroup.Group
	for i, operations := range p {
		running.Go(func() error {
			for _, o := range operations {
				if err := o.check(ctx, g.Key(strconv.Itoa(i))); err != nil {
					g.Abort(err)
					return err
				}
			}
			return nil
		})
	}
	return running.Wait()
}

func TestAnyPrograms(t *testing.T) {
	seeded(t)
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 17).Draw(t, "ranks")
		p := anyProgram.Draw(t, "program")
		budget := WithBudget(rapid.IntRange(0, 2000).Draw(t, "budget"))
		require.NoError(t, runShuffled(n, rapid.Uint64().Draw(t, "seed"), func(ctx context.Context, g *Group) error {
			if err := p.run(ctx, g); err != nil {
				return err
			}
			if n := leftovers(g); n > 0 {
				return fmt.Errorf("%d things are left over", n)
			}
			return nil
		}, tiny, budget))
	})
}

func TestEveryOperationOnEverySize(t *testing.T) {
	for n := 1; n <= 17; n++ {
		require.NoError(t, runShuffled(n, uint64(n), func(ctx context.Context, g *Group) error {
			everyOperation(1, 53)(ctx, t, g)
			return nil
		}, tiny))
	}
}

// A disagreement gives one rank another collective than the rest.
type disagreement struct {
	Usual, Odd operation
	OddRank    int // modulo the group's size
}

var anyDisagreement = rapid.Custom(func(t *rapid.T) disagreement {
	collective := anyOperation.Filter(func(p operation) bool { return p.Kind.Collective() })
	pair := rapid.SliceOfNDistinct(collective, 2, 2, func(p operation) keyed.Kind { return p.Kind }).Draw(t, "operations")
	return disagreement{pair[0], pair[1], rapid.IntRange(0, 16).Draw(t, "odd rank")}
})

// run checks that every rank hears who called what, and that the key still works.
func (d disagreement) run(ctx context.Context, t require.TestingT, g *Group) error {
	p, odd, key := d.Usual, d.OddRank%g.Size(), g.Key("disagreement")
	if g.Rank() == odd {
		p = d.Odd
	}
	calls := as[*MismatchError](t, p.check(ctx, key)).Calls
	require.Equal(t, kindNames[d.Odd.Kind], calls[odd].Kind)
	require.Equal(t, kindNames[d.Usual.Kind], calls[(odd+1)%g.Size()].Kind)
	return d.Usual.check(ctx, key)
}

func TestAnyMismatch(t *testing.T) {
	seeded(t)
	rapid.Check(t, func(t *rapid.T) {
		n, d := rapid.IntRange(2, 17).Draw(t, "ranks"), anyDisagreement.Draw(t, "disagreement")
		require.NoError(t, runShuffled(n, rapid.Uint64().Draw(t, "seed"), func(ctx context.Context, g *Group) error {
			return d.run(ctx, t, g)
		}, tiny))
	})
}

// properties returns scenarios that try a number of programs and disagreements.
// Every rank draws the same ones from the seed.
func properties(seed, cases int) []scenario {
	try := func(scale int) func(context.Context, *testing.T, *Group) {
		return func(ctx context.Context, t *testing.T, g *Group) {
			for i := seed; i < seed+cases; i++ {
				p := anyProgram.Example(i)
				p[0][0].Length *= scale
				require.NoError(t, p.run(ctx, g), "seed %d", i)
				require.NoError(t, anyDisagreement.Example(i).run(ctx, t, g), "seed %d", i)
			}
			require.Zero(t, leftovers(g))
		}
	}
	return []scenario{
		{name: "tiny limits", run: try(1), options: []Option{tiny, WithBudget(1000)}},
		{name: "long buffers", run: try(1501)},
	}
}

func TestPropertiesOverMPI(t *testing.T) { everywhere(t, 3, properties(1, 20)...) }

func TestCancellingAmidStreams(t *testing.T) {
	for seed := range uint64(6) {
		require.NoError(t, runShuffled(2+int(seed), seed, func(ctx context.Context, g *Group) error {
			cancelledCollectives(300)(ctx, t, g)
			cancelledMessages(1000)(ctx, t, g)
			return nil
		}, tiny))
	}
}

// A tally is what one rank has sent. Replies may be sent from any goroutine.
type tally struct{ frames, bytes atomic.Int64 }

type countingLink struct {
	transport.Link
	eager   int
	tallies []tally // by sender
}

func (l countingLink) Limits() transport.Limits { return transport.Limits{Eager: l.eager} }

type countedLoan struct {
	transport.Loan
	bytes int
}

func (l countingLink) Lend(data []byte, soon bool) transport.Loan {
	return countedLoan{l.Link.Lend(data, soon), len(data)}
}

func (l countingLink) Send(f transport.Frame) {
	loan, _ := f.Loan.(countedLoan)
	l.tallies[f.From].frames.Add(1)
	l.tallies[f.From].bytes.Add(int64(len(f.Payload) + loan.bytes))
	l.Link.Send(f)
}

// TestRoundsGrowAsLogN counts every frame that a rank sends for an AllReduce,
// control frames included. A round takes at least one. The clock is virtual, since
// a call that has waited long also asks its peer whether it has closed.
func TestRoundsGrowAsLogN(t *testing.T) { synctest.Test(t, countRounds) }

func countRounds(t *testing.T) {
	const long = 3 * 1024
	for _, n := range []int{4, 13, 64, 1024} {
		log := bits.Len(uint(n - 1))
		for _, c := range []struct{ length, eager, frames, bytes int }{
			{1, 8, log, 8 * log},
			// After the handshake, each round of two phases sends at most two parts.
			{long, 8 * long, log + 2*log*2, 2 * 8 * long},
			// Each part that is read in place is also acknowledged.
			{long, 0, log + 2*log*2*2, 2 * 8 * long},
		} {
			tallies := make([]tally, n)
			groups := startRanks(n, func(to transport.Receiver) transport.Link {
				return countingLink{transport.Local(to), c.eager, tallies}
			}, nil)
			require.NoError(t, runRanks(t.Context(), groups, func(ctx context.Context, g *Group) error {
				buf, sent := slices.Repeat([]int{1}, c.length), &tallies[g.Rank()]
				require.NoError(t, same(AllReduce(ctx, g.Key("k"), buf, Sum), buf, slices.Repeat([]int{n}, c.length)))
				require.Positive(t, sent.frames.Load())
				require.LessOrEqual(t, int(sent.frames.Load()), c.frames, "%d ranks, %+v", n, c)
				require.LessOrEqual(t, int(sent.bytes.Load()), c.bytes, "%d ranks, %+v", n, c)
				return nil
			}))
		}
	}
}

// Which of two NaNs a sum keeps depends on the order of its operands, so they show that order.
func TestReduceOfAPairGivesTheBitsOfAllReduce(t *testing.T) {
	require.NoError(t, Run(t.Context(), 2, func(ctx context.Context, g *Group) error {
		own := slices.Repeat([]float64{math.Float64frombits(0x7ff8000000000001 + uint64(g.Rank()))}, 300_001)
		all := slices.Clone(own)
		err := AllReduce(ctx, g.Key("k"), all, Sum)
		for root := range 2 {
			buf := slices.Clone(own)
			if err = errors.Join(err, Reduce(ctx, g.Key("k"), root, buf, Sum)); g.Rank() == root {
				assert.True(t, bytes.Equal(raw.Bytes(all), raw.Bytes(buf)), "at root %d", root)
			}
		}
		return err
	}))
}
