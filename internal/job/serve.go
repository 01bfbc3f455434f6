package job

import (
	"cmp"
	"context"
	"io"

	"github.com/millrace-hpc/millrace"
	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/sparse"
)

// serve is the part in a job of a rank other than 0.
func serve[T sparse.Float](ctx context.Context, spec Spec[T]) error {
	group := spec.Options.Group
	ctx, fail := failable(ctx, group)
	defer fail(nil)
	store, err := openStore(ctx, spec, nil)
	if err != nil {
		return err
	}
	defer store.discard()
	inputs := openInputs(ctx, spec, fail)
	defer inputs.release()

	// This is the other side of rank 0's resume.
	resumed := background(ctx, fail, func() (err error) {
		if err = inputs.wait(); err == nil && inputs.shared && spec.Results.Checkpoint != "" {
			_, err = inputs.digest(ctx, group)
		}
		if err != nil || !store.used {
			return err
		}
		store.start, err = collectives.BroadcastValue(ctx, group.Key("start"), 0, start{})
		store.begin()
		return err
	})
	if spec.mayShareInputs() {
		spec.Options.Local.Inputs = inputs
	}
	if store.used {
		spec.Options.Local.Finish = func(out *sparse.Output[T]) error {
			if err := resumed.wait(); err != nil {
				return err
			}
			return store.finish(out)
		}
	}
	if err := millrace.Serve(ctx, spec.Network, spec.Options); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if err := resumed.wait(); err != nil {
		return err
	}
	return confirmFiles(ctx, group, spec.Network, inputs.Inputs, store)
}

// confirmFiles closes what this rank has read and written, which fails if a mapped file
// has changed, and waits for all ranks to have done so. No result may appear before.
func confirmFiles(ctx context.Context, group *collectives.Group, used ...any) error {
	err := closeFiles(used...)
	switch {
	case group == nil:
		return err
	case err != nil:
		group.Abort(err)
		return err
	}
	return collectives.Barrier(ctx, group.Key("files unchanged"))
}

// closeFiles closes those of some networks and inputs that come from files.
func closeFiles(used ...any) error {
	for _, r := range used {
		if closer, ok := r.(io.Closer); ok {
			if err := closer.Close(); err != nil {
				return err
			}
		}
	}
	return nil
}
