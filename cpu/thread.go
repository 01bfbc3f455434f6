package cpu

import (
	"context"

	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/sparse"
)

// A thread is one goroutine's part in a job: it takes tiles through the job's layers.
type thread[T sparse.Float] struct {
	kernels *kernelSet[T]
	pool    *pool[T]
	member  *member[T]
	stops   []stop[T]

	waiting  []*tile[T] // by stop: a tile that has free lanes, or nil
	live     laneSet    // where the last product was not all zero
	finished *threadOutput[T]

	steps stepper[T]
}

// runAll takes tiles through the layers until the job has none left.
func (th *thread[T]) runAll(ctx context.Context, in *jobInput[T]) {
	th.member.team.working.Add(1)
	defer th.member.team.working.Add(-1)
	for ctx.Err() == nil {
		t := in.next(th.pool, th.kernels.transpose)
		if t == nil {
			break
		}
		th.run(ctx, t, 0)
	}
	th.flush(ctx)
}

// run takes a tile through the layers, starting at stop from. It returns early if all
// of the rows die, or if the tile is left at a stop to wait for more rows.
func (th *thread[T]) run(ctx context.Context, t *tile[T], from int) {
	for i := from; i < len(th.stops) && ctx.Err() == nil; i++ {
		s := &th.stops[i]
		th.compute(s, t)
		if !s.drop {
			continue
		}

		for lane := range t.used.all() {
			if !th.lives(s, t, lane) {
				t.used &^= 1 << lane
			}
		}
		if t.used == 0 {
			break
		}
		if s.mergeAt > 0 && lanes[T]()-t.used.count() >= s.mergeAt {
			if t = th.merge(t, i); t == nil {
				return
			}
		}
	}
	th.finished.add(t, th.stops[len(th.stops)-1].Last().Out, th.kernels.transpose)
	th.pool.put(t)
}

// compute takes a tile through one block. The tile's data is buffer 0, and the other buffers are spare tiles.
func (th *thread[T]) compute(s *stop[T], t *tile[T]) {
	buffers := [program.MostBuffers]*tile[T]{t}
	span := t.span()
	th.steps.span = span
	for i := range s.Ops {
		op := &s.Ops[i]
		if buffers[op.Dst] == nil {
			buffers[op.Dst] = th.pool.get()
		}
		dst, src := buffers[op.Dst].data, buffers[op.Src].data
		switch op.Kind {
		case program.Product:
			th.live = th.member.multiply(op.Weights.parts, operands[T]{th.kernels.forSpan(span), dst, src, T(op.Lo), T(op.Hi), span})
		case program.Map:
			th.steps.mapWith(op.Formula, dst, src, op.Out, T(op.P), T(op.Q))
		case program.Normalize:
			th.steps.normalize(dst, src, op.Out, T(op.P))
		case program.Softmax:
			th.steps.softmax(op.Formula, dst, op.Out)
		default:
			th.steps.byGroups(op, dst, src, buffers[op.Index].data, t.used)
		}
	}
	result := buffers[s.Last().Dst]
	t.data, result.data = result.data, t.data
	for _, borrowed := range buffers[1:] {
		if borrowed != nil {
			th.pool.put(borrowed)
		}
	}
}

// lives reports whether a lane of a tile that has just been computed is not all zero.
func (th *thread[T]) lives(s *stop[T], t *tile[T], lane int) bool {
	if s.Last().Kind == program.Product {
		return th.live&(1<<lane) != 0
	}
	// Other operations came after the product. They leave few zeros, so this search is short.
	for j := range s.Last().Out {
		if t.data[slotAt[T](j)+lane] != 0 {
			return true
		}
	}
	return false
}

// merge combines a tile's rows with those waiting at a stop. It returns a full tile,
// or nil if there are too few. Rows that it does not return go on waiting.
func (th *thread[T]) merge(t *tile[T], at int) *tile[T] {
	other := th.waiting[at]
	if other == nil {
		th.waiting[at] = t
		return nil
	}
	if t.used.count() < other.used.count() {
		t, other = other, t
	}
	t.take(other, th.stops[at].Last().Out, th.kernels.move)
	if other.used == 0 {
		th.pool.put(other)
		other = nil
	}
	if t.used.count() < lanes[T]() {
		th.waiting[at] = t
		return nil
	}
	th.waiting[at] = other
	return t
}

// flush finishes the tiles that are still waiting once no input is left. It starts
// with the earliest, which may then merge with those at later stops.
func (th *thread[T]) flush(ctx context.Context) {
	for i := range th.waiting {
		if t := th.waiting[i]; t != nil {
			th.waiting[i] = nil
			th.run(ctx, th.narrow(t, th.stops[i].Last().Out), i+1)
		}
	}
}

// narrow moves a tile's rows into its first lanes, if they then take fewer vectors.
func (th *thread[T]) narrow(t *tile[T], width int) *tile[T] {
	if n := th.kernels.vectorLanes(); (t.used.count()-1)/n == (t.span()-1)/n {
		return t
	}
	packed := th.pool.get()
	packed.used = 0
	packed.take(t, width, th.kernels.move)
	th.pool.put(t)
	return packed
}
