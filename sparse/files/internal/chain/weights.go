package chain

import (
	"iter"
	"math"
	"slices"
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/kernel/nonzero"
	"github.com/millrace-hpc/millrace/internal/kernel/scan"
	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// An Entry is one stored weight of a sparse matrix.
type Entry struct {
	Row, Column int
	Weight      float64
}

// Weights are a matrix that is read only when it is needed.
type Weights struct {
	// ByInput says that the matrix is [in, out], and not [out, in].
	ByInput bool
	// Row fills dst with a row, or says which of its values is not finite. Several goroutines call it at once.
	Row func(dst []float64, i int) error
	// Float32s, if not nil, are the bytes of the same matrix in float32, which is quicker to read.
	Float32s []byte
	// Entries, if not nil, takes the place of Row. It yields a sparse matrix by rows, each in ascending order of column.
	Entries iter.Seq[Entry]
	// Bias is as in [sparse.Layer].
	Bias []float64
	// Repeats, if above one, applies the matrix and the bias to each of so many equal runs of the inputs.
	Repeats int
}

// All yields each weight that is not zero, with its output neuron in the first run. A row that can't be read ends it, with an infinity.
func (w Weights) All(in, out int) iter.Seq2[int, float64] {
	if w.Entries != nil {
		return func(yield func(int, float64) bool) {
			for e := range w.Entries {
				if _, j := w.ends(e); e.Weight != 0 && !yield(j, e.Weight) {
					return
				}
			}
		}
	}
	in, out = in/max(w.Repeats, 1), out/max(w.Repeats, 1)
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
	n := max(w.Repeats, 1)
	edges, err := w.edges(in/n, out/n, func(edges int) error { return admit(n * edges) })
	if err != nil {
		return nil, err
	}
	l := &sparse.Layer{In: in, Out: out, Start: edges.Start, Source: edges.Index, Weight: edges.Value, Bias: slices.Clone(w.Bias), Linear: true}
	if n == 1 {
		return l, nil
	}
	if l.Source, l.Weight = slices.Repeat(l.Source, n), slices.Repeat(l.Weight, n); len(l.Bias) > 1 {
		l.Bias = slices.Repeat(l.Bias, n)
	}
	for k := range l.Source {
		l.Source[k] += int32(k / len(edges.Index) * (in / n))
	}
	for j := out/n + 1; j <= out; j++ {
		l.Start = append(l.Start, l.Start[j-out/n]+int64(len(edges.Index)))
	}
	return l, nil
}

// Table returns the matrix for a look-up among its in rows.
func (w Weights) Table(in, out int, admit memory.Admit) (*program.Matrix, error) {
	w.ByInput = !w.ByInput
	rows, err := w.edges(out, in, func(edges int) error { return admit(memory.LayerSize{In: out, Out: in, Edges: edges}) })
	return &program.Matrix{In: out, Out: in, Start: rows.Start, Source: rows.Index, Weight: rows.Value, Table: true}, err
}

// ends returns the neurons that an entry joins.
func (w Weights) ends(e Entry) (source, output int) {
	if w.ByInput {
		return e.Row, e.Column
	}
	return e.Column, e.Row
}

// sorted lists the entries of each output neuron. It goes over them twice, so as to allocate only what the lists need.
func (w Weights) sorted(out int, admit func(int) error) (l nonzero.Lists[float64], _ error) {
	l.Start = make([]int64, out+1)
	for j := range w.All(0, out) {
		l.Start[j+1]++
	}
	for j := range out {
		l.Start[j+1] += l.Start[j]
	}
	if err := admit(int(l.Start[out])); err != nil {
		return l, err
	}
	l.Index, l.Value = make([]int32, l.Start[out]), make([]float64, l.Start[out])
	next := slices.Clone(l.Start)
	for e := range w.Entries {
		// The entries may be in a file that has changed since they were counted.
		if source, j := w.ends(e); e.Weight != 0 && next[j] < l.Start[j+1] {
			l.Index[next[j]], l.Value[next[j]] = int32(source), e.Weight
			next[j]++
		}
	}
	return l, nil
}

func (w Weights) edges(in, out int, admit func(int) error) (nonzero.Lists[float64], error) {
	if w.Entries != nil {
		return w.sorted(out, admit)
	}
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
