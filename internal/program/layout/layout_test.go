package layout

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/program"
)

func TestAnalyzeFindsScatteredBlocks(t *testing.T) {
	// Each letter is an output neuron, and names its sources. No two weights are equal.
	sources := map[rune][]int32{'a': {0, 2}, 'b': {0, 1, 2}, 'c': {2}, '.': nil}
	l := &program.Matrix{In: 3, Start: []int64{0}}
	for _, neuron := range "abababababaaaaacccc........" {
		for _, s := range sources[neuron] {
			l.Source, l.Weight = append(l.Source, s), append(l.Weight, float64(len(l.Weight)))
		}
		l.Out, l.Start = l.Out+1, append(l.Start, int64(len(l.Source)))
	}

	got := Analyze(l)
	require.Equal(t, [][]int32{{0, 2, 4, 6, 8, 10, 11, 12}, {1, 3, 5, 7, 9}}, got.Blocks)
	require.Equal(t, []int32{13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26}, got.Rest)
	require.Equal(t, []string{"block", "gather"}, got.Kernels())
}
