package layout

import (
	"context"

	"github.com/millrace-hpc/millrace/internal/ordered"
	"github.com/millrace-hpc/millrace/internal/topology"
)

// A Size is what a reader knows of a layer before it makes room for it.
type Size struct {
	In, Out, Edges int
	// Scratch is the bytes that the reader needs besides the layer's own.
	Scratch int
}

type admissionKey struct{}

// WithAdmission has admit judge each layer that is read under the context. It may lower
// the context's limit on the layers that are read at once.
func WithAdmission(ctx context.Context, admit func(Size) error) context.Context {
	return context.WithValue(ctx, admissionKey{}, admit)
}

// Admit waits until there is room to read a layer, or says why there never will be.
// Go can't recover from a failed allocation, so a reader must call it first.
func Admit(ctx context.Context, s Size) error {
	admit, judged := ctx.Value(admissionKey{}).(func(Size) error)
	if !judged {
		const edgeBytes, neuronBytes = 12, 16 // in a sparse.Layer
		return topology.Afford(int64(edgeBytes*s.Edges + neuronBytes*s.Out + s.Scratch))
	}
	if err := admit(s); err != nil {
		return err
	}
	return ordered.AwaitRoom(ctx)
}
