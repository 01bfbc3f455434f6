// Package topk finds the best few classes among a row of scores.
package topk

import (
	"cmp"
	"slices"

	"github.com/millrace-hpc/millrace/sparse"
)

// Find returns the top classes of each of some rows that lie end to end, or all if they have no more.
func Find[T sparse.Float](rows []T, width, top int) sparse.Best[T] {
	all := sparse.Best[T]{Top: min(top, width)}
	if len(rows) == 0 || top == 0 {
		return all
	}
	n := len(rows) / width * all.Top
	all.Classes, all.Scores = make([]int32, 0, n), make([]T, 0, n)
	var best []int32
	for row := range slices.Chunk(rows, width) {
		best = ofRow(best[:0], row, all.Top)
		for _, class := range best {
			all.Classes, all.Scores = append(all.Classes, class), append(all.Scores, row[class])
		}
	}
	return all
}

// First returns the first top of each row's best classes, or all if it has no more.
func First[T sparse.Float](best sparse.Best[T], top int) sparse.Best[T] {
	if top >= best.Top {
		return best
	}
	fewer := sparse.Best[T]{Top: top}
	for at := 0; at < len(best.Classes); at += best.Top {
		fewer.Classes, fewer.Scores = append(fewer.Classes, best.Classes[at:at+top]...), append(fewer.Scores, best.Scores[at:at+top]...)
	}
	return fewer
}

// ofRow keeps the classes that beat the worst of the best so far, and thins them out now and then.
func ofRow[T sparse.Float](kept []int32, scores []T, top int) []int32 {
	thin := func() (worst T) {
		slices.SortFunc(kept, func(a, b int32) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), cmp.Compare(a, b)) })
		kept = kept[:top]
		return scores[kept[top-1]]
	}
	for class := range top {
		kept = append(kept, int32(class))
	}
	worst := thin()
	for class := top; class < len(scores); class++ {
		if !cmp.Less(worst, scores[class]) {
			continue
		}
		kept = append(kept, int32(class))
		if len(kept) == 2*top {
			worst = thin()
		}
	}
	thin()
	return kept
}
