package job

import (
	"iter"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/sparse"
)

// precisionDepth is the most classes of a row at which a precision is reported.
const precisionDepth = 5

// A ranker judges inputs that may each have any number of labels. Precision at k is the
// share of the k best classes that are among a row's labels, averaged over all rows.
type ranker[T sparse.Float] struct {
	// The labels of row i are classes[start[i]:start[i+1]].
	start   []int
	classes []int32

	depth int
	hits  [precisionDepth]int // how many rows have a label as their best class, their second best, and so on
}

// newRanker takes the labels of each row with commas between them. It judges as many classes of a row as depth.
func newRanker[T sparse.Float](sets iter.Seq[string], names []string, width, depth int) (*ranker[T], error) {
	r, index := &ranker[T]{start: []int{0}, depth: min(depth, width, precisionDepth)}, newClassIndex(names, width)
	for set := range sets {
		for label := range strings.FieldsFuncSeq(set, func(r rune) bool { return r == ',' }) {
			class, err := index.find(len(r.start)-1, label)
			if err != nil {
				return nil, err
			}
			r.classes = append(r.classes, class)
		}
		r.start = append(r.start, len(r.classes))
	}
	return r, nil
}

func (r *ranker[T]) See(out *sparse.Output[T]) error {
	live := 0
	for row := out.First; row < out.First+out.Rows; row++ {
		isLive := live < len(out.Live) && out.Live[live] == row
		for k := range r.depth {
			class := int32(k) // the classes of a row of zeros tie
			if isLive {
				class = out.Best.Classes[live*out.Best.Top+k]
			}
			if slices.Contains(r.classes[r.start[row]:r.start[row+1]], class) {
				r.hits[k]++
			}
		}
		if isLive {
			live++
		}
	}
	return nil
}

func (r *ranker[T]) Report(report *Report) {
	report.PrecisionAt1, report.PrecisionAt3, report.PrecisionAt5 = r.at(1), r.at(3), r.at(5)
}

// at returns nil if there are no rows, or fewer than k classes.
func (r *ranker[T]) at(k int) *float64 {
	rows, hits := len(r.start)-1, 0
	if rows == 0 || k > r.depth {
		return nil
	}
	for _, count := range r.hits[:k] {
		hits += count
	}
	return new(float64(hits) / float64(k*rows))
}
