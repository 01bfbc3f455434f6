package job

import (
	"context"

	"github.com/millrace-hpc/millrace/sparse"
)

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

// apply changes the classes of a lone output to those that its scores decide.
func (r classRule[T]) apply(best sparse.Best[T]) {
	if !r.lone {
		return
	}
	for k, score := range best.Scores {
		if score > r.threshold {
			best.Classes[k] = 1
		}
	}
}
