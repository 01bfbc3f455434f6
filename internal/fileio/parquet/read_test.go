package parquet

import (
	"bytes"
	"testing"

	pq "github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
)

func TestASmallBudgetReadsTheSameInMorePasses(t *testing.T) {
	type row struct{ A, B, C float32 }
	var file bytes.Buffer
	require.NoError(t, pq.Write(&file, []row{{1, 2, 3}, {4, 0, 6}, {7, 8, 9}}, pq.MaxRowsPerRowGroup(2)))
	for budget, wantChunks := range map[int64]int{passBytes: 2, 0: 6} {
		var entries matrix.Collector[float32]
		chunks := 0
		req := &matrix.Request[float32]{
			Rows: matrix.Bound{Size: 3}, Cols: matrix.Bound{Size: 3}, Shape: func(int, int) error { return nil },
			Hints: matrix.Hints{Features: matrix.Features{{Name: "C"}, {Name: "A"}, {Name: "B"}}},
			Add:   func(c *matrix.Chunk[float32]) error { chunks++; return entries.Add(c) },
		}
		require.NoError(t, read(t.Context(), bytes.NewReader(file.Bytes()), int64(file.Len()), req, budget))
		b, err := entries.Compress(0, 3)
		require.NoError(t, err)
		require.Equal(t, wantChunks, chunks)
		require.Equal(t, []float32{3, 1, 2, 6, 4, 9, 7, 8}, b.Value)
		require.Equal(t, []int32{0, 1, 2, 0, 1, 0, 1, 2}, b.Index)
	}
}
