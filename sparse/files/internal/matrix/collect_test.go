package matrix

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/atomicfile"
)

// Enough entries for several workers, in no order, with repeats and zeros.
func TestCollectorAndSpillSumAsADenseMatrixDoes(t *testing.T) {
	const rows, cols = 700, 300
	scratch, err := atomicfile.Scratch(t.TempDir())
	require.NoError(t, err)
	defer scratch.Close()
	inMemory := new(Collector[float32])
	spilled := &Spill[float32]{Collector: new(Collector[float32]), File: scratch, RunLength: 50_000}

	want, rng := make([]float32, rows*cols), rand.New(rand.NewPCG(1, 1))
	for range 30 {
		chunk := &Chunk[float32]{Additive: true}
		for range entriesPerWorker / 14 {
			row, col, value := 5+rng.Int32N(rows-10), rng.Int32N(cols), float32(rng.IntN(5)-2)
			chunk.Append(row, col, value)
			want[row*cols+col] += value
		}
		require.NoError(t, inMemory.Add(chunk))
		require.NoError(t, spilled.Add(chunk))
	}
	require.NoError(t, spilled.Flush())

	all, err := inMemory.Compress(0, rows)
	require.NoError(t, err)
	all.Width = cols
	require.NoError(t, all.Validate())
	require.NotContains(t, all.Value, float32(0))
	got := make([]float32, rows*cols)
	for i := range rows {
		index, value := all.Row(i)
		for k, j := range index {
			got[i*cols+int(j)] = value[k]
		}
	}
	require.Equal(t, want, got)

	for _, r := range [][2]int{{0, 3}, {0, 40}, {333, 334}, {650, rows}} {
		part, err := spilled.Merge(r[0], r[1])
		require.NoError(t, err)
		require.Equal(t, all.Index[all.Start[r[0]]:all.Start[r[1]]], part.Index)
		require.Equal(t, all.Value[all.Start[r[0]]:all.Start[r[1]]], part.Value)
	}
}

func TestSpillRefusesRepeatsAcrossRuns(t *testing.T) {
	scratch, err := atomicfile.Scratch(t.TempDir())
	require.NoError(t, err)
	defer scratch.Close()
	s := &Spill[float32]{Collector: &Collector[float32]{Base: 1}, File: scratch, RunLength: 1}
	for _, value := range []float32{1, 0, 2, 2} {
		chunk := new(Chunk[float32])
		chunk.Append(0, 2, value)
		require.NoError(t, s.Add(chunk))
	}
	_, err = s.Merge(0, 1)
	require.ErrorContains(t, err, "row 1, column 3 is repeated")
}
