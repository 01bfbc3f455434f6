package job

import (
	"fmt"
	"iter"
	"strconv"

	"github.com/millrace-hpc/millrace/sparse"
)

// A scorer counts the inputs whose best class is their label.
type scorer[T sparse.Float] struct {
	classes []int32 // the true one of each input
	right   int
}

func newScorer[T sparse.Float](labels iter.Seq[string], names []string, width int) (*scorer[T], error) {
	count, rows := max(width, 2), 0
	for label := range labels {
		rows++
		// Two classes are -1 and +1 in svmlight.
		if names == nil && count == 2 && label == "-1" {
			names = []string{"-1", "1"}
		}
	}
	named := map[string]int{}
	for class, name := range names {
		named[name] = class
	}
	s := &scorer[T]{classes: make([]int32, 0, rows)}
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
	return s, nil
}

// see takes an output to which the [classRule] has been applied.
func (s *scorer[T]) see(out *sparse.Output[T]) error {
	live := 0
	for row := out.First; row < out.First+out.Rows; row++ {
		var class int32
		if live < len(out.Live) && out.Live[live] == row {
			class = out.Best.Classes[live*out.Best.Top]
			live++
		}
		if class == s.classes[row] {
			s.right++
		}
	}
	return nil
}

func (s *scorer[T]) report(r *Report) {
	r.Right, r.Accuracy = s.right, new(float64(s.right)/float64(len(s.classes)))
}
