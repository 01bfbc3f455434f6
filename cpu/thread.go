package cpu

import (
	"context"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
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

	steps   stepper[T]
	entered *tile[T] // what entered the residual block that is under way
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
		if th.compute(s, t); !s.drop {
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
	th.finished.add(t, th.stops[len(th.stops)-1].out, th.kernels.transpose)
	th.pool.put(t)
}

// compute takes a tile through one layer.
func (th *thread[T]) compute(s *stop[T], t *tile[T]) {
	th.steps.span = t.span()
	// advance has a step write new data for the tile, and keeps the old if a block needs it.
	keep := s.residual > 0
	advance := func(step func(dst, src []T)) {
		old := th.pool.get()
		t.data, old.data = old.data, t.data
		if step(t.data, old.data); keep {
			th.entered, keep = old, false
		} else {
			th.pool.put(old)
		}
	}

	if s.layerNorm {
		advance(func(dst, src []T) { th.steps.layerNorm(dst, src, s.in, s.epsilon) })
	}
	for _, p := range [...]*program[T]{s.scaling, s.program} {
		if p != nil {
			advance(func(dst, src []T) {
				th.live = th.member.multiply(p.parts, operands[T]{th.kernels.forSpan(t.span()), dst, src, p.lo, p.hi, t.span()})
			})
		}
	}
	if s.activation != sparse.ReLU {
		th.steps.activate(t.data, s.program)
	}
	if s.sums {
		th.steps.apply(arith.Add, t.data, th.entered.data, s.out)
		th.pool.put(th.entered)
	}
	if s.softmax != 0 {
		th.steps.softmax(t.data, s.out, s.softmax)
	}
}

// lives reports whether a lane of a tile that has just been computed is not all zero.
func (th *thread[T]) lives(s *stop[T], t *tile[T], lane int) bool {
	if s.activation == sparse.ReLU && !s.sums && s.softmax == 0 {
		return th.live&(1<<lane) != 0
	}
	// Other steps came after the product. They leave few zeros, so this search is short.
	for j := range s.out {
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
	t.take(other, th.stops[at].out, th.kernels.move)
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
			th.run(ctx, th.narrow(t, th.stops[i].out), i+1)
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
