package vars

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/kernel/vec"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// Collect waits until fanIn distinct ranks have pushed to a name, and returns
// the [collectives.Sum] or [collectives.Mean] of their values. It adds them in
// rank order, so the bits don't depend on who pushed first.
//
// Pushes that differ in type or length are an error, and are discarded. If ctx
// ends first, the pushes stay for the next Collect. With no deadline, it fails
// with [collectives.ErrClosed] once too many of the ranks that it needs have closed.
func Collect[T collectives.Number](ctx context.Context, s *Server, name string, fanIn int, op collectives.Op) ([]T, error) {
	rows, err := collect(ctx, s, name, fanIn, op, formOf[T](false), sumDense[T])
	return rows.Values, err
}

// CollectRows is [Collect] for sparse rows, which must agree in height and
// width. The result has each row that any rank pushed, once and in ascending
// order. A mean divides by fanIn, since a missing row stands for zeros.
func CollectRows[T collectives.Number](ctx context.Context, s *Server, name string, fanIn int, op collectives.Op) (Rows[T], error) {
	return collect(ctx, s, name, fanIn, op, formOf[T](true), sumSparse[T])
}

func collect[T collectives.Number](
	ctx context.Context, s *Server, name string, fanIn int, op collectives.Op,
	want form, sum func([]request) (Rows[T], error),
) (rows Rows[T], err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("collecting %q: %w", name, err)
		}
	}()
	if ctx == nil {
		return rows, errNilContext
	}
	if op != collectives.Sum && op != collectives.Mean {
		return rows, fmt.Errorf("the op is %v, and must be sum or mean", op)
	}
	if err := s.checkFanIn(fanIn, 1); err != nil {
		return rows, err
	}
	pushes, err := s.takeRound(ctx, name, fanIn)
	if err != nil {
		return rows, err
	}
	if err := s.spill.restore(pushes); err != nil {
		return rows, err
	}
	slices.SortFunc(pushes, func(a, b request) int { return cmp.Compare(a.peer, b.peer) })
	for _, p := range pushes {
		if p.form != want {
			return rows, fmt.Errorf("rank %d pushed %v, and not %v", p.peer, p.form, want)
		}
	}
	if rows, err = sum(pushes); err == nil && op == collectives.Mean {
		vec.For(want.element).Divide(raw.Bytes(rows.Values), fanIn)
	}
	return rows, err
}

func sumDense[T collectives.Number](pushes []request) (Rows[T], error) {
	first := pushes[0]
	for _, p := range pushes[1:] {
		if len(p.bytes) != len(first.bytes) {
			return Rows[T]{}, fmt.Errorf("rank %d pushed %d values, but rank %d pushed %d",
				first.peer, len(first.bytes)/raw.Size[T](), p.peer, len(p.bytes)/raw.Size[T]())
		}
		vec.For(first.element).Sum(first.bytes, p.bytes)
	}
	return rowsOf[T](first.value), nil
}

func sumSparse[T collectives.Number](pushes []request) (Rows[T], error) {
	// A push of no rows has no width, so the others are compared with the longest.
	model := slices.MaxFunc(pushes, func(a, b request) int { return cmp.Compare(len(a.ids), len(b.ids)) })
	width := rowsOf[T](model.value).Width()
	places := map[int]int{} // of each row id, within the result
	for _, p := range pushes {
		rows := rowsOf[T](p.value)
		if rows.Height != model.height || len(rows.IDs) > 0 && rows.Width() != width {
			return Rows[T]{}, fmt.Errorf("rank %d pushed rows of a %d × %d matrix, but rank %d of a %d × %d one",
				model.peer, model.height, width, p.peer, rows.Height, rows.Width())
		}
		for _, id := range rows.IDs {
			places[id] = 0
		}
	}
	total := Rows[T]{model.height, slices.Sorted(maps.Keys(places)), make([]T, len(places)*width)}
	for i, id := range total.IDs {
		places[id] = i
	}
	add := vec.For(model.element).Sum
	for _, p := range pushes {
		rows := rowsOf[T](p.value)
		for i, id := range rows.IDs {
			add(raw.Bytes(total.Row(places[id])), raw.Bytes(rows.Row(i)))
		}
	}
	return total, nil
}
