package millrace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/pipeline"
	"github.com/millrace-hpc/millrace/sparse"
)

// maxRanks is the most ranks in one process.
const maxRanks = 1024

// A Pipeline is an open pipeline and the devices that it runs on. It has the methods of
// [pipeline.Pipeline]: Infer, Run, Stream, Deal and Report.
type Pipeline[T sparse.Float] struct {
	*pipeline.Pipeline[T]
	close func() error
}

// Close lets the batches in flight finish, ends the other ranks' work, and frees
// the devices. It returns the pipeline's failure, if it had one.
func (p *Pipeline[T]) Close() error {
	if p == nil || p.close == nil {
		return nil
	}
	return p.close()
}

// Open loads a network into a pipeline. With Options.Group, it is for rank 0
// alone. The pipeline fails if ctx ends before it is closed.
func Open[T sparse.Float](ctx context.Context, network sparse.Network, options Options[T]) (*Pipeline[T], error) {
	switch {
	case options.Group != nil && options.Ranks != 0:
		return nil, errors.New("a pipeline takes a Group or a number of Ranks, not both")
	case options.Ranks < 0 || options.Ranks > maxRanks:
		return nil, fmt.Errorf("%d ranks is outside 1..%d", options.Ranks, maxRanks)
	case options.Group != nil:
		return open(ctx, options.Group, network, options)
	}
	if err := checkArguments(ctx, network, options); err != nil {
		return nil, err
	}

	opened, closing, ended := make(chan *Pipeline[T]), make(chan struct{}), make(chan error, 1)
	rank := func(ctx context.Context, group *collectives.Group) error {
		if group.Rank() != 0 {
			return serve(ctx, group, network, options)
		}
		p, err := open(ctx, group, network, options)
		if err != nil {
			return err
		}
		opened <- p
		<-closing
		return p.Close()
	}
	go func() {
		ended <- panics.Catch(func() error {
			return collectives.Run(ctx, max(options.Ranks, 1), rank, collectives.WithStallWarning(0))
		})
	}()
	select {
	case p := <-opened:
		return &Pipeline[T]{p.Pipeline, sync.OnceValue(func() error {
			close(closing)
			return <-ended
		})}, nil
	case err := <-ended:
		return nil, err
	}
}

// Serve runs this rank's stage of the pipeline that rank 0 of Options.Group
// opens, and returns when that is closed.
func Serve[T sparse.Float](ctx context.Context, network sparse.Network, options Options[T]) error {
	if options.Group == nil {
		return errors.New("only a rank of a Group can serve a pipeline")
	}
	return serve(ctx, options.Group, network, options)
}

func open[T sparse.Float](ctx context.Context, group *collectives.Group, network sparse.Network, options Options[T]) (*Pipeline[T], error) {
	device, leave, err := join(ctx, group, network, options)
	if err != nil {
		return nil, err
	}
	p, err := pipeline.Open(ctx, group, device, network, options.forPipeline())
	if err != nil {
		return nil, leave(err)
	}
	if r := p.Report(); len(r.Stages) < r.Ranks && !options.AutoStages {
		stages := len(r.Stages) / (r.Stages[len(r.Stages)-1].Copy + 1)
		warning := fmt.Sprintf("only %d of %d ranks have work: a copy of the pipeline takes %d, and the network has %d layers",
			len(r.Stages), r.Ranks, stages, r.Layers)
		if stages < min(cmp.Or(options.Stages, r.Ranks), r.Layers) {
			warning += ", some of them in residual blocks, which are never cut"
		}
		options.warn(warning)
	}
	for _, warning := range p.Report().Warnings {
		options.warn(warning)
	}
	return &Pipeline[T]{p, sync.OnceValue(func() error { return leave(p.Close()) })}, nil
}

func serve[T sparse.Float](ctx context.Context, group *collectives.Group, network sparse.Network, options Options[T]) error {
	device, leave, err := join(ctx, group, network, options)
	if err != nil {
		return err
	}
	return leave(pipeline.Serve(ctx, group, device, network, options.forPipeline()))
}

func checkArguments[T sparse.Float](ctx context.Context, network sparse.Network, options Options[T]) error {
	if options.RankTimeout < 0 {
		return fmt.Errorf("a RankTimeout of %v is negative: use zero for no limit", options.RankTimeout)
	}
	return cmp.Or(argument.Require("context", ctx), argument.Require("network", network))
}
