package torch

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/millrace-hpc/millrace/internal/fileio/number"
	"github.com/millrace-hpc/millrace/internal/fileio/safetensors"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/chain"
)

// A csr is a weight in compressed rows. safetensors has only dense tensors, so the recipe
// for .pt files saves a sparse one as these four, under the names that PyTorch gives them.
type csr struct{ crowIndices, colIndices, values, size *safetensors.Tensor }

func integerAt(t *safetensors.Tensor, k int) int {
	return int(binary.LittleEndian.Uint64(t.Data[8*k:]))
}

// shape checks all but the entries.
func (c csr) shape() ([]int, error) {
	for _, t := range []*safetensors.Tensor{c.crowIndices, c.colIndices, c.size, c.values} {
		switch {
		case t == nil:
			return nil, refuse(c.any(), "is part of a sparse weight, which needs crow_indices, col_indices, values and size")
		case len(t.Shape) != 1 || t != c.values && t.Dtype != "I64" || t == c.values && t.Type().Kind != number.Float && t.Type().Kind != number.Brain:
			return nil, refuse(t, "is not a vector of I64 indices, or of float values")
		}
	}
	if c.size.Shape[0] != 2 {
		return nil, refuse(c.size, "is not the size of a matrix"+onlyLinear)
	}
	rows, columns := integerAt(c.size, 0), integerAt(c.size, 1)
	if min(rows, columns) < 1 || max(rows, columns) > sparse.MaxWidth {
		return nil, refuse(c.size, fmt.Sprintf("is outside the limit of 1..%d a side", sparse.MaxWidth))
	}
	if n := c.values.Shape[0]; c.crowIndices.Shape[0] != rows+1 || c.colIndices.Shape[0] != n || integerAt(c.crowIndices, 0) != 0 || integerAt(c.crowIndices, rows) != n {
		return nil, refuse(c.crowIndices, fmt.Sprintf("does not fit %d rows of %d values in all", rows, n))
	}
	return []int{rows, columns}, nil
}

// any returns one of the tensors, or nil.
func (c csr) any() *safetensors.Tensor { return cmp.Or(c.values, c.crowIndices, c.colIndices, c.size) }

// entries yields those of a matrix whose shape has been checked. It stops before one that is out of place, or is not finite.
func (c csr) entries(yield func(chain.Entry) bool) {
	element, columns, value := c.values.Type(), integerAt(c.size, 1), make([]float64, 1)
	k := 0
	for row := range c.crowIndices.Shape[0] - 1 {
		end := integerAt(c.crowIndices, row+1)
		if end < k || end > c.values.Shape[0] {
			return
		}
		for last := -1; k < end; k++ {
			column := integerAt(c.colIndices, k)
			element.Decode(value, c.values.Data[k*element.Size:])
			if column <= last || column >= columns || math.IsNaN(value[0]*0) || !yield(chain.Entry{Row: row, Column: column, Weight: value[0]}) {
				return
			}
			last = column
		}
	}
}

func (c csr) checkEntries() error {
	valid := 0
	for range c.entries {
		valid++
	}
	if valid < c.values.Shape[0] {
		return refuse(c.values, fmt.Sprintf("is damaged at entry %d: values must be finite, and each row's columns must ascend within the size", valid))
	}
	return nil
}
