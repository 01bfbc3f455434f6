package pipeline

import (
	"slices"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// entries returns how many values some inputs store.
func entries[T sparse.Float](rows *stage.Rows[T]) int {
	if b := rows.Sparse; b != nil {
		return int(b.Start[len(b.Start)-1] - b.Start[0])
	}
	return len(rows.Values)
}

// gather copies several sets of inputs into one, which is dense if they all are.
func gather[T sparse.Float](width int, parts []*stage.Rows[T]) *stage.Rows[T] {
	total, dense := 0, true
	for _, part := range parts {
		total, dense = total+entries(part), dense && part.Sparse == nil
	}
	values := make([]T, 0, total)
	if dense {
		for _, part := range parts {
			values = append(values, part.Values...)
		}
		return &stage.Rows[T]{Width: width, Values: values}
	}
	all := &sparse.Batch[T]{Width: width, Start: []int64{0}, Index: make([]int32, 0, total), Value: values}
	for _, part := range parts {
		for row := range slices.Chunk(part.Values, width) {
			for j := range row {
				all.Index = append(all.Index, int32(j))
			}
			all.Start, all.Value = append(all.Start, int64(len(all.Index))), append(all.Value, row...)
		}
		if part.Sparse == nil {
			continue
		}
		rows, _ := part.Sparse.Dims()
		for i := range rows {
			index, value := part.Sparse.Row(i)
			all.Index, all.Value = append(all.Index, index...), append(all.Value, value...)
			all.Start = append(all.Start, int64(len(all.Index)))
		}
	}
	return &stage.Rows[T]{Width: width, Sparse: all}
}

// numbered gives count inputs the IDs from first on. If every value of sparse rows is stored, it
// makes them dense, so that their indices cross neither the network nor a GPU's bus.
func numbered[T sparse.Float](inputs *stage.Rows[T], first, count int) stage.Rows[T] {
	rows := *inputs
	if b := rows.Sparse; b != nil && entries(inputs) == count*rows.Width {
		rows.Sparse, rows.Values = nil, b.Value[b.Start[0]:b.Start[count]]
	}
	rows.IDs = make([]int, count)
	for i := range rows.IDs {
		rows.IDs[i] = first + i
	}
	return rows
}
