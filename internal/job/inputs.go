package job

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/fileio/dataset"
	"github.com/millrace-hpc/millrace/internal/job/checkpoint"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/source"
	"github.com/millrace-hpc/millrace/sparse"
)

// pendingInputs are one rank's inputs, which are opened while the network loads. Planning
// needs them only afterwards, and its first look at them waits for them.
type pendingInputs[T sparse.Float] struct {
	*task // which sets the fields below

	// Inputs is nil but on rank 0, unless they are shared, so that each copy of the pipeline reads its own rows.
	sparse.Inputs[T]
	shared bool
	// whyNotShared is empty unless sharing them was tried.
	whyNotShared string
	readAt       time.Time
}

func openInputs[T sparse.Float](ctx context.Context, spec Spec[T], fail func(error)) *pendingInputs[T] {
	in := new(pendingInputs[T])
	in.task = background(ctx, fail, func() (err error) {
		in.Inputs, err = in.open(ctx, spec)
		in.readAt = time.Now()
		return err
	})
	return in
}

// mayShareInputs is false where there can be only one copy, whose first stage is rank 0.
func (s Spec[T]) mayShareInputs() bool {
	group := s.Options.Group
	if group == nil || s.SharedInputs == nil {
		return false
	}
	stages := min(cmp.Or(s.Options.Stages, group.Size()), s.Network.Len())
	if s.Options.AutoStages {
		stages = 1
	}
	return group.Size() >= 2*max(stages, 1)
}

// open opens the inputs on every rank if it can. Otherwise only rank 0 gets any.
func (in *pendingInputs[T]) open(ctx context.Context, spec Spec[T]) (sparse.Inputs[T], error) {
	group := spec.Options.Group
	if spec.mayShareInputs() {
		inputs, err := spec.SharedInputs(ctx, dataset.Peers{
			Rank: group.Rank(), Size: group.Size(),
			AllGather: func(ctx context.Context, mine []byte) ([][]byte, error) {
				return collectives.AllGatherV(ctx, group.Key("inputs"), mine)
			},
		})
		refusal, refused := errors.AsType[*dataset.NotSharedError](err)
		if !refused {
			in.shared = true
			return inputs, err
		}
		in.whyNotShared = refusal.Reason
	}
	if group != nil && group.Rank() != 0 {
		return nil, nil
	}
	return spec.Inputs()
}

// Dims gives no rows and no width if this rank has no inputs.
func (in *pendingInputs[T]) Dims() (rows, width int) {
	if in.wait() != nil || in.Inputs == nil {
		return 0, 0
	}
	return in.Inputs.Dims()
}

func (in *pendingInputs[T]) Source() source.Inputs[T] {
	if in.wait() != nil {
		return source.Inputs[T]{}
	}
	return source.View(in, func() sparse.Inputs[T] { return in.Inputs })
}

// digest returns the inputs' digest on rank 0. If they are shared, every rank calls it and reads a part.
func (in *pendingInputs[T]) digest(ctx context.Context, group *collectives.Group) (string, error) {
	if !in.shared {
		return checkpoint.Digest(ctx, in.Inputs)
	}
	mine, err := checkpoint.SumShare(ctx, in.Inputs, group.Rank(), group.Size())
	if err != nil {
		return "", err
	}
	all, err := collectives.GatherV(ctx, group.Key("digest"), 0, mine)
	return checkpoint.DigestOf(slices.Concat(all...)), err
}

// release closes the inputs once they are open, without waiting for that.
func (in *pendingInputs[T]) release() {
	go func() {
		if <-in.done; in.err == nil {
			// It drops the error: a job that succeeds has already closed them, in confirmFiles.
			_ = panics.Catch(func() error { return closeFiles(in.Inputs) })
		}
	}()
}
