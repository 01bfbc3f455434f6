package layout

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/program"
)

// ring returns blocks of one panel. Each shares half of its sources with the next in a hidden order.
func ring(random *rand.Rand, blocks int) *Matrix {
	n := blocks * Panel
	m, sources := &program.Matrix{In: n, Out: n, Start: []int64{0}}, random.Perm(n)
	for _, place := range random.Perm(blocks) {
		var column []int32
		for k := range 2 * Panel {
			column = append(column, int32(sources[(place*Panel+k)%n]))
		}
		slices.Sort(column)
		for range Panel {
			m.Source = append(m.Source, column...)
			m.Start = append(m.Start, int64(len(m.Source)))
		}
	}
	m.Weight = make([]float64, m.Edges())
	return Analyze(m)
}

func TestNeighboursShareSourcesAndOutputsTakeFreeSlots(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, blocks := range []int{16, 61, 200} {
		m := ring(random, blocks)
		require.ElementsMatch(t, m.Blocks, m.Ordered)
		require.NotNil(t, m.Reuse)
		require.LessOrEqual(t, m.Reuse.Slots, m.In+2*StripUnit)

		written := map[int32]bool{}
		for i, block := range m.Ordered {
			for _, neuron := range block {
				require.False(t, written[m.Reuse.SlotOf[neuron]])
				written[m.Reuse.SlotOf[neuron]] = true
			}
			shared := 0
			for _, source := range m.sources(block) {
				require.False(t, written[source], "a source was overwritten before its last use")
				if i == 0 || slices.Contains(m.sources(m.Ordered[i-1]), source) {
					shared++
				}
			}
			require.GreaterOrEqual(t, shared, Panel)
		}
	}
}

func TestADenseLayerNeedsTwoTiles(t *testing.T) {
	const n = 64
	m := &program.Matrix{In: n, Out: n, Start: []int64{0}}
	for range n {
		for source := range int32(n) {
			m.Source = append(m.Source, source)
		}
		m.Start = append(m.Start, int64(len(m.Source)))
	}
	m.Weight = make([]float64, m.Edges())
	require.Nil(t, Analyze(m).Reuse)
}
