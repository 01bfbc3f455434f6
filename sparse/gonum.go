package sparse

import (
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/kernel/nonzero"
	"github.com/millrace-hpc/millrace/internal/kernel/parallel"
	"github.com/millrace-hpc/millrace/internal/memory/hugepage"
)

// LayerOf returns a layer with the non-zero elements of w, which is shaped
// [in, out], as its edges. It has a ReLU, and no bias or cap. A nil matrix
// gives the zero layer, which is not valid.
func LayerOf(w mat.Matrix) *Layer {
	if argument.IsNil(w) {
		return &Layer{}
	}
	columns := BatchOf[float64](w.T())
	out, in := columns.Dims()
	return &Layer{In: in, Out: out, Start: columns.Start, Source: columns.Index, Weight: columns.Value}
}

// BatchOf returns a batch with the non-zero elements of m, one input a row.
// A nil matrix gives the zero batch, which is not valid. For a matrix with few
// zeros, [DenseBatchOf] is quicker and smaller.
func BatchOf[T Float](m mat.Matrix) *Batch[T] {
	if argument.IsNil(m) {
		return &Batch[T]{}
	}
	rows, width := m.Dims()
	if stored, ok := m.(mat.RawMatrixer); ok {
		return batchOfStored[T](stored.RawMatrix())
	}
	b := &Batch[T]{Width: width, Start: make([]int64, rows+1)}
	row := make([]float64, width)
	for i := range rows {
		for j, x := range mat.Row(row, i, m) {
			if x != 0 {
				b.Index, b.Value = append(b.Index, int32(j)), append(b.Value, T(x))
			}
		}
		b.Start[i+1] = int64(len(b.Index))
	}
	return b
}

// batchOfStored reads a matrix in place, on all cores.
func batchOfStored[T Float](m blas64.General) *Batch[T] {
	lists, err := nonzero.Find[T](nonzero.Matrix[float64]{
		Rows: m.Rows, Cols: m.Cols,
		Row: func(_ []float64, i int) ([]float64, error) { return m.Data[i*m.Stride:][:m.Cols], nil },
	})
	if err != nil {
		panic(err) // the matrix lacks some of its data, and its own methods would panic too
	}
	return &Batch[T]{Width: m.Cols, Start: lists.Start, Index: lists.Index, Value: lists.Value}
}

// DenseBatchOf returns a copy of m, one input a row. A nil matrix gives the
// zero batch, which is not valid.
func DenseBatchOf[T Float](m mat.Matrix) *DenseBatch[T] {
	if argument.IsNil(m) {
		return &DenseBatch[T]{}
	}
	rows, width := m.Dims()
	b := &DenseBatch[T]{Width: width, Values: hugepage.Make[T](rows * width)}
	stored, ok := m.(mat.RawMatrixer)
	if !ok {
		row := make([]float64, width)
		for i := range rows {
			convert(b.Values[i*width:], mat.Row(row, i, m))
		}
		return b
	}
	const bandElements = 1 << 19
	data := stored.RawMatrix()
	err := parallel.Ranges(rows, 1+bandElements/max(width, 1), func(first, end int) error {
		for i := first; i < end; i++ {
			convert(b.Values[i*width:], data.Data[i*data.Stride:][:width])
		}
		return nil
	})
	if err != nil {
		panic(err) // as in batchOfStored
	}
	return b
}

// convert also turns -0 into 0, as leaving it out of a [Batch] does.
func convert[T Float](dst []T, src []float64) {
	dst = dst[:len(src)]
	for j, x := range src {
		dst[j] = T(x + 0)
	}
}

// Dims returns Rows and Width.
func (o *Output[T]) Dims() (rows, width int) {
	return o.Rows, o.Width
}

// At returns activation j of input row First+i. Like any gonum matrix, it
// panics if an index is out of range.
func (o *Output[T]) At(i, j int) float64 {
	if uint(i) >= uint(o.Rows) || uint(j) >= uint(o.Width) {
		panic(mat.ErrIndexOutOfRange)
	}
	if row := o.Row(i); row != nil {
		return float64(row[j])
	}
	return 0
}

// T returns the transpose, without copying.
func (o *Output[T]) T() mat.Matrix { return mat.Transpose{Matrix: o} }
