package bench

import "fmt"

const floatBytes = 4

// pattern is the value that a rank gives element j in iteration i. Its period is
// a prime, so that a block out of place shows, and sums of it are exact in float32.
func pattern(rank, i, j int) int { return (31*rank + 7*i + j) % 251 }

// fill writes a rank's pattern, from element first on.
func fill[T byte | float32](buf []T, rank, i, first int) {
	for j := range buf {
		buf[j] = T(pattern(rank, i, first+j))
	}
}

// expect checks that buf is the sum of the patterns of ranks from..to-1, from element first on.
func expect[T byte | float32](buf []T, from, to, i, first int) error {
	for j, got := range buf {
		want := 0
		for rank := from; rank < to; rank++ {
			want += pattern(rank, i, first+j)
		}
		if got != T(want) {
			return fmt.Errorf("validation failed in iteration %d: element %d of %d is %v, not %d", i, j, len(buf), got, want)
		}
	}
	return nil
}
