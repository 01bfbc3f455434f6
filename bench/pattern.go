package bench

import "fmt"

// pattern is the value that a rank gives element j in iteration i. Its period is
// a prime, so that a block out of place shows, and sums of it are exact in float32.
func pattern(rank, i, j int) int { return (31*rank + 7*i + j) % 251 }

// fill writes a rank's pattern, from element first on.
func fill[T element](buf []T, rank, i, first int) {
	for j := range buf {
		buf[j] = T(pattern(rank, i, first+j))
	}
}

// A span is the ranks from..to-1, whose patterns have been added up.
type span struct{ from, to int }

func only(rank int) span { return span{rank, rank + 1} }

// expect checks that buf is the sum of some ranks' patterns, from element first on.
func expect[T element](buf []T, ranks span, i, first int) error {
	for j, got := range buf {
		sum := 0
		for rank := ranks.from; rank < ranks.to; rank++ {
			sum += pattern(rank, i, first+j)
		}
		if want := T(sum); got != want {
			return fmt.Errorf("validation failed in iteration %d: element %d of %d is %v, not %v", i, j, len(buf), got, want)
		}
	}
	return nil
}
