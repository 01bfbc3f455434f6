package job

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"

	"github.com/millrace-hpc/millrace/sparse"
)

// A scorer counts the inputs whose best class is their label.
type scorer[T sparse.Float] struct {
	classes []int32 // the true one of each input
	// threshold is what a lone output must pass for the second of two classes.
	threshold T
	lone      bool
	right     int
}

func newScorer[T sparse.Float](ctx context.Context, network sparse.Network, labels iter.Seq[string], rows int, names []string, width int) (*scorer[T], error) {
	count := max(width, 2)
	// Two classes are -1 and +1 in svmlight.
	for label := range labels {
		if names == nil && count == 2 && label == "-1" {
			names = []string{"-1", "1"}
		}
	}
	named := map[string]int{}
	for class, name := range names {
		named[name] = class
	}
	s := &scorer[T]{classes: make([]int32, 0, rows), lone: width == 1}
	for label := range labels {
		i := len(s.classes)
		class, known := named[label]
		if names == nil {
			number, err := strconv.Atoi(label)
			if class, known = number, err == nil && number >= 0 && number < count; !known {
				return nil, fmt.Errorf("input %d has the label %.40q, and the network's classes are the numbers 0 to %d", i+1, label, count-1)
			}
		} else if !known {
			return nil, fmt.Errorf("input %d has the label %.40q, and the network's classes are %.40q", i+1, label, names[:min(len(names), 12)])
		}
		s.classes = append(s.classes, int32(class))
	}
	if width == 1 {
		for l, err := range network.Layers(ctx, network.Len()-1, network.Len()) {
			if err != nil {
				return nil, err
			}
			if l.Activation == sparse.Sigmoid {
				s.threshold = 0.5
			}
		}
	}
	return s, nil
}

func (s *scorer[T]) See(out *sparse.Output[T]) error {
	for i := range out.Rows {
		if scores := out.Row(i); scores == nil {
			s.see(out.First+i, 0, 0)
		} else {
			best := slices.MaxFunc(scores, cmp.Compare)
			s.see(out.First+i, slices.Index(scores, best), best)
		}
	}
	return nil
}

// seeBest is See for the parts of a summary.
func (s *scorer[T]) seeBest(scores *sparse.Output[T], classes []int) {
	for i := range scores.Rows {
		if best := scores.Row(i); best == nil {
			s.see(scores.First+i, 0, 0)
		} else {
			s.see(scores.First+i, classes[0], best[0])
			classes = classes[len(best):]
		}
	}
}

// see takes a row's best class and its score, which is NaN only if all are.
func (s *scorer[T]) see(row, class int, score T) {
	if s.lone && score > s.threshold {
		class = 1
	}
	if class == int(s.classes[row]) && !math.IsNaN(float64(score)) {
		s.right++
	}
}

func (s *scorer[T]) Report(r *Report) {
	r.Right, r.Accuracy = s.right, new(float64(s.right)/float64(len(s.classes)))
}
