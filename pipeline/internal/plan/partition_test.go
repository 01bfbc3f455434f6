package plan

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPartitionIsOptimal(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 300 {
		layers := 1 + random.IntN(9)
		stages := 1 + random.IntN(layers)
		work, slowness, cuts := random.Perm(layers), random.Perm(stages), random.Perm(layers+1)
		cost := func(stage, layer int) float64 { return float64(work[layer] * (1 + slowness[stage])) }
		cut := func(layer int) float64 { return float64(cuts[layer]) }
		total := func(stage int, s Span) float64 {
			sum := cut(s.First) + cut(s.End)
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
		for stage, s := range partition(layers, stages, cost, cut) {
			require.Equal(t, next, s.First)
			require.False(t, s.Empty())
			worst, next = max(worst, total(stage, s)), s.End
		}
		require.Equal(t, layers, next)
		require.Equal(t, best(0, 0), worst)
	}
}
