package nonzero

import (
	"math/bits"
	"runtime"
)

// FindByColumn is [Find] for lists of columns.
func FindByColumn[T, E Float](m Matrix[E]) (Lists[T], error) {
	// Each band of rows has a counter for every column, so there are only a few.
	const leastHeight = 64
	height := max(m.bandHeight(), leastHeight, 1+m.Rows/runtime.GOMAXPROCS(0))
	// next[b][j] is first the number of band b's entries in column j, and then where they go.
	next := make([][]int64, (m.Rows+height-1)/height)
	for b := range next {
		next[b] = make([]int64, m.Cols)
	}
	entries := func(visit func(next *int64, i, j int, x E)) error {
		return m.each(height, func(i int, row []E, masks []mask) {
			next := next[i/height]
			for k, set := range masks {
				for ; set != 0; set &= set - 1 {
					j := k*maskBits + bits.TrailingZeros64(set)
					visit(&next[j], i, j, row[j])
				}
			}
		})
	}

	l := Lists[T]{Start: make([]int64, m.Cols+1)}
	if err := entries(func(count *int64, _, _ int, _ E) { *count++ }); err != nil {
		return l, err
	}
	for j := range m.Cols {
		at := l.Start[j]
		for _, band := range next {
			band[j], at = at, at+band[j]
		}
		l.Start[j+1] = at
	}
	if err := l.allocate(m.Admit); err != nil {
		return l, err
	}
	return l, entries(func(at *int64, i, j int, x E) {
		if *at < l.Start[j+1] { // the rows may be in a file that has changed since they were counted
			l.Index[*at], l.Value[*at] = int32(i), T(x)
			*at++
		}
	})
}
