package vars

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/vec"
)

// An inbox holds the pushes to one name. A round is the pushes that one Collect
// adds up, and has at most one from each rank.
type inbox struct {
	round      []request     // the next round so far, in order of arrival
	later      []request     // from ranks that are in round already, which get no reply until they join one
	collectors int           // calls of Collect that are waiting
	changed    chan struct{} // closed and replaced when round grows
}

// Collect waits until fanIn distinct ranks have pushed to a name, and returns
// the [collectives.Sum] or [collectives.Mean] of their values. It adds them in
// rank order, so the bits don't depend on who pushed first.
//
// Pushes that differ in type or length are an error, and are discarded. If ctx
// ends first, the pushes stay for the next Collect.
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

// takeRound waits for fanIn pushes and removes them. Pushes that were waiting for
// the next round then join it.
func (s *Server) takeRound(ctx context.Context, name string, fanIn int) ([]request, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return nil, s.err
	}
	in := s.inboxLocked(name)
	in.collectors++
	defer func() {
		if in.collectors--; in.collectors == 0 && len(in.round) == 0 {
			delete(s.inboxes, name)
		}
	}()
	for len(in.round) < fanIn {
		changed := in.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-s.stopped:
		case <-ctx.Done():
		}
		s.mu.Lock()
		if err := cmp.Or(s.err, ctx.Err()); err != nil {
			return nil, fmt.Errorf("%d of %d ranks have pushed %v: %w", len(in.round), fanIn, in.peers(), err)
		}
	}
	taken := slices.Clone(in.round[:fanIn])
	in.round = slices.Delete(in.round, 0, fanIn)
	later := in.later
	in.later = nil
	for _, r := range later {
		s.pushLocked(r)
	}
	return taken, nil
}

func (in *inbox) peers() []int {
	peers := make([]int, len(in.round))
	for i, r := range in.round {
		peers[i] = r.peer
	}
	slices.Sort(peers)
	return peers
}

func (s *Server) inboxLocked(name string) *inbox {
	if s.inboxes[name] == nil {
		s.inboxes[name] = &inbox{changed: make(chan struct{})}
	}
	return s.inboxes[name]
}

func (s *Server) pushLocked(r request) {
	in := s.inboxLocked(r.name)
	if slices.ContainsFunc(in.round, func(earlier request) bool { return earlier.peer == r.peer }) {
		in.later = append(in.later, r)
		return
	}
	in.round = append(in.round, r)
	close(in.changed)
	in.changed = make(chan struct{})
	s.replyLocked(r, doneReply)
}

func (s *Server) cancelPushLocked(r request) {
	in := s.inboxes[r.name]
	if in == nil {
		return
	}
	if i := slices.IndexFunc(in.later, func(push request) bool { return push.requestID() == r.requestID() }); i >= 0 {
		in.later = slices.Delete(in.later, i, i+1)
		s.replyLocked(r, doneReply)
	}
}
