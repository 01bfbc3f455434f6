package job

import (
	"context"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/panics"
)

// failable returns a context that ends when fail is called. An error also aborts the group, which may be nil.
func failable(ctx context.Context, group *collectives.Group) (_ context.Context, fail func(error)) {
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, func(err error) {
		if err != nil && group != nil {
			group.Abort(err)
		}
		cancel(err)
	}
}

// A task is work that goes on while the pipeline opens.
type task struct {
	ctx  context.Context
	done chan struct{} // closed once err is set
	err  error
}

// background starts a task, and passes its error or its panic to fail.
func background(ctx context.Context, fail func(error), work func() error) *task {
	t := &task{ctx: ctx, done: make(chan struct{})}
	go func() {
		defer close(t.done)
		if t.err = panics.Catch(work); t.err != nil {
			fail(t.err)
		}
	}()
	return t
}

// wait gives up if the context ends, since the work may be stuck in a read.
func (t *task) wait() error {
	select {
	case <-t.done:
		return t.err
	case <-t.ctx.Done():
		return context.Cause(t.ctx)
	}
}
