// Package scan tests long lists of numbers as fast as memory gives them. It doesn't
// branch on each element, and so can't say which one is wrong.
package scan

// Float is a type of number that may not be finite.
type Float interface{ float32 | float64 }

// Ascending reports whether each number is greater than the one before it.
func Ascending(list []int32) bool { return ascending(list) }

// Finite reports whether a list has no infinity and no NaN.
func Finite[T Float](list []T) bool { return finite(list) }

func ascendingPortable(list []int32) bool {
	gaps := int64(0)
	for k := 1; k < len(list); k++ {
		gaps |= int64(list[k]) - int64(list[k-1]) - 1
	}
	return gaps >= 0
}

func finitePortable[T Float](list []T) bool {
	var zero, zero2 T // two sums, to hide the latency of adding
	for _, x := range list {
		zero, zero2 = zero2, zero+x*0
	}
	return zero+zero2 == 0
}
