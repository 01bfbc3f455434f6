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

	"github.com/millrace-hpc/millrace/internal/fileio/blocks"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/safetensors"
	"github.com/millrace-hpc/millrace/internal/kernel/parallel"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// keptBytes is the most entries, in bytes, that are copied out of a file at once.
// Larger inputs are copied a batch at a time. That causes page faults until the heap
// is big enough to reuse pages, which costs a sixth of a short run and little of a long one.
const keptBytes = 128 << 20

// Inputs are packed inputs. Their slices are as the file was when its blocks were
// summed, or else an error.
type Inputs[T sparse.Float] struct {
	header              *reader
	start, index, value *vector
}

// OpenInputs takes a file of some size, and f, which was parsed from its mapping. It drops
// the tensors' Data, so the mapping can then go.
//
// If check is set, it checks the whole file. Otherwise it touches only the header, and the
// caller must give the regions their sums, call Verify, and validate a Slice of every row.
func OpenInputs[T sparse.Float](f *safetensors.File, file io.ReaderAt, size int64, check bool) (*Inputs[T], error) {
	r, err := open(f, inputsKind)
	if err != nil {
		return nil, err
	}
	start, err1 := r.vector("start", "I64")
	index, err2 := r.vector("index", "I32")
	value, err3 := r.vector("value", single, double)
	if err := cmp.Or(err1, err2, err3); err != nil {
		return nil, err
	}
	if r.Rows < 0 || start.Shape[0] != r.Rows+1 || index.Shape[0] != value.Shape[0] {
		return nil, damaged("its tensors are not the size of %d rows", r.Rows)
	}
	dataAt := size // the tensors end the file, with no gaps
	for _, t := range f.Tensors {
		dataAt -= int64(len(t.Data))
	}
	in := &Inputs[T]{r, newVector(start, file, dataAt), newVector(index, file, dataAt), newVector(value, file, dataAt)}
	if check && value.Dtype == single {
		err = checkWhole[T, float32](in)
	} else if check {
		err = checkWhole[T, float64](in)
	}
	for _, t := range f.Tensors {
		t.Data = nil
	}
	return in, err
}

// checkWhole works in the mapping, which spares it a copy of large inputs.
func checkWhole[T, Stored sparse.Float](in *Inputs[T]) error {
	keep := in.index.Length+in.value.Length <= keptBytes
	b := &sparse.Batch[Stored]{Width: in.header.Width}
	var sums errgroup.Group
	sums.Go(panics.Guard(func() error { b.Start = sumWhole[int64](in.start, false); return nil }))
	sums.Go(panics.Guard(func() error { b.Index = sumWhole[int32](in.index, keep); return nil }))
	sums.Go(panics.Guard(func() error { b.Value = sumWhole[Stored](in.value, keep); return nil }))
	if err := sums.Wait(); err != nil {
		return err
	}
	rows, workers := in.header.Rows, runtime.GOMAXPROCS(0)
	if err := cmp.Or(in.Verify(), in.checkSpan(0, rows, b.Start)); err != nil {
		return err
	}
	invalid := parallel.For(workers, func(w int) error {
		part, _ := b.Slice(w*rows/workers, (w+1)*rows/workers)
		return part.Validate()
	})
	if invalid != nil {
		return damaged("%w", cmp.Or(b.Validate(), invalid)) // which counts rows from the first
	}
	if raw.Size[T]() == raw.Size[Stored]() {
		return nil
	}
	if k := slices.IndexFunc(b.Value, func(x Stored) bool { return !matrix.Finite(T(x)) }); k >= 0 {
		return fmt.Errorf("a value %s", matrix.NotFinite(float64(b.Value[k])))
	}
	return nil
}

// checkSpan checks the first and last of the offsets of rows first up to end.
func (in *Inputs[T]) checkSpan(first, end int, start []int64) error {
	lo, hi, entries := start[0], start[end-first], int64(in.index.tensor.Shape[0])
	if lo < 0 || lo > hi || hi > entries || first == 0 && lo != 0 || end == in.header.Rows && hi != entries {
		return damaged("its offsets do not span %d rows of %d entries", in.header.Rows, entries)
	}
	return nil
}

// Dims returns the shape that the file states.
func (in *Inputs[T]) Dims() (rows, width int) { return in.header.Rows, in.header.Width }

// Exact reports whether the inputs were made from a file that stated its width.
func (in *Inputs[T]) Exact() bool { return in.header.Exact }

// Held reports whether the slices share indices and values that are kept in memory.
func (in *Inputs[T]) Held() bool {
	return in.index.kept != nil && in.value.kept != nil && len(in.value.kept) == raw.Size[T]()*in.value.tensor.Shape[0]
}

// Regions returns the parts of the file that hold the rows.
func (in *Inputs[T]) Regions() []*blocks.Region {
	return []*blocks.Region{&in.start.Region, &in.index.Region, &in.value.Region}
}

// Verify compares the regions' sums with the checksums in the header.
func (in *Inputs[T]) Verify() (err error) {
	for _, v := range []*vector{in.start, in.index, in.value} {
		err = cmp.Or(err, in.header.compare(v.tensor, v.Checksum()))
	}
	return err
}

// Slice returns a range of the rows. Their indices and values may be shared with other calls.
func (in *Inputs[T]) Slice(first, end int) (*sparse.Batch[T], error) {
	start, err := take[int64](in.start, int64(first), int64(end+1))
	if err = cmp.Or(err, in.checkSpan(first, end, start)); err != nil {
		return nil, err
	}
	lo, hi := start[0], start[end-first]
	b := &sparse.Batch[T]{Width: in.header.Width, Start: matrix.FromZero(start)}
	if b.Index, err = take[int32](in.index, lo, hi); err != nil {
		return nil, err
	}
	if in.value.tensor.Dtype == single {
		values, err := take[float32](in.value, lo, hi)
		b.Value = convert[T](values)
		return b, err
	}
	values, err := take[float64](in.value, lo, hi)
	b.Value = convert[T](values)
	return b, err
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
