package pipeline

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/pipeline/internal/fold"
)

// Folding is a rewrite of each layer as it is loaded, and one step on the rows of each job. Package
// fold does both. How a layer folds depends on how the one before it did, and that may be on another rank.

// A foldState is all that folding a layer needs to know of the layers before it.
type foldState struct {
	classes   fold.Classes // of the neurons that enter it
	blockLeft int          // how many layers, from this one on, belong to a residual block that has begun
}

// foldLayer folds the layer with an index, and notes the state for the next, which may be nil.
func (ld *loader[T]) foldLayer(index int, l, next *program.Layer[*program.Matrix]) (*program.Layer[*program.Matrix], error) {
	state := ld.folded[index]
	if len(state.classes) > 0 && len(state.classes) != l.In {
		return nil, program.WidthError(l.In, len(state.classes))
	}
	blockLeft := max(state.blockLeft, l.Residual)
	// The sum at the end of a residual block needs every neuron.
	whole := blockLeft == 1 || next != nil && fold.NeedsWhole(next)
	folded, classes := fold.Layer(l, state.classes, whole)
	ld.folded[index+1] = foldState{classes, max(blockLeft-1, 0)}
	return folded, nil
}

// runFolded runs a job on folded layers, and computes its identical rows once.
func (w *worker[T]) runFolded(ctx context.Context, job stage.Job[T]) (time.Duration, error) {
	merges := slices.DeleteFunc(slices.Clone(w.plan.MergeBefore), func(layer int) bool { return layer <= job.First || layer >= job.End })
	return fold.Run(ctx, w.device, job, merges, w.folded[job.End].classes, w.spare)
}

// passFoldStates gives each stage the state for its first layer. The rank that ran the sample through
// the layer before sends it. All ranks go through the stages in the same order, so they can't deadlock.
func (w *worker[T]) passFoldStates(ctx context.Context) error {
	me := w.group.Rank()
	sampled := w.sampled(me)
	for rank, s := range w.plan.Spans {
		var err error
		switch mine := sampled.Contains(s.First - 1); {
		case mine && rank != me:
			err = w.sendFoldState(ctx, s.First, rank)
		case !mine && rank == me && s.First > 0:
			err = w.receiveFoldState(ctx, s.First, collectives.AnyRank)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *worker[T]) sendFoldState(ctx context.Context, layer, to int) error {
	if !w.fold {
		return nil
	}
	state := w.folded[layer]
	return collectives.Send(ctx, w.key("classes"), to, append([]int32{int32(min(state.blockLeft, math.MaxInt32))}, state.classes...))
}

func (w *worker[T]) receiveFoldState(ctx context.Context, layer, from int) error {
	if !w.fold {
		return nil
	}
	message, _, err := collectives.Recv[int32](ctx, w.key("classes"), from)
	if err == nil {
		w.folded[layer] = foldState{blockLeft: int(message[0]), classes: message[1:]}
	}
	return err
}
