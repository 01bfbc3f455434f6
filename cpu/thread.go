package cpu

import (
	"context"

	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/sparse"
)

// A thread is one goroutine's part in a job: it takes tiles through the job's layers.
type thread[T sparse.Float] struct {
	*schedule[T]
	kernels *kernelSet[T]
	pool    *pool[T]
	member  *member[T]

	// listed is the rows of the current tile, by lane, for as long as they have not been written to it.
	listed []row[T]
	// rows is the memory of listed, and of the rows that the row kernel finds in a tile.
	rows [maxLanes]row[T]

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
		if th.listed = in.next(th.rows[:0]); len(th.listed) == 0 {
			break
		}
		t := th.pool.get()
		t.used = firstLanes(len(th.listed))
		for lane, r := range th.listed {
			t.ids[lane] = r.id
		}
		if !th.takesLists {
			th.fill(t)
		}
		th.run(ctx, t, 0)
	}
	th.flush(ctx)
}

// fill writes the listed rows into their tile, if there are any.
func (th *thread[T]) fill(t *tile[T]) {
	if len(th.listed) > 0 {
		t.fill(th.listed, th.in, th.pool, th.kernels.transpose)
		th.listed = nil
	}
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
		if t.used = th.liveLanes(s.ops, t, s.width, t.used); t.used == 0 {
			break
		}
		if s.mergeAt > 0 && lanes[T]()-t.used.count() >= s.mergeAt {
			if t = th.merge(t, i); t == nil {
				return
			}
		}
	}
	if t.used != 0 && ctx.Err() == nil {
		th.finish(t)
	}
	th.pool.put(t)
}

// blockBuffers are the tiles of a block. The rows' own tile is buffer 0, and the others are borrowed.
type blockBuffers[T sparse.Float] [program.MostBuffers]*tile[T]

// toWrite returns a buffer. It is called once the sources are in order, since arranging them borrows a tile too.
func (b *blockBuffers[T]) toWrite(n program.Buffer, spares *pool[T]) *tile[T] {
	if b[n] == nil {
		b[n] = spares.get()
	}
	return b[n]
}

// compute takes a tile through one block.
func (th *thread[T]) compute(s *stop[T], t *tile[T]) {
	buffers := blockBuffers[T]{t}
	th.steps.span = t.span()
	for i := range s.ops {
		switch op := &s.ops[i]; {
		case op.Kind == program.Product:
			th.multiply(op, &buffers, t.used)
		case op.Kind == program.Map && op.Dst == op.Src:
			x := buffers[op.Src]
			th.steps.mapWith(op.Formula, x.data, x.data, x.placement.extentOf(op.Out), T(op.P), T(op.Q))
		default:
			th.step(op, &buffers, t.used)
		}
	}
	t.swap(buffers[s.result])
	for _, borrowed := range buffers[1:] {
		if borrowed != nil {
			th.pool.put(borrowed)
		}
	}
}

// multiply runs a product. One that works in place leaves in src what dst held, since nothing reads src again.
func (th *thread[T]) multiply(op *operation[T], buffers *blockBuffers[T], used laneSet) {
	p, src := op.Weights, buffers[op.Src]
	chosen := th.choose(op, src, used)
	dst := buffers.toWrite(op.Dst, th.pool)
	if p.to != nil {
		dst.swap(src)
	}
	dst.placement, chosen.dst = p.to, dst.data
	th.live = th.member.multiply(chosen.parts, p.shared, chosen.operands)
	chosen.done()
}

// step runs an operation that needs the neurons of its buffers in order.
func (th *thread[T]) step(op *operation[T], buffers *blockBuffers[T], used laneSet) {
	src, index := buffers[op.Src], buffers[op.Index]
	src.arrange(nil, op.In, th.pool)
	if op.ReadsDst() {
		buffers[op.Dst].arrange(nil, op.Out, th.pool)
	}
	if op.Kind.HasIndex() {
		index.arrange(nil, op.Indices(), th.pool)
	}
	dst := buffers.toWrite(op.Dst, th.pool)
	dst.placement = nil
	switch op.Kind {
	case program.Map:
		th.steps.mapWith(op.Formula, dst.data, src.data, op.Out, T(op.P), T(op.Q))
	case program.Normalize:
		th.steps.normalize(dst.data, src.data, op.Out, T(op.P))
	case program.Softmax:
		th.steps.softmax(op.Formula, dst.data, op.Out)
	default:
		th.steps.byGroups(op, dst.data, src.data, index.data, used)
	}
}

// liveLanes returns those of some lanes that are not all zero, in a tile of width neurons that ops have just computed.
func (th *thread[T]) liveLanes(ops []operation[T], t *tile[T], width int, among laneSet) (live laneSet) {
	if ops[len(ops)-1].Kind == program.Product {
		return among & th.live
	}
	// Other operations came after the product. They leave few zeros, so this search is short.
	for lane := range among.all() {
		for j := range width {
			if t.data[slotAt[T](t.placement.of(j))+lane] != 0 {
				live |= 1 << lane
				break
			}
		}
	}
	return live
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
	t.take(other, th.stops[at].width, th.kernels.move)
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
			th.run(ctx, th.narrow(t, th.stops[i].width), i+1)
		}
	}
}

// narrow moves a tile's rows into its first lanes, if they then take fewer vectors.
func (th *thread[T]) narrow(t *tile[T], width int) *tile[T] {
	if n := th.kernels.vectorLanes(); (t.used.count()-1)/n == (t.span()-1)/n {
		return t
	}
	packed := th.pool.get()
	packed.used, packed.placement = 0, t.placement
	packed.take(t, width, th.kernels.move)
	th.pool.put(t)
	return packed
}
