package job

import (
	"context"

	"github.com/millrace-hpc/millrace/internal/kernel/topk"
	"github.com/millrace-hpc/millrace/sparse"
)

// A summary is an output in which each live row has only its best classes, if any are
// wanted: a class and its score in turn, best first. A float32 holds any class
// exactly, since a layer has at most 2²⁴ neurons.
type summary[T sparse.Float] struct{ *sparse.Output[T] }

func summarise[T sparse.Float](out *sparse.Output[T], top int) summary[T] {
	s := &sparse.Output[T]{First: out.First, Rows: out.Rows, Width: 2 * top, Live: out.Live}
	if top == 0 {
		return summary[T]{s}
	}
	s.Values = make([]T, 0, len(out.Live)*s.Width)
	var classes []int
	for k := range out.Live {
		scores := out.Values[k*out.Width:][:out.Width]
		classes = topk.Best(classes[:0], scores, top)
		for _, class := range classes {
			s.Values = append(s.Values, T(class), scores[class])
		}
	}
	return summary[T]{s}
}

// A classRule says which class a row has, for the accuracy and the predictions alike.
// It is that of the best score, and of equal scores the lowest. A lone output decides
// between two classes instead, and gives the second if it is above a threshold.
// Either way a row of zeros has class 0.
type classRule[T sparse.Float] struct {
	lone      bool
	threshold T
}

// newClassRule is for a network that gives width outputs.
func newClassRule[T sparse.Float](ctx context.Context, network sparse.Network, width int) (rule classRule[T], _ error) {
	if rule.lone = width == 1; !rule.lone {
		return rule, nil
	}
	for l, err := range network.Layers(ctx, network.Len()-1, network.Len()) {
		if err != nil {
			return rule, err
		}
		if l.Activation == sparse.Sigmoid {
			rule.threshold = 0.5
		}
	}
	return rule, nil
}

// classify returns a summary's scores as an output, and the class of each.
func (r classRule[T]) classify(s summary[T]) (scores *sparse.Output[T], classes []int) {
	scores = &sparse.Output[T]{First: s.First, Rows: s.Rows, Width: s.Width / 2, Live: s.Live, Values: make([]T, len(s.Values)/2)}
	classes = make([]int, len(scores.Values))
	for k := range classes {
		classes[k], scores.Values[k] = int(s.Values[2*k]), s.Values[2*k+1]
		if r.lone && scores.Values[k] > r.threshold {
			classes[k] = 1
		}
	}
	return scores, classes
}
