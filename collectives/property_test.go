package collectives

import (
	"context"
	"flag"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"
)

var anyOperation = rapid.Custom(func(t *rapid.T) operation {
	return operation{
		Kind:    callKind(rapid.IntRange(0, len(kindNames)-1).Draw(t, "kind")),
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

// TestAnyPrograms runs several goroutines a rank, each with a key of its own and
// a list of operations for it.
func TestAnyPrograms(t *testing.T) {
	seeded(t)
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 17).Draw(t, "ranks")
		programs := rapid.SliceOfN(rapid.SliceOfN(anyOperation, 1, 4), 1, 3).Draw(t, "programs")
		budget := WithBudget(rapid.IntRange(0, 2000).Draw(t, "budget"))
		require.NoError(t, runShuffled(n, rapid.Uint64().Draw(t, "seed"), func(ctx context.Context, g *Group) error {
			var running errgroup.Group
			for i, program := range programs {
				running.Go(func() error {
					for _, p := range program {
						if err := p.check(ctx, g.Key(strconv.Itoa(i))); err != nil {
							g.Abort(err)
							return err
						}
					}
					return nil
				})
			}
			if err := running.Wait(); err != nil {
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

// TestAnyMismatch gives one rank another collective than the rest.
func TestAnyMismatch(t *testing.T) {
	seeded(t)
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(2, 17).Draw(t, "ranks")
		odd := rapid.IntRange(0, n-1).Draw(t, "odd rank")
		collective := anyOperation.Filter(func(p operation) bool { return p.Kind.collective() })
		pair := rapid.SliceOfNDistinct(collective, 2, 2, func(p operation) callKind { return p.Kind }).Draw(t, "operations")
		require.NoError(t, runShuffled(n, rapid.Uint64().Draw(t, "seed"), func(ctx context.Context, g *Group) error {
			p := pair[0]
			if g.Rank() == odd {
				p = pair[1]
			}
			calls := as[*MismatchError](t, p.check(ctx, g.Key("k"))).Calls
			require.Equal(t, kindNames[pair[1].Kind], calls[odd].Kind)
			require.Equal(t, kindNames[pair[0].Kind], calls[(odd+1)%n].Kind)
			return pair[0].check(ctx, g.Key("k"))
		}, tiny))
	})
}

func TestCancellingAmidStreams(t *testing.T) {
	for seed := range uint64(6) {
		require.NoError(t, runShuffled(2+int(seed), seed, func(ctx context.Context, g *Group) error {
			cancelledCollectives(300)(ctx, t, g)
			cancelledMessages(1000)(ctx, t, g)
			return nil
		}, tiny))
	}
}

// A tally is what one rank has sent.
type tally struct {
	partners []int // in order, with a run of messages to one rank as one round
	bytes    int
}

type countingLink struct {
	directLink
	tallies []tally // each is written only by its own rank
}

func (l countingLink) send(f frame) {
	if f.kind == frameData || f.kind == frameOffer {
		t := &l.tallies[f.from]
		t.partners = slices.Compact(append(t.partners, l.to.rank))
		t.bytes += len(f.payload) + f.size
	}
	l.directLink.send(f)
}

// TestRoundsGrowAsLogN counts the steps of AllReduce on the busiest rank.
func TestRoundsGrowAsLogN(t *testing.T) {
	for _, n := range []int{4, 13, 64, 1024} {
		links, channels, tallies := make([]link, n), make([]*channel, n), make([]tally, n)
		for rank := range n {
			channels[rank] = newChannel(rank, links, newSettings(nil))
			links[rank] = countingLink{directLink{channels[rank]}, tallies}
		}
		log := bits.Len(uint(n - 1))
		require.NoError(t, runRanks(t.Context(), channels, func(ctx context.Context, g *Group) error {
			own := &tallies[g.Rank()]
			for _, c := range []struct{ length, rounds, bytes int }{
				{1, log, 8 * log},
				{3 * 1024, 3 * log, 2 * 8 * 3 * 1024},
			} {
				*own = tally{}
				buf := slices.Repeat([]int{1}, c.length)
				require.NoError(t, same(AllReduce(ctx, g.Key("k"), buf, Sum), buf, slices.Repeat([]int{n}, c.length)))
				require.NotEmpty(t, own.partners)
				require.LessOrEqual(t, len(own.partners), c.rounds)
				require.LessOrEqual(t, own.bytes, c.bytes)
			}
			return nil
		}))
	}
}
