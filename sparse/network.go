package sparse

import (
	"context"
	"iter"

	"github.com/millrace-hpc/millrace/internal/argument"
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
		if err := argument.Range("layers", first, end, len(s)); err != nil {
			yield(nil, err)
			return
		}
		for _, l := range s[first:end] {
			if !yield(l, nil) {
				return
			}
		}
	}
}
