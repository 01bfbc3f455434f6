// Package nonzero finds the elements of a dense matrix that are not zero, on all cores.
package nonzero

import (
	"sync"

	"github.com/millrace-hpc/millrace/internal/kernel/parallel"
	"github.com/millrace-hpc/millrace/internal/memory/hugepage"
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
	// Admit, if not nil, is told the number of entries before room is made for them, and may refuse.
	Admit func(entries int) error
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
	if err := m.each(m.bandHeight(), func(i int, _ []E, masks []mask) { l.Start[i+1] = int64(count(masks)) }); err != nil {
		return l, err
	}
	for i := range m.Rows {
		l.Start[i+1] += l.Start[i]
	}
	if err := l.allocate(m.Admit); err != nil {
		return l, err
	}
	return l, m.each(m.bandHeight(), func(i int, row []E, masks []mask) {
		compress(l.Index[l.Start[i]:l.Start[i+1]], l.Value[l.Start[i]:], row, masks)
	})
}

// allocate makes room for the entries that Start calls for.
func (l *Lists[T]) allocate(admit func(entries int) error) error {
	n := int(l.Start[len(l.Start)-1])
	if admit != nil {
		if err := admit(n); err != nil {
			return err
		}
	}
	switch {
	case n > bandElements:
		// Clearing an array takes a core about as long as filling it will take them all.
		var index sync.WaitGroup
		index.Go(func() { l.Index = hugepage.Make[int32](n) })
		l.Value = hugepage.Make[T](n)
		index.Wait()
	case n > 0:
		l.Index, l.Value = make([]int32, n), make([]T, n)
	}
	return nil
}

func (m Matrix[E]) bandHeight() int { return 1 + bandElements/max(m.Cols, 1) }

// each visits every row with its masks, in bands of so many rows that run in parallel.
func (m Matrix[E]) each(height int, visit func(i int, row []E, masks []mask)) error {
	return parallel.Ranges(m.Rows, height, func(first, end int) error {
		scratch, masks := make([]E, m.Cols), make([]mask, (m.Cols+maskBits-1)/maskBits)
		for i := first; i < end; i++ {
			row, err := m.Row(scratch, i)
			if err != nil {
				return err
			}
			mark(masks, row)
			visit(i, row, masks)
		}
		return nil
	})
}
