// Package nonzero finds the elements of a dense matrix that are not zero, on all cores.
package nonzero

import (
	"context"
	"sync"

	"github.com/millrace-hpc/millrace/internal/hugepage"
	"github.com/millrace-hpc/millrace/internal/ordered"
)

// bandElements is about how much of a matrix one goroutine takes at a time.
const bandElements = 1 << 19

// Float is a type of element.
type Float interface{ float32 | float64 }

// A Matrix is read a row at a time.
type Matrix[E Float] struct {
	Rows, Cols int
	// Row returns row i, for which it may use scratch. Several goroutines call it at once.
	Row func(scratch []E, i int) ([]E, error)
}

// Lists are compressed rows: row i has entries Start[i] up to Start[i+1], in ascending order of Index.
type Lists[T Float] struct {
	Start []int64
	Index []int32
	Value []T
}

// Find returns the rows of a matrix without their zeros, or the error of the first row
// that has one. It reads each row twice, so as to allocate only what the lists need.
func Find[T, E Float](m Matrix[E]) (Lists[T], error) {
	l := Lists[T]{Start: make([]int64, m.Rows+1)}
	if err := m.each(func(i int, _ []E, masks []mask) { l.Start[i+1] = int64(count(masks)) }); err != nil {
		return l, err
	}
	l.allocate()
	return l, m.each(func(i int, row []E, masks []mask) {
		compress(l.Index[l.Start[i]:l.Start[i+1]], l.Value[l.Start[i]:], row, masks)
	})
}

// allocate turns the length of each list, which is at the start of the next, into starts, and makes room.
func (l *Lists[T]) allocate() {
	for i := range len(l.Start) - 1 {
		l.Start[i+1] += l.Start[i]
	}
	switch n := int(l.Start[len(l.Start)-1]); {
	case n > bandElements:
		// Clearing an array takes a core about as long as filling it will take them all.
		var index sync.WaitGroup
		index.Go(func() { l.Index = hugepage.Make[int32](n) })
		l.Value = hugepage.Make[T](n)
		index.Wait()
	case n > 0:
		l.Index, l.Value = make([]int32, n), make([]T, n)
	}
}

// each visits every row with its masks, in bands that run in parallel.
func (m Matrix[E]) each(visit func(i int, row []E, masks []mask)) error {
	height := 1 + bandElements/max(m.Cols, 1)
	band := func(b int) (none struct{}, _ error) {
		scratch, masks := make([]E, m.Cols), make([]mask, (m.Cols+maskBits-1)/maskBits)
		for i := b * height; i < min((b+1)*height, m.Rows); i++ {
			row, err := m.Row(scratch, i)
			if err != nil {
				return none, err
			}
			mark(masks, row)
			visit(i, row, masks)
		}
		return none, nil
	}
	if m.Rows <= height {
		_, err := band(0)
		return err
	}
	for _, err := range ordered.Range(context.Background(), 0, (m.Rows+height-1)/height, band) {
		if err != nil {
			return err
		}
	}
	return nil
}

// Transposed returns the same entries listed by column, of which there are cols.
func (l Lists[T]) Transposed(cols int) Lists[T] {
	t := Lists[T]{Start: make([]int64, cols+1)}
	for _, j := range l.Index {
		t.Start[j+1]++
	}
	t.allocate()
	next := append([]int64(nil), t.Start...)
	for i := range len(l.Start) - 1 {
		for k := l.Start[i]; k < l.Start[i+1]; k++ {
			at := &next[l.Index[k]]
			t.Index[*at], t.Value[*at] = int32(i), l.Value[k]
			*at++
		}
	}
	return t
}
