//go:build cuda

package gpu

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// wanted is what the host needs of a piece's rows, besides which of them are live.
type wanted struct {
	values, overflow bool
	top              int // best classes
}

// ranked mirrors best.cuh.
type ranked[T sparse.Float] struct {
	score T
	class int32
}

// addResults adds the launches that leave what is wanted in the spare buffer, and in the roster.
func (e *executor[T]) addResults(r *schedule, tiles int, want wanted) {
	result, width := e.arg(r.last().result()), r.last().Out
	if want.values {
		e.add(e.kernels.fromTiles, tiles*ceilDiv(width, warpThreads), result, e.arg(r.spare), uint64(width), e.arg(roster))
	}
	if want.top > 0 {
		e.add(e.kernels.bestClasses, tiles, result, e.arg(r.spare), uint64(width), e.arg(roster), uint64(want.top))
	}
	if want.overflow {
		e.add(e.kernels.markOverflow, tiles*ceilDiv(width, finishNeurons), result, uint64(width), e.arg(roster))
	}
}

// survivors returns which row of a computed piece is at each place in its tiles.
func (e *executor[T]) survivors(c *driver.Calls, p *piece) (origins []int32) {
	e.roster = sized(e.roster, rosterHead+len(p.ids))
	if e.copier.download(c, [][]byte{raw.Bytes(e.roster)}, e.buffers[roster]); !c.OK() {
		return nil
	}
	if e.roster[rosterStray] != 0 {
		c.Fail(errBadIndex)
		return nil
	}
	return e.roster[rosterHead:][:e.roster[0]]
}

// fetch appends a computed piece's rows to the job's output, in order of ID.
func (e *executor[T]) fetch(c *driver.Calls, job *stage.Job[T], p *piece, origins []int32, spare int) {
	// places lists the places on the device in the order of the piece's rows. That is the
	// order of their IDs, unless they came through a link.
	e.places = sized(e.places, len(p.ids))
	clear(e.places)
	for at, origin := range origins {
		if origin < 0 { // mark_overflow has set its sign bit
			origins[at] = origin & math.MaxInt32
			job.Out.Overflowed = append(job.Out.Overflowed, p.ids[origins[at]])
		}
		e.places[origins[at]] = int32(at + 1)
	}
	places := slices.DeleteFunc(e.places, func(at int32) bool { return at == 0 })
	id := func(at int32) int { return p.ids[origins[at-1]] }
	if len(p.segments) > 0 {
		slices.SortFunc(places, func(a, b int32) int { return cmp.Compare(id(a), id(b)) })
	}

	out := job.Out
	before := len(out.IDs)
	for _, at := range places {
		out.IDs = append(out.IDs, id(at))
	}
	switch {
	case job.Top > 0:
		e.ranked = sized(e.ranked, len(origins)*job.Top)
		e.copier.download(c, [][]byte{structBytes(e.ranked)}, e.buffers[spare])
		for _, at := range places {
			for _, best := range e.ranked[int(at-1)*job.Top:][:job.Top] {
				out.Best.Classes, out.Best.Scores = append(out.Best.Classes, best.class), append(out.Best.Scores, best.score)
			}
		}
	case !job.IDsOnly:
		out.Values, e.rows = sized(out.Values, len(out.IDs)*out.Width), sized(e.rows, len(origins))
		for i, at := range places {
			e.rows[at-1] = raw.Bytes(out.Row(before + i))
		}
		e.copier.download(c, e.rows, e.buffers[spare])
		clear(e.rows) // so that they keep no output alive
	}
}

// sortRows puts rows in order of ID. Only a slot that was cut into pieces leaves them out of it.
func sortRows[T sparse.Float](rows *stage.Rows[T]) {
	if !slices.IsSorted(rows.IDs) {
		sort.Sort(byID[T]{rows})
	}
}

type byID[T sparse.Float] struct{ *stage.Rows[T] }

func (r byID[T]) Len() int           { return len(r.IDs) }
func (r byID[T]) Less(i, j int) bool { return r.IDs[i] < r.IDs[j] }
func (r byID[T]) Swap(i, j int) {
	swapRows(r.IDs, 1, i, j)
	swapRows(r.Values, len(r.Values)/len(r.IDs), i, j)
	swapRows(r.Best.Classes, r.Best.Top, i, j)
	swapRows(r.Best.Scores, r.Best.Top, i, j)
}

func swapRows[E any](rows []E, width, i, j int) {
	for n := range width {
		rows[i*width+n], rows[j*width+n] = rows[j*width+n], rows[i*width+n]
	}
}

// sized returns s with length n, keeping what it holds.
func sized[E any](s []E, n int) []E { return slices.Grow(s, max(n-len(s), 0))[:n] }
