package sparse

import (
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/scan"
)

// validateLists checks compressed lists, of which list i is start[i] up to
// start[i+1]: indices ascend strictly within 0..width-1, and values are finite.
func validateLists[T Float](noun string, start []int64, index []int32, value []T, width int) error {
	for i := range len(start) - 1 {
		lo, hi := start[i], start[i+1]
		if lo < 0 || lo > hi || hi > int64(len(index)) {
			return fmt.Errorf("%s %d: offsets %d to %d are no range within %d entries", noun, i, lo, hi, len(index))
		}
		values, last := value[lo:hi], int32(-1)
		if validList(index[lo:hi], values, width) {
			continue
		}
		for k, at := range index[lo:hi] {
			switch {
			case at < 0 || int(at) >= width:
				return fmt.Errorf("%s %d: index %d is outside 0..%d", noun, i, at, width-1)
			case at <= last:
				return fmt.Errorf("%s %d: index %d follows %d, and indices must ascend", noun, i, at, last)
			case notFinite(values[k]):
				return fmt.Errorf("%s %d: the value at index %d is %v", noun, i, at, values[k])
			}
			last = at
		}
	}
	return nil
}

// validList is the quick test, which can't say what is wrong.
func validList[T Float](index []int32, value []T, width int) bool {
	return len(index) == 0 || index[0] >= 0 && int(index[len(index)-1]) < width && scan.Ascending(index) && scan.Finite(value)
}

func allFinite(noun string, values []float64) error {
	if j := slices.IndexFunc(values, notFinite); j >= 0 {
		return fmt.Errorf("%s %d is %v", noun, j, values[j])
	}
	return nil
}

func notZero(x float64) bool { return x != 0 }

func notFinite[T Float](x T) bool { return x*0 != 0 }
