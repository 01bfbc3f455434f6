package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/sparse"
)

// Local is a rank's own way to the inputs and the results, which then need not
// pass through rank 0. Either field may be nil, on all ranks alike. An error
// from either fails the pipeline.
type Local[T sparse.Float] struct {
	// Inputs are the rows that [Pipeline.Deal] deals out. They must be the same on
	// every rank. The first stage of each copy reads those that it is dealt.
	Inputs sparse.Inputs[T]
	// Finish is called with each output, of any call, on the rank that has computed
	// its last layer, and never twice at once there. It may store the Values, and
	// replace them and the Width with what rank 0 needs: nothing, or the same
	// number of values for each live row. It must not keep the output's arrays.
	Finish func(*sparse.Output[T]) error
}

var errNoLocalInputs = errors.New("a pipeline deals out the rows of Options.Local.Inputs, which every rank must give")

// startLocalStage is startStage with the steps of [Local] around it. A first stage reads its
// own rows while it computes earlier ones. A last stage passes its results through Finish.
func (w *worker[T]) startLocalStage(ctx context.Context, tasks *errgroup.Group, in <-chan *packet[T], deliver func(*packet[T]) error) {
	layers, local := w.plan.SpanOf(w.group.Rank()), w.options.Local
	if layers.First == 0 && !argument.IsNil(local.Inputs) {
		dealt, read := in, make(chan *packet[T], w.plan.QueuedBatches)
		in = read
		tasks.Go(panics.Guard(func() error {
			return each(ctx, dealt, func(p *packet[T]) error {
				if err := w.readDealt(p); err != nil {
					return err
				}
				return put(ctx, read, p)
			})
		}))
	}
	if send := deliver; layers.End == len(w.layers) && local.Finish != nil {
		deliver = func(p *packet[T]) error {
			if err := w.finishLocally(p); err != nil {
				return err
			}
			return send(p)
		}
	}
	w.startStage(ctx, tasks, in, deliver)
}

// unread reports whether a packet on its way to a first stage has only a range, and no rows.
func (p *packet[T]) unread() bool { return len(p.rows.IDs) == 0 }

// checkDealt refuses a range of rows that this rank has no inputs for.
func (w *worker[T]) checkDealt(p *packet[T]) error {
	if w.plan.SpanOf(w.group.Rank()).First == 0 && p.unread() && argument.IsNil(w.options.Local.Inputs) {
		return errNoLocalInputs
	}
	return nil
}

func (w *worker[T]) readDealt(p *packet[T]) error {
	if !p.unread() {
		return nil
	}
	in, err := checkInputs(w.options.Local.Inputs, w.layers[0].In)
	if err != nil {
		return err
	}
	first, end := int(p.ranges[0].First), int(p.ranges[0].First+p.ranges[0].Rows)
	if end > in.rows {
		return fmt.Errorf("rank 0 has dealt out rows %d up to %d, but the inputs here have %d", first, end, in.rows)
	}
	rows, err := in.slice(first, end)
	if err == nil {
		p.rows, p.borrowed = numbered(rows, int(p.ranges[0].ID), end-first), true
	}
	return err
}

// finishLocally hands each range in a packet to Finish, and keeps the values that are left.
func (w *worker[T]) finishLocally(p *packet[T]) error {
	rest := *p
	rest.rows.IDs = slices.Clone(rest.rows.IDs)
	kept, width := w.spare.Get(), 0
	for i, r := range p.ranges {
		out := &sparse.Output[T]{First: int(r.First), Rows: int(r.Rows)}
		rest.takeOutput(int(r.ID), out)
		live := len(out.Live)
		if err := w.options.Local.Finish(out); err != nil {
			return err
		}
		if i == 0 {
			width = out.Width
		}
		if kept = append(kept, out.Values...); out.Width != width || len(out.Values) > 0 && len(out.Values) != live*width {
			return fmt.Errorf("Local.Finish left %d values for %d live rows with a width of %d", len(out.Values), live, width)
		}
	}
	if len(kept) > 0 && len(kept) != len(p.rows.IDs)*width {
		return errors.New("Local.Finish left values for some outputs, and none for others")
	}
	w.spare.Put(p.rows.Values)
	if len(kept) == 0 {
		w.spare.Put(kept)
		kept = nil
	}
	p.rows.Width, p.rows.Values = width, kept
	return nil
}

// takeOutput moves the first of a packet's finished rows to out, whose First and Rows are set and
// whose first row has the ID firstID. Their IDs become the caller's row numbers, in place.
func (p *packet[T]) takeOutput(firstID int, out *sparse.Output[T]) {
	rows, best := &p.rows, &p.rows.Best
	live, _ := slices.BinarySearch(rows.IDs, firstID+out.Rows)
	out.Width, out.Live, rows.IDs = rows.Width, rows.IDs[:live:live], rows.IDs[live:]
	for i := range out.Live {
		out.Live[i] += out.First - firstID
	}
	if n := live * rows.Width; len(rows.Values) > 0 {
		out.Values, rows.Values = rows.Values[:n:n], rows.Values[n:]
	}
	n := live * best.Top
	out.Best = sparse.Best[T]{Top: best.Top, Classes: best.Classes[:n:n], Scores: best.Scores[:n:n]}
	best.Classes, best.Scores = best.Classes[n:], best.Scores[n:]
}
