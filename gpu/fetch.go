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
func (e *executor[T]) fetch(c *driver.Calls, job *stage.Job[T], p *piece, origins []int32, dense int) {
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
	if !job.IDsOnly {
		out.Values = sized(out.Values, (len(out.IDs)+len(origins))*out.Width)
	}
	e.rows = sized(e.rows, len(origins))
	for _, at := range places {
		if !job.IDsOnly {
			e.rows[at-1] = raw.Bytes(out.Row(len(out.IDs)))
		}
		out.IDs = append(out.IDs, id(at))
	}
	e.copier.download(c, e.rows, e.buffers[dense])
	clear(e.rows) // so that they are empty for IDsOnly, and keep no output alive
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
	if r.IDs[i], r.IDs[j] = r.IDs[j], r.IDs[i]; len(r.Values) > 0 {
		a, b := r.Row(i), r.Row(j)
		for n := range a {
			a[n], b[n] = b[n], a[n]
		}
	}
}

// sized returns s with length n, keeping what it holds.
func sized[E any](s []E, n int) []E { return slices.Grow(s, max(n-len(s), 0))[:n] }
