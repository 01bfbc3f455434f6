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

// A classIndex finds the class that a label stands for.
type classIndex struct {
	count int
	names []string // or nil, if labels are the classes' numbers
	named map[string]int
}

// newClassIndex is for a network that gives width outputs.
func newClassIndex(names []string, width int) classIndex {
	index := classIndex{count: max(width, 2), names: names, named: map[string]int{}}
	for class, name := range names {
		index.named[name] = class
	}
	return index
}

func (c classIndex) find(row int, label string) (int32, error) {
	if c.names != nil {
		class, known := c.named[label]
		if !known {
			return 0, fmt.Errorf("input %d has the label %.40q, and the network's classes are %.40q", row+1, label, c.names[:min(len(c.names), 12)])
		}
		return int32(class), nil
	}
	class, err := strconv.Atoi(label)
	if err != nil || class < 0 || class >= c.count {
		return 0, fmt.Errorf("input %d has the label %.40q, and the network's classes are the numbers 0 to %d", row+1, label, c.count-1)
	}
	return int32(class), nil
}

func newScorer[T sparse.Float](labels iter.Seq[string], names []string, width int) (*scorer[T], error) {
	rows := 0
	for label := range labels {
		rows++
		// Two classes are -1 and +1 in svmlight.
		if names == nil && width <= 2 && label == "-1" {
			names = []string{"-1", "1"}
		}
	}
	s, index := &scorer[T]{classes: make([]int32, 0, rows)}, newClassIndex(names, width)
	for label := range labels {
		class, err := index.find(len(s.classes), label)
		if err != nil {
			return nil, err
		}
		s.classes = append(s.classes, class)
	}
	return s, nil
}

// See takes an output to which the [classRule] has been applied.
func (s *scorer[T]) See(out *sparse.Output[T]) error {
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

func (s *scorer[T]) Report(r *Report) {
	r.Right, r.Accuracy = s.right, new(float64(s.right)/float64(len(s.classes)))
}
