package cpu

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

func (d *device[T]) Run(ctx context.Context, job stage.Job[T]) (time.Duration, error) {
	stops, widest, err := route(d.programs, job)
	if err != nil {
		return 0, err
	}
	in, err := newIntake(job.In, stops[0].in)
	if err != nil {
		return 0, err
	}
	width := stops[len(stops)-1].out
	keep := width
	if job.IDsOnly {
		keep = 0
	}

	var busy atomic.Int64
	var threads sync.WaitGroup
	finished := make([][]row[T], min(cap(d.threads), in.tiles()))
	for i := range finished {
		threads.Go(func() {
			pool := <-d.threads
			defer func() { d.threads <- pool }()
			start := time.Now()
			pool.fit(widest)
			w := walker[T]{
				kernels: &d.kernels, pool: pool, stops: stops, keep: keep,
				waiting: make([]*tile[T], len(stops)), live: make([]T, lanes[T]()),
			}
			for ctx.Err() == nil {
				t := in.next(pool)
				if t == nil {
					break
				}
				w.walk(ctx, t, 0)
			}
			w.flush(ctx)
			finished[i] = w.finished
			busy.Add(int64(time.Since(start)))
		})
	}
	threads.Wait()
	if err := context.Cause(ctx); err != nil {
		return 0, err
	}

	rows := slices.Concat(finished...)
	slices.SortFunc(rows, func(a, b row[T]) int { return cmp.Compare(a.id, b.id) })
	out := stage.Rows[T]{
		Width:  width,
		IDs:    slices.Grow(job.Out.IDs[:0], len(rows)),
		Values: slices.Grow(job.Out.Values[:0], len(rows)*keep),
	}
	for _, r := range rows {
		out.IDs, out.Values = append(out.IDs, r.id), append(out.Values, r.value...)
	}
	*job.Out = out
	return time.Duration(busy.Load()) / time.Duration(cap(d.threads)), nil
}

// An intake deals the rows of a job to its threads, a tile at a time.
type intake[T sparse.Float] struct {
	parts []stage.Rows[T]
	width int
	// starts[i] is the number of rows before part i, and the last is the total.
	starts []int
	dealt  atomic.Int64
}

func newIntake[T sparse.Float](parts []stage.Rows[T], width int) (*intake[T], error) {
	starts := make([]int, len(parts)+1)
	for i, part := range parts {
		if part.Width != width {
			return nil, fmt.Errorf("rows of %d neurons do not fit a layer that takes %d", part.Width, width)
		}
		starts[i+1] = starts[i] + len(part.IDs)
	}
	return &intake[T]{parts: parts, width: width, starts: starts}, nil
}

func (in *intake[T]) rows() int  { return in.starts[len(in.parts)] }
func (in *intake[T]) tiles() int { return (in.rows() + lanes[T]() - 1) / lanes[T]() }

// next returns a tile of rows that no thread has had, or nil if none are left.
func (in *intake[T]) next(from *pool[T]) *tile[T] {
	first := int(in.dealt.Add(1)-1) * lanes[T]()
	n := min(lanes[T](), in.rows()-first)
	if n <= 0 {
		return nil
	}
	var rows [maxLanes]row[T]
	part := sort.SearchInts(in.starts, first+1) - 1
	for lane := range n {
		for first+lane >= in.starts[part+1] {
			part++
		}
		rows[lane] = rowOf(&in.parts[part], first+lane-in.starts[part])
	}
	t := from.get()
	t.fill(rows[:n], in.width, in.parts[part].Sparse == nil)
	return t
}
