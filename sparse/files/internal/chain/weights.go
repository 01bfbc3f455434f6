package chain

import (
	"iter"
	"math"
	"slices"
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/kernel/nonzero"
	"github.com/millrace-hpc/millrace/internal/kernel/scan"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// Weights are a dense matrix that is read a row at a time.
type Weights struct {
	// ByInput says that the matrix is [in, out], and not [out, in].
	ByInput bool
	// Row fills dst with a row, or says which of its values is not finite. Several goroutines call it at once.
	Row func(dst []float64, i int) error
	// Float32s, if not nil, are the bytes of the same matrix in float32, which is quicker to read.
	Float32s []byte
	// Bias is as in [sparse.Layer].
	Bias []float64
}

// All yields each weight that is not zero, with its output neuron. One that is not finite is yielded last, as an infinity.
func (w Weights) All(in, out int) iter.Seq2[int, float64] {
	rows, cols := out, in
	if w.ByInput {
		rows, cols = in, out
	}
	return func(yield func(int, float64) bool) {
		row := make([]float64, cols)
		for i := range rows {
			if w.Row(row, i) != nil {
				yield(0, math.Inf(1))
				return
			}
			for j, weight := range row {
				if !w.ByInput {
					j = i
				}
				if weight != 0 && !yield(j, weight) {
					return
				}
			}
		}
	}
}

// layer returns a linear layer of the weights that are not zero, if admit allows so many.
func (w Weights) layer(in, out int, admit func(edges int) error) (*sparse.Layer, error) {
	edges, err := w.edges(in, out, admit)
	if err != nil {
		return nil, err
	}
	return &sparse.Layer{In: in, Out: out, Start: edges.Start, Source: edges.Index, Weight: edges.Value, Bias: slices.Clone(w.Bias), Linear: true}, nil
}

func (w Weights) edges(in, out int, admit func(int) error) (nonzero.Lists[float64], error) {
	if w.Float32s != nil {
		edges, err := find(in, out, w.ByInput, admit, w.row32)
		// Only Row can say where a value that is not finite lies.
		if err != nil || scan.Finite(edges.Value) {
			return edges, err
		}
	}
	return find(in, out, w.ByInput, admit, func(row []float64, i int) ([]float64, error) { return row, w.Row(row, i) })
}

// find lists the edges of each output neuron.
func find[E sparse.Float](in, out int, byInput bool, admit func(int) error, row func([]E, int) ([]E, error)) (nonzero.Lists[float64], error) {
	if byInput {
		return nonzero.FindByColumn[float64](nonzero.Matrix[E]{Rows: in, Cols: out, Row: row, Admit: admit})
	}
	return nonzero.Find[float64](nonzero.Matrix[E]{Rows: out, Cols: in, Row: row, Admit: admit})
}

// row32 copies a row only if the file does not align it.
func (w Weights) row32(scratch []float32, i int) ([]float32, error) {
	stored := w.Float32s[4*i*len(scratch):][:4*len(scratch)]
	if uintptr(unsafe.Pointer(unsafe.SliceData(stored)))%4 == 0 {
		return raw.Slice[float32](stored), nil
	}
	copy(raw.Bytes(scratch), stored)
	return scratch, nil
}
