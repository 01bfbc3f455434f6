// Package topk finds the best few classes among a row of scores.
package topk

import (
	"cmp"
	"slices"

	"github.com/millrace-hpc/millrace/sparse"
)

// Best returns the top classes, best first, in the memory of classes. It keeps
// those that beat the worst of the best so far, and thins them out now and then.
func Best[T sparse.Float](classes []int, scores []T, top int) []int {
	thin := func() {
		slices.SortFunc(classes, func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), a-b) })
		classes = classes[:top]
	}
	for class, score := range scores {
		if class < 2*top || cmp.Less(scores[classes[top-1]], score) {
			if classes = append(classes, class); len(classes) == 2*top {
				thin()
			}
		}
	}
	thin()
	return classes
}
