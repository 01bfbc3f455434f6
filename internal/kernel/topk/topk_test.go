package topk

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFindAgreesWithAStableSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		width := 1 + random.IntN(40)
		top, rows := 1+random.IntN(width), make([]float32, 3*width)
		for i := range rows {
			rows[i] = float32(random.IntN(9) - 4) // with many ties
		}
		var wantClasses []int32
		var wantScores []float32
		for row := range slices.Chunk(rows, width) {
			order := make([]int32, width)
			for j := range order {
				order[j] = int32(j)
			}
			slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(row[b], row[a]) })
			for _, class := range order[:top] {
				wantClasses, wantScores = append(wantClasses, class), append(wantScores, row[class])
			}
		}
		best := Find(rows, width, top)
		require.Equal(t, wantClasses, best.Classes)
		require.Equal(t, wantScores, best.Scores)
	}
}

func TestFirstIsWhatASmallerTopFinds(t *testing.T) {
	rows := []float32{1, 5, 3, 4, 9, 2, 2, 8}
	for top := 1; top <= 3; top++ {
		require.Equal(t, Find(rows, 4, top), First(Find(rows, 4, 3), top))
	}
}
