package cpu

import (
	"cmp"
	"slices"

	"github.com/millrace-hpc/millrace/internal/memory/spare"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// A threadOutput is the rows that one thread has finished, in the order it did so.
// Its Width is zero if only their IDs are wanted.
type threadOutput[T sparse.Float] struct{ stage.Rows[T] }

// addValues copies the rows out of a tile.
func (o *threadOutput[T]) addValues(t *tile[T], square []T, transpose transposeKernel[T]) {
	n, start := lanes[T](), len(o.IDs)
	for lane := range t.used.all() {
		o.IDs = append(o.IDs, t.ids[lane])
	}
	o.Values = spare.Resize(o.Values, len(o.IDs)*o.Width)
	for first := 0; first < o.Width; first += n {
		transpose(square, t.data[slotAt[T](first):][:n*n])
		for i, rest := start, t.used; rest != 0; i, rest = i+1, rest&(rest-1) {
			if to, from := o.Row(i)[first:], square[rest.first()*n:]; len(to) >= n {
				copySlot(to, from)
			} else {
				copy(to, from)
			}
		}
	}
}

// addIDs records a tile's rows without their values, but with their best classes if those are wanted.
func (o *threadOutput[T]) addIDs(t *tile[T], overflowed laneSet, best *selection[T]) {
	for lane := range t.used.all() {
		o.IDs = append(o.IDs, t.ids[lane])
		if overflowed&(1<<lane) != 0 {
			o.Overflowed = append(o.Overflowed, t.ids[lane])
		}
		for _, c := range best.sorted(lane) {
			o.Best.Classes, o.Best.Scores = append(o.Best.Classes, c.neuron), append(o.Best.Scores, c.score)
		}
	}
}

// collect sets out to the rows of all threads, in order of ID.
func collect[T sparse.Float](out *stage.Rows[T], outputs []*threadOutput[T], width, top int) {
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
	if top > 0 {
		out.Best = sparse.Best[T]{Top: top, Classes: make([]int32, 0, rows*top), Scores: make([]T, 0, rows*top)}
	}
	for _, e := range entries {
		from := outputs[e.thread]
		out.IDs, out.Values = append(out.IDs, e.id), append(out.Values, from.Row(e.row)...)
		out.Best.Classes = append(out.Best.Classes, from.Best.Classes[e.row*top:][:top]...)
		out.Best.Scores = append(out.Best.Scores, from.Best.Scores[e.row*top:][:top]...)
	}
	for _, o := range outputs {
		out.Overflowed = append(out.Overflowed, o.Overflowed...)
	}
	slices.Sort(out.Overflowed)
}
