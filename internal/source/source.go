// Package source lets Millrace's own networks and inputs tell a pipeline more than the
// interfaces of package sparse can.
//
// Each has a method Source. A user's type that embeds one of them inherits that method,
// but may give other layers or rows. So a description names the value that it is about,
// and counts for no other.
package source

import (
	"context"
	"iter"

	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/sparse"
)

// A Network describes a network that can be read within a budget.
type Network struct {
	Self sparse.Network
	// Layers is the network's method of that name, behind a gate.
	Layers func(ctx context.Context, gate memory.Gate, first, end int) iter.Seq2[*sparse.Layer, error]
}

// Layers yields layers first up to end of any network, behind the gate if it is one of ours.
func Layers(ctx context.Context, network sparse.Network, gate memory.Gate, first, end int) iter.Seq2[*sparse.Layer, error] {
	if ours, ok := network.(interface{ Source() Network }); ok && ours.Source().Self == network {
		return ours.Source().Layers(ctx, gate, first, end)
	}
	return network.Layers(ctx, first, end)
}

// An Inputs describes inputs whose batches are sure to be valid. The zero value describes none.
type Inputs[T sparse.Float] struct {
	Self sparse.Inputs[T]
	// Held, unless it is nil, returns the first rows, or nil. They are in
	// Go's heap, and any batch of those rows shares their indices and values.
	Held func() *sparse.Batch[T]

	behind func() sparse.Inputs[T] // of a [View]
}

// Of returns the description of inputs, and whether they are ours.
func Of[T sparse.Float](inputs sparse.Inputs[T]) (_ Inputs[T], valid bool) {
	ours, ok := inputs.(interface{ Source() Inputs[T] })
	if !ok {
		return Inputs[T]{}, false
	}
	switch described := ours.Source(); {
	case described.Self != inputs:
		return Inputs[T]{}, false
	case described.behind != nil:
		return Of(described.behind())
	default:
		return described, true
	}
}

// View describes a view that passes on the batches of other inputs, which may be anyone's.
// of is called only if the description counts, so the view may be a nil pointer in a user's type.
func View[T sparse.Float](view sparse.Inputs[T], of func() sparse.Inputs[T]) Inputs[T] {
	return Inputs[T]{Self: view, behind: of}
}
