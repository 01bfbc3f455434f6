package sparse

import (
	"context"
	"fmt"
	"iter"
)

// A Network is a stack of layers that can be read a range at a time, so that
// no rank has to hold more than its own.
type Network interface {
	// Len returns the number of layers.
	Len() int
	// Layers yields layers first up to end, in order, and stops after an
	// error. It may be called again, and from several goroutines at once.
	Layers(ctx context.Context, first, end int) iter.Seq2[*Layer, error]
}

// A Stack is a [Network] held in memory.
type Stack []*Layer

// Len returns the number of layers.
func (s Stack) Len() int { return len(s) }

// Layers yields layers first up to end.
func (s Stack) Layers(_ context.Context, first, end int) iter.Seq2[*Layer, error] {
	return func(yield func(*Layer, error) bool) {
		if first < 0 || first > end || end > len(s) {
			yield(nil, fmt.Errorf("layers %d up to %d are no range within %d layers", first, end, len(s)))
			return
		}
		for _, l := range s[first:end] {
			if !yield(l, nil) {
				return
			}
		}
	}
}
