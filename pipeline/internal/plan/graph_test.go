package plan

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/stage"
)

func TestAGraphIsPlannedByWhatLiesWithinIt(t *testing.T) {
	heaviest := Shape{In: 4000, Out: 100, Degree: 400}
	plain := Layer{In: 100, Out: 100, Neurons: 100, GatherEdges: 120_000}
	graph := plain
	graph.Graph = Graph{Widest: 4000, Buffers: 5, Heaviest: heaviest}

	_, gather := Shapes([]Layer{graph})
	require.Equal(t, []Shape{heaviest}, gather)
	m := newMemoryModel([]Layer{plain, graph}, nil, Options{ElementBytes: 4})
	for span, neurons := range map[Span]float64{{0, 1}: 2 * 100, {1, 2}: 5 * 4000} {
		require.Equal(t, 128*neurons, m.tileBytes(stage.Footprint{Tile: 128}, span, 32, m.widths))
	}
}
