package job

import (
	"context"
	"time"

	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/source"
	"github.com/millrace-hpc/millrace/sparse"
)

// pendingInputs are inputs that are read while the network loads. Planning needs
// them only afterwards, and its first look at them waits for them.
type pendingInputs[T sparse.Float] struct {
	ctx  context.Context
	read chan struct{} // closed once the fields below are set

	sparse.Inputs[T]
	err    error
	readAt time.Time
}

func readInputs[T sparse.Float](ctx context.Context, open func() (sparse.Inputs[T], error), fail func(error)) *pendingInputs[T] {
	p := &pendingInputs[T]{ctx: ctx, read: make(chan struct{})}
	go func() {
		defer close(p.read)
		p.err = panics.Catch(func() (err error) { p.Inputs, err = open(); return err })
		if p.err != nil {
			fail(p.err)
		}
		p.readAt = time.Now()
	}()
	return p
}

func (p *pendingInputs[T]) wait() error {
	select {
	case <-p.read:
		return p.err
	case <-p.ctx.Done():
		return context.Cause(p.ctx)
	}
}

// Dims gives no rows and no width if the inputs cannot be had.
func (p *pendingInputs[T]) Dims() (rows, width int) {
	if p.wait() != nil {
		return 0, 0
	}
	return p.Inputs.Dims()
}

func (p *pendingInputs[T]) Source() source.Inputs[T] {
	if p.wait() != nil {
		return source.Inputs[T]{}
	}
	return source.View[T](p, p.Inputs)
}

// close releases the inputs once they are read, without waiting for that.
func (p *pendingInputs[T]) close() {
	go func() {
		if <-p.read; p.err == nil {
			// It drops the error: a job that succeeds has already closed them, in confirmFiles.
			_ = panics.Catch(func() error { return closeFiles(p.Inputs) })
		}
	}()
}
