package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/fileio/dataset"
	"github.com/millrace-hpc/millrace/internal/job/checkpoint"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/source"
	"github.com/millrace-hpc/millrace/pipeline"
	"github.com/millrace-hpc/millrace/sparse"
)

// copyFiles is one rank's own access to a job's files, by which the copies of the
// pipeline read their own rows and write their own results. Every rank calls
// openInputs and routeResults, then digest if there is a checkpoint, and then begin.
type copyFiles[T sparse.Float] struct {
	ctx   context.Context
	spec  Spec[T]
	route Route
	// store is nil if activations go to rank 0.
	store *localStore[T]

	opened chan struct{} // closed once the next two are set
	// inputs is nil but on rank 0, unless they are shared.
	inputs sparse.Inputs[T]
	shared bool

	begun chan struct{} // closed once first is set, and the store has begun
	first int           // the first row that is not in the checkpoint
}

// A start is what the other ranks learn from rank 0 before the first batch.
type start struct {
	// The output is Rows × Width, and the rows before First came from the checkpoint.
	Rows, Width, First int
	Identity           checkpoint.Identity
}

func newCopyFiles[T sparse.Float](ctx context.Context, spec Spec[T]) *copyFiles[T] {
	return &copyFiles[T]{ctx: ctx, spec: spec, route: Route{ReadBy: byRankZero}, opened: make(chan struct{}), begun: make(chan struct{})}
}

// mayShareInputs is false where there can be only one copy, whose first stage is rank 0.
func (c *copyFiles[T]) mayShareInputs() bool {
	group := c.spec.Options.Group
	if group == nil || c.spec.SharedInputs == nil {
		return false
	}
	stages := min(cmp.Or(c.spec.Options.Stages, group.Size()), c.spec.Network.Len())
	if c.spec.Options.AutoStages {
		stages = 1
	}
	return group.Size() >= 2*max(stages, 1)
}

// openInputs opens the inputs on every rank if it can. Otherwise only rank 0 gets any.
func (c *copyFiles[T]) openInputs() (sparse.Inputs[T], error) {
	inputs, err := c.tryInputs()
	if err != nil {
		return nil, err
	}
	c.inputs = inputs
	close(c.opened)
	return inputs, nil
}

func (c *copyFiles[T]) tryInputs() (sparse.Inputs[T], error) {
	group := c.spec.Options.Group
	if c.mayShareInputs() {
		inputs, err := c.spec.SharedInputs(c.ctx, dataset.Peers{
			Rank: group.Rank(), Size: group.Size(),
			AllGather: func(ctx context.Context, mine []byte) ([][]byte, error) {
				return collectives.AllGatherV(ctx, group.Key("inputs"), mine)
			},
		})
		if err == nil {
			c.shared, c.route.ReadBy = true, byEachCopy
			return inputs, nil
		}
		refusal, refused := errors.AsType[*dataset.NotSharedError](err)
		if !refused {
			return nil, err
		}
		c.route.whyRead = refusal.Reason
	}
	if group != nil && group.Rank() != 0 {
		return nil, nil
	}
	return c.spec.Inputs()
}

// digest returns the inputs' digest on rank 0. Ranks that have the inputs each read a share.
func (c *copyFiles[T]) digest() (string, error) {
	if !c.shared {
		if c.inputs == nil {
			return "", nil
		}
		return checkpoint.Digest(c.ctx, c.inputs)
	}
	group := c.spec.Options.Group
	mine, err := checkpoint.SumShare(c.ctx, c.inputs, group.Rank(), group.Size())
	if err != nil {
		return "", err
	}
	all, err := collectives.GatherV(c.ctx, group.Key("digest"), 0, mine)
	return checkpoint.DigestOf(slices.Concat(all...)), err
}

// begin takes rank 0's start to every rank.
func (c *copyFiles[T]) begin(s start) (err error) {
	if group := c.spec.Options.Group; c.shared || c.store != nil {
		if s, err = collectives.BroadcastValue(c.ctx, group.Key("start"), 0, s); err != nil {
			return err
		}
		if c.store != nil && group.Rank() != 0 { // rank 0 began earlier, to replay the checkpoint
			c.store.begin(s)
		}
	}
	c.first = s.First
	close(c.begun)
	return nil
}

// local is given to the pipeline as it opens. Its fields wait until they can be used.
func (c *copyFiles[T]) local() (local pipeline.Local[T]) {
	if c.mayShareInputs() {
		local.Inputs = c
	}
	if c.store != nil {
		local.Finish = c.finish
	}
	return local
}

func (c *copyFiles[T]) await(event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
}

// Dims gives no rows and no width if this rank has no inputs.
func (c *copyFiles[T]) Dims() (rows, width int) {
	if c.await(c.opened) != nil || c.inputs == nil {
		return 0, 0
	}
	return c.inputs.Dims()
}

// Slice is called only within the rows that Dims has given.
func (c *copyFiles[T]) Slice(first, end int) (*sparse.Batch[T], error) {
	return c.inputs.Slice(first, end)
}

func (c *copyFiles[T]) Source() source.Inputs[T] {
	if c.await(c.opened) != nil {
		return source.Inputs[T]{}
	}
	return source.View[T](c, c.inputs)
}

// run runs the rows that are not in the checkpoint, from rank 0.
func (c *copyFiles[T]) run(ctx context.Context, p *pipeline.Pipeline[T]) iter.Seq2[*sparse.Output[T], error] {
	if c.shared {
		return p.Deal(ctx, c.first)
	}
	return p.Run(ctx, remaining[T]{c.inputs, c.first})
}

// renumber makes an output of run count its rows from the start of all, as those of Deal do.
func (c *copyFiles[T]) renumber(out *sparse.Output[T]) {
	if c.shared {
		return
	}
	out.First += c.first
	for i := range out.Live {
		out.Live[i] += c.first
	}
}

// explainOverflow gives an overflow's row as the results number it, and the command's remedy.
func (c *copyFiles[T]) explainOverflow(err error) error {
	overflow, ok := errors.AsType[pipeline.OverflowError](err)
	if !ok {
		return err
	}
	if !c.shared {
		overflow.Row += c.first
	}
	precision, remedy := "float32", "give --precision 64"
	if raw.Size[T]() == 8 {
		precision, remedy = "float64", "scale the inputs down, or limit the activations with --cap"
	}
	return fmt.Errorf("row %d overflows %s, so its results hold an infinity or a NaN; %s", overflow.Row+1, precision, remedy)
}

func (c *copyFiles[T]) finish(out *sparse.Output[T]) error {
	if err := c.await(c.begun); err != nil {
		return err
	}
	c.renumber(out)
	err := c.store.computed(out)
	out.Values = nil
	return err
}

// Close finishes what this rank has written.
func (c *copyFiles[T]) Close() error {
	if c.store == nil {
		return nil
	}
	return c.store.Close()
}

func (c *copyFiles[T]) discard() {
	if c.store != nil {
		c.store.discard()
	}
}

// report returns the ways that were taken.
func (c *copyFiles[T]) report() Route {
	route := c.route
	if c.spec.Results.Output != "" {
		if route.WrittenBy = new(byRankZero); c.store != nil {
			route.WrittenBy = new(byEachCopy)
		}
	}
	return route
}
