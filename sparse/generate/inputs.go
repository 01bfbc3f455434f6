package generate

import (
	"fmt"
	"math"

	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/source"
	"github.com/millrace-hpc/millrace/sparse"
)

// Inputs returns random rows, with values from 1 to 3 that are the same in
// either precision. Each row has a density of its own, from 2% to 30%, so a
// [RadixNet] keeps some alive and lets the others die. No row is empty.
//
// Rows are made anew by each call of Slice. To keep that out of a timing, take
// one Slice of them all, which is itself a [sparse.Inputs].
func Inputs[T sparse.Float](rows, width int, seed uint64) (sparse.Inputs[T], error) {
	if rows < 0 || rows > math.MaxInt32 {
		return nil, fmt.Errorf("%d rows is outside 0..%d", rows, math.MaxInt32)
	}
	if err := checkWidth(width); err != nil {
		return nil, err
	}
	return &randomRows[T]{shape{rows, width}, seed}, nil
}

type shape struct{ rows, width int }

func (s shape) Dims() (rows, width int) { return s.rows, s.width }

type randomRows[T sparse.Float] struct {
	shape
	seed uint64
}

func (r *randomRows[T]) Source() source.Inputs[T] { return source.Inputs[T]{Self: r} }

func (r *randomRows[T]) Slice(first, end int) (*sparse.Batch[T], error) {
	if err := argument.Range("rows", first, end, r.rows); err != nil {
		return nil, err
	}
	expected := (end - first) * r.width / 6
	b := &sparse.Batch[T]{
		Width: r.width, Start: make([]int64, 1, end-first+1),
		Index: make([]int32, 0, expected), Value: make([]T, 0, expected),
	}
	for i := first; i < end; i++ {
		rng := stream(r.seed, uint64(i))
		percent := 2 + rng.IntN(29)
		// Gaps between entries are geometric, with a mean of about 100/percent.
		scale := 100/float64(percent) - 0.5
		for j := int(scale*rng.ExpFloat64()) % r.width; j < r.width; j += 1 + int(scale*rng.ExpFloat64()) {
			b.Index, b.Value = append(b.Index, int32(j)), append(b.Value, T(64+rng.IntN(128))/64)
		}
		b.Start = append(b.Start, int64(len(b.Index)))
	}
	return b, nil
}
