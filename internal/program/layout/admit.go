package layout

import (
	"context"

	"github.com/millrace-hpc/millrace/internal/topology"
)

// A Size is what a reader knows of a layer before it makes room for it.
type Size struct {
	In, Out, Edges int
	// Scratch is the bytes that the reader needs besides the layer's own.
	Scratch int
}

type admissionKey struct{}

// WithAdmission has admit do the work of [Admit] for the layers that are read under the context.
func WithAdmission(ctx context.Context, admit func(context.Context, Size) error) context.Context {
	return context.WithValue(ctx, admissionKey{}, admit)
}

// Admit waits until there is room to read a layer, or says why there never will be.
// Go can't recover from a failed allocation, so a reader must call it first.
func Admit(ctx context.Context, s Size) error {
	if admit, judged := ctx.Value(admissionKey{}).(func(context.Context, Size) error); judged {
		return admit(ctx, s)
	}
	const edgeBytes, neuronBytes = 12, 16 // in a sparse.Layer
	return topology.Afford(int64(edgeBytes*s.Edges + neuronBytes*s.Out + s.Scratch))
}
