package onnx

import (
	"cmp"
	"fmt"
	"slices"
)

// sparseTensor reads a SparseTensorProto.
func (d *decoder) sparseTensor(message []byte) *tensor {
	t := &tensor{values: new(tensor), indices: new(tensor)}
	for f := range d.fields(message) {
		switch d.count(); f.number {
		case 1: // values
			t.values = d.tensor(f.bytes)
		case 2: // indices
			t.indices = d.tensor(f.bytes)
		case 3: // dims
			for side := range d.integers(f.bytes) {
				d.count()
				t.shape = append(t.shape, int(side))
			}
		}
	}
	t.name, t.element = t.values.name, t.values.element
	return t
}

// sparse checks a sparse tensor, whose indices are one for each entry, or one for each of its axes.
func (t *tensor) sparse(external map[string][]byte) (*constant, error) {
	values, valuesErr := t.values.constant(external)
	indices, indicesErr := t.indices.constant(external)
	if err := cmp.Or(valuesErr, indicesErr); err != nil {
		return nil, err
	}
	c, sides := &constant{name: t.name, stored: count(t.values.shape)}, t.shape
	if slices.Equal(t.indices.shape, []int{c.stored}) {
		sides = []int{count(t.shape)}
	}
	c.entries = func(yield func(int, float64) bool) {
		const most = 1024 // entries at a time
		x, index, last := make([]float64, most), make([]float64, most*len(sides)), -1
		for first := 0; first < c.stored; first += most {
			n := min(most, c.stored-first)
			values.read(x[:n], first)
			indices.read(index[:n*len(sides)], first*len(sides))
			for k := range n {
				at := placeOf(index[k*len(sides):], sides)
				if at <= last || !yield(at, x[k]) {
					return
				}
				last = at
			}
		}
	}
	valid := 0
	if values.read != nil && t.indices.element == int64Element && count(t.indices.shape) == c.stored*len(sides) && count(t.shape) < 1<<53 {
		for range c.entries {
			valid++
		}
	}
	if valid != c.stored {
		return nil, fmt.Errorf("sparse tensor %.100q is damaged at entry %d: its indices must be int64, ascend, and lie within its shape %v", t.name, valid, t.shape)
	}
	return c, nil
}

// placeOf returns the place in C order of an index on each axis, or -1.
func placeOf(index []float64, sides []int) (at int) {
	for axis, side := range sides {
		if index[axis] < 0 || index[axis] >= float64(side) {
			return -1
		}
		at = at*side + int(index[axis])
	}
	return at
}
