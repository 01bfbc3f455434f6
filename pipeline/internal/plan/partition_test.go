package plan

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPartitionIsOptimal(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 2000 {
		layers := 1 + random.IntN(9)
		stages := 1 + random.IntN(layers)
		work, slowness, cuts := random.Perm(layers), random.Perm(stages), random.Perm(layers+1)
		cost := func(stage, layer int) float64 { return float64(work[layer] * (1 + slowness[stage])) }
		cut := func(stage, layer int) float64 { return float64(cuts[layer] * (1 + slowness[stage%stages])) }
		// In most trials, each stage has room for only so many bytes.
		bytes, room, limited := random.Perm(layers), random.Perm(stages), random.IntN(4) > 0
		canHold := func(stage int, s Span) bool {
			sum := 0
			for _, b := range bytes[s.First:s.End] {
				sum += b
			}
			return !limited || sum <= layers+3*room[stage]
		}
		total := func(stage int, s Span) float64 {
			if !canHold(stage, s) {
				return math.Inf(1)
			}
			sum := cut(stage, s.First) + cut(stage+1, s.End)
			for layer := s.First; layer < s.End; layer++ {
				sum += cost(stage, layer)
			}
			return sum
		}
		var best func(stage, first int) float64
		best = func(stage, first int) float64 {
			if stage == stages-1 {
				return total(stage, Span{first, layers})
			}
			least := math.Inf(1)
			for end := first + 1; end < layers; end++ {
				least = min(least, max(total(stage, Span{first, end}), best(stage+1, end)))
			}
			return least
		}

		worst, next := 0.0, 0
		spans := partition(layers, stages, 0, cost, cut, canHold)
		if math.IsInf(best(0, 0), 1) {
			require.Nil(t, spans)
			continue
		}
		require.True(t, mayHold(layers, stages, canHold))
		for stage, s := range spans {
			require.Equal(t, next, s.First)
			require.False(t, s.Empty())
			worst, next = max(worst, total(stage, s)), s.End
		}
		require.Equal(t, layers, next)
		require.Equal(t, best(0, 0), worst)
	}
}
