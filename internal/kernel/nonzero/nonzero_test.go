package nonzero

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFindByRowAndByColumn(t *testing.T) {
	for _, shape := range [][2]int{{0, 0}, {1, 1}, {40, 3}, {40, 64}, {40, 129}, {1100, 1001}} {
		t.Run(fmt.Sprint(shape), func(t *testing.T) {
			check[float32](t, shape[0], shape[1], math.SmallestNonzeroFloat32)
			check[float64](t, shape[0], shape[1], math.SmallestNonzeroFloat64)
		})
	}
}

// check has rows from empty to full, with zeros of both signs.
func check[E Float](t *testing.T, rows, cols int, least E) {
	random, data := rand.New(rand.NewPCG(1, 2)), make([]E, rows*cols)
	for k := range data {
		if data[k] = E(math.Copysign(0, random.NormFloat64())); random.IntN(4) < k/cols%5 {
			data[k] = []E{least, -least, E(math.Inf(-1)), E(1 + random.Float32())}[random.IntN(4)]
		}
	}
	plain := func(lists, length, listStride, stride int) Lists[float64] {
		l := Lists[float64]{Start: []int64{0}}
		for i := range lists {
			for j := range length {
				if x := data[i*listStride+j*stride]; x != 0 {
					l.Index, l.Value = append(l.Index, int32(j)), append(l.Value, float64(x))
				}
			}
			l.Start = append(l.Start, int64(len(l.Index)))
		}
		return l
	}
	same := func(a, b Lists[float64]) bool {
		return slices.Equal(a.Start, b.Start) && slices.Equal(a.Index, b.Index) && slices.Equal(a.Value, b.Value)
	}
	admitted := -1
	m := Matrix[E]{rows, cols, func(_ []E, i int) ([]E, error) { return data[i*cols:][:cols], nil }, func(n int) error { admitted = n; return nil }}
	got, err := Find[float64](m)
	require.NoError(t, err)
	require.True(t, same(plain(rows, cols, cols, 1), got))
	require.Len(t, got.Index, admitted)
	got, err = FindByColumn[float64](m)
	require.NoError(t, err)
	require.True(t, same(plain(cols, rows, 1, cols), got))
}

func TestFindGivesTheFirstError(t *testing.T) {
	_, err := Find[float32](Matrix[float32]{Rows: 40, Cols: bandElements / 4, Row: func(row []float32, i int) ([]float32, error) {
		if i >= 9 {
			return nil, fmt.Errorf("row %d", i)
		}
		return row, nil
	}})
	require.EqualError(t, err, "row 9")
}
