package cpu

import (
	"context"

	"github.com/millrace-hpc/millrace/sparse"
)

// A thread is one goroutine's part in a job: it takes tiles through the job's layers.
type thread[T sparse.Float] struct {
	kernels *kernelSet[T]
	pool    *pool[T]
	stops   []stop[T]

	waiting  []*tile[T] // by stop: a tile that has free lanes, or nil
	live     []T
	finished *threadOutput[T]
}

// run takes a tile through the layers, starting at stop from. It returns early if all
// of the rows die, or if the tile is left at a stop to wait for more rows.
func (th *thread[T]) run(ctx context.Context, t *tile[T], from int) {
	for i := from; i < len(th.stops) && ctx.Err() == nil; i++ {
		s, next := &th.stops[i], th.pool.get()
		clear(th.live)
		s.run(th.kernels, next.data, t.data, th.live, t.span())
		t.data, next.data = next.data, t.data
		th.pool.put(next)
		if !s.drop {
			continue
		}

		for lane, x := range th.live {
			if x == 0 {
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
	th.finished.add(t, th.kernels.transpose)
	th.pool.put(t)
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
