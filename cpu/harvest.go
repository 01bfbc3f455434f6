package cpu

import (
	"cmp"
	"slices"

	"github.com/millrace-hpc/millrace/internal/spare"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// A harvest is the rows that one thread has finished, in the order it did so.
// It keeps Width activations of each.
type harvest[T sparse.Float] struct{ stage.Rows[T] }

// take adds the rows in a tile.
func (h *harvest[T]) take(t *tile[T], transpose transposeKernel[T]) {
	n, start := lanes[T](), len(h.IDs)
	for lane := range t.used.all() {
		h.IDs = append(h.IDs, t.ids[lane])
	}
	h.Values = spare.Resize(h.Values, len(h.IDs)*h.Width)
	for first := 0; first < h.Width && t.used != 0; first += n {
		transpose(t.square, t.data[slotAt[T](first):][:n*n])
		for i, rest := start, t.used; rest != 0; i, rest = i+1, rest&(rest-1) {
			copy(h.Row(i)[first:], t.square[rest.first()*n:][:n])
		}
	}
}

// collect sets out to the rows of all harvests, in order of ID.
func collect[T sparse.Float](out *stage.Rows[T], harvests []*harvest[T], width int) {
	type entry struct{ id, harvest, row int }
	rows, values := 0, 0
	for _, h := range harvests {
		rows, values = rows+len(h.IDs), values+len(h.Values)
	}
	entries := make([]entry, 0, rows)
	for i, h := range harvests {
		for row, id := range h.IDs {
			entries = append(entries, entry{id, i, row})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.id, b.id) })

	*out = stage.Rows[T]{Width: width, IDs: slices.Grow(out.IDs[:0], len(entries)), Values: spare.Resize(out.Values[:0], values)[:0]}
	for _, e := range entries {
		out.IDs, out.Values = append(out.IDs, e.id), append(out.Values, harvests[e.harvest].Row(e.row)...)
	}
}
