package packed

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/matrix"
	"github.com/millrace-hpc/millrace/sparse/files/internal/safetensors"
)

// keptBytes is the most entries, in bytes, that are copied out of a file at once.
// Larger inputs are copied a batch at a time. That causes page faults until the heap
// is big enough to reuse pages, which costs a sixth of a short run and little of a long one.
const keptBytes = 128 << 20

// OpenInputs verifies packed inputs. Their slices never share the file's memory,
// and are as the file was when it was verified, or else an error.
func OpenInputs[T sparse.Float](f *safetensors.File) (sparse.Inputs[T], error) {
	r, err := open(f, inputsKind)
	if err != nil {
		return nil, err
	}
	start, index, value, err := r.inputVectors()
	if err != nil {
		return nil, err
	}
	if value.Dtype == single {
		return openInputs[T, float32](r, start, index, value)
	}
	return openInputs[T, float64](r, start, index, value)
}

// HasExactWidth reports whether packed inputs were made from a file that stated its width.
func HasExactWidth(f *safetensors.File) bool {
	r, err := open(f, inputsKind)
	return err == nil && r.Exact
}

func (r *reader) inputVectors() (start, index, value *safetensors.Tensor, _ error) {
	start, err1 := r.vector("start", "I64")
	index, err2 := r.vector("index", "I32")
	value, err3 := r.vector("value", single, double)
	return start, index, value, cmp.Or(err1, err2, err3)
}

func openInputs[T, Stored sparse.Float](r *reader, start, index, value *safetensors.Tensor) (sparse.Inputs[T], error) {
	keep := len(index.Data)+len(value.Data) <= keptBytes
	in := &inputs[T, Stored]{
		start: checkedVectorOf[int64](start, false), index: checkedVectorOf[int32](index, keep), value: checkedVectorOf[Stored](value, keep),
	}
	b := &sparse.Batch[Stored]{Width: r.Width, Start: in.start.elements, Index: in.index.elements, Value: in.value.elements}
	in.whole = b

	var checksums, rules errgroup.Group
	for _, verify := range []func(*reader) error{in.start.verify, in.index.verify, in.value.verify} {
		checksums.Go(panics.Guard(func() error { return verify(r) }))
	}
	if err := checksums.Wait(); err != nil {
		return nil, err
	}
	if r.Rows < 0 || len(b.Start) != r.Rows+1 || b.Start[0] != 0 || b.Start[r.Rows] != int64(len(b.Index)) {
		return nil, damaged("its %d offsets do not span %d rows of %d entries", len(b.Start), r.Rows, len(b.Index))
	}
	workers := runtime.GOMAXPROCS(0)
	for w := range workers {
		rules.Go(panics.Guard(func() error {
			part, _ := b.Slice(w*r.Rows/workers, (w+1)*r.Rows/workers)
			return part.Validate()
		}))
	}
	if invalid := rules.Wait(); invalid != nil {
		return nil, damaged("%w", cmp.Or(b.Validate(), invalid)) // which counts rows from the first
	}

	if raw.Size[T]() == raw.Size[Stored]() {
		return in, nil
	}
	if k := slices.IndexFunc(b.Value, func(x Stored) bool { return !matrix.Finite(T(x)) }); k >= 0 {
		return nil, fmt.Errorf("a value %s", matrix.NotFinite(float64(b.Value[k])))
	}
	return in, nil
}

// inputs are the rows of a file that has been verified.
type inputs[T, Stored sparse.Float] struct {
	whole *sparse.Batch[Stored] // which may be in the file's memory
	start *checkedVector[int64]
	index *checkedVector[int32]
	value *checkedVector[Stored]
}

func (in *inputs[T, Stored]) Dims() (rows, width int) { return in.whole.Dims() }

func (in *inputs[T, Stored]) Slice(first, end int) (*sparse.Batch[T], error) {
	if _, err := in.whole.Slice(first, end); err != nil {
		return nil, err
	}
	start, err := in.start.take(first, end+1)
	if err != nil {
		return nil, err
	}
	lo, hi, start := start[0], start[end-first], slices.Clone(start)
	for i := range start {
		start[i] -= lo
	}
	index, errIndex := in.index.take(int(lo), int(hi))
	value, errValue := in.value.take(int(lo), int(hi))
	if err := cmp.Or(errIndex, errValue); err != nil {
		return nil, err
	}
	return &sparse.Batch[T]{Width: in.whole.Width, Start: start, Index: index, Value: convert[T](value)}, nil
}

// WriteInputs streams valid batches into a file. It goes through them twice,
// first to learn the sizes of the tensors. Each batch's arrays hold only its rows.
func WriteInputs[T sparse.Float](out io.WriterAt, width int, exact bool, batches iter.Seq2[*sparse.Batch[T], error]) error {
	rows, entries, dtype := 0, 0, single
	for b, err := range batches {
		if err != nil {
			return err
		}
		rows, entries = rows+len(b.Start)-1, entries+len(b.Value)
		if dtype == single {
			dtype = narrowest(b.Value)
		}
	}

	w := newWriter(out, 3, 0)
	w.Rows, w.Width, w.Exact = rows, width, exact
	start, value, index := w.vector("start", "I64", rows+1), w.vector("value", dtype, entries), w.vector("index", "I32", entries)
	start(raw.Bytes([]int64{0}))
	written := int64(0)
	for b, err := range batches {
		if err := cmp.Or(err, w.err); err != nil {
			return err
		}
		ends := slices.Clone(b.Start[1:])
		for i := range ends {
			ends[i] += written
		}
		start(raw.Bytes(ends))
		value(encode(b.Value, dtype))
		index(raw.Bytes(b.Index))
		written += int64(len(b.Index))
	}
	if written != int64(entries) {
		return errors.New("the inputs changed while they were being written")
	}
	return w.finish(inputsKind)
}
