package job

import (
	"cmp"
	"context"

	"github.com/millrace-hpc/millrace"
	"github.com/millrace-hpc/millrace/sparse"
)

// serve is the part in a job of a rank other than 0.
func serve[T sparse.Float](ctx context.Context, spec Spec[T]) error {
	group := spec.Options.Group
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	own := newCopyFiles(ctx, spec)
	if err := own.routeResults(ctx, nil); err != nil {
		return err
	}
	defer own.discard()
	inputs := readInputs(ctx, func() (sparse.Inputs[T], error) {
		inputs, err := own.openInputs()
		if err != nil {
			return nil, err
		}
		if spec.Results.Checkpoint != "" {
			_, err = own.digest()
		}
		if err == nil {
			err = own.begin(start{})
		}
		if err != nil {
			_ = closeFiles(inputs) // it could only repeat that a file changed
		}
		return inputs, err
	}, func(err error) {
		group.Abort(err)
		fail(err)
	})
	defer inputs.close()

	spec.Options.Local = own.local()
	if err := millrace.Serve(ctx, spec.Network, spec.Options); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if err := inputs.wait(); err != nil {
		return err
	}
	return confirmFiles(ctx, group, spec.Network, inputs.Inputs, own)
}
