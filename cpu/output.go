package cpu

import (
	"cmp"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/scan"
	"github.com/millrace-hpc/millrace/internal/memory/spare"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// A threadOutput is the rows that one thread has finished, in the order it did so.
// Its Width is zero if only their IDs are wanted.
type threadOutput[T sparse.Float] struct{ stage.Rows[T] }

// add copies the rows out of a tile that has width neurons.
func (o *threadOutput[T]) add(t *tile[T], width int, transpose transposeKernel[T]) {
	n, start := lanes[T](), len(o.IDs)
	suspect := o.Width == 0 && t.used != 0 && !scan.Finite(t.data[:slotAt[T](width)])
	for lane := range t.used.all() {
		o.IDs = append(o.IDs, t.ids[lane])
		if suspect && t.overflowed(lane, width) {
			o.Overflowed = append(o.Overflowed, t.ids[lane])
		}
	}
	o.Values = spare.Resize(o.Values, len(o.IDs)*o.Width)
	for first := 0; first < o.Width && t.used != 0; first += n {
		transpose(t.square, t.data[slotAt[T](first):][:n*n])
		for i, rest := start, t.used; rest != 0; i, rest = i+1, rest&(rest-1) {
			copy(o.Row(i)[first:], t.square[rest.first()*n:][:n])
		}
	}
}

// overflowed reports whether a lane holds an infinity or a NaN.
func (t *tile[T]) overflowed(lane, width int) bool {
	for j := range width {
		if t.data[slotAt[T](j)+lane]*0 != 0 {
			return true
		}
	}
	return false
}

// collect sets out to the rows of all threads, in order of ID.
func collect[T sparse.Float](out *stage.Rows[T], outputs []*threadOutput[T], width int) {
	type entry struct{ id, thread, row int }
	rows, values := 0, 0
	for _, o := range outputs {
		rows, values = rows+len(o.IDs), values+len(o.Values)
	}
	entries := make([]entry, 0, rows)
	for i, o := range outputs {
		for row, id := range o.IDs {
			entries = append(entries, entry{id, i, row})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.id, b.id) })

	*out = stage.Rows[T]{Width: width, IDs: slices.Grow(out.IDs[:0], len(entries)), Values: spare.Resize(out.Values[:0], values)[:0]}
	for _, e := range entries {
		out.IDs, out.Values = append(out.IDs, e.id), append(out.Values, outputs[e.thread].Row(e.row)...)
	}
	for _, o := range outputs {
		out.Overflowed = append(out.Overflowed, o.Overflowed...)
	}
	slices.Sort(out.Overflowed)
}
