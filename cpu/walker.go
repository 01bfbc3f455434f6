package cpu

import (
	"context"

	"github.com/millrace-hpc/millrace/sparse"
)

// A walker is one thread's part in a job: it takes tiles along the route.
type walker[T sparse.Float] struct {
	kernels *kernelSet[T]
	pool    *pool[T]
	stops   []stop[T]

	waiting  []*tile[T] // by stop: a tile that has free lanes, or nil
	live     []T
	finished *harvest[T]
}

// walk takes a tile from a stop to the end of the route, or to where it dies
// or waits.
func (w *walker[T]) walk(ctx context.Context, t *tile[T], from int) {
	for i := from; i < len(w.stops) && ctx.Err() == nil; i++ {
		s, next := &w.stops[i], w.pool.get()
		clear(w.live)
		s.run(w.kernels, next.data, t.data, w.live, t.span())
		t.data, next.data = next.data, t.data
		w.pool.put(next)
		if !s.drop {
			continue
		}

		for lane, x := range w.live {
			if x == 0 {
				t.used &^= 1 << lane
			}
		}
		if t.used == 0 {
			break
		}
		if s.mergeAt > 0 && lanes[T]()-t.used.count() >= s.mergeAt {
			if t = w.merge(t, i); t == nil {
				return
			}
		}
	}
	w.finished.take(t, w.kernels.transpose)
	w.pool.put(t)
}

// merge pools a tile's rows with those waiting at a stop, and returns a full
// tile if there are enough.
func (w *walker[T]) merge(t *tile[T], at int) *tile[T] {
	other := w.waiting[at]
	if other == nil {
		w.waiting[at] = t
		return nil
	}
	if t.used.count() < other.used.count() {
		t, other = other, t
	}
	t.take(other, w.stops[at].out, w.kernels.move)
	if other.used == 0 {
		w.pool.put(other)
		other = nil
	}
	if t.used.count() < lanes[T]() {
		w.waiting[at] = t
		return nil
	}
	w.waiting[at] = other
	return t
}

// flush sends on the tiles that still wait, each gathering up those ahead of it.
func (w *walker[T]) flush(ctx context.Context) {
	for i := range w.waiting {
		if t := w.waiting[i]; t != nil {
			w.waiting[i] = nil
			w.walk(ctx, w.narrow(t, w.stops[i].out), i+1)
		}
	}
}

// narrow moves a tile's rows into its first lanes, if they then take fewer vectors.
func (w *walker[T]) narrow(t *tile[T], width int) *tile[T] {
	if n := w.kernels.vectorLanes(); (t.used.count()-1)/n == (t.span()-1)/n {
		return t
	}
	packed := w.pool.get()
	packed.used = 0
	packed.take(t, width, w.kernels.move)
	w.pool.put(t)
	return packed
}
