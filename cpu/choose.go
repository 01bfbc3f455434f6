package cpu

import (
	"math/bits"
	"sync"
	"time"

	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/sparse"
)

// A method is one of the two ways to compute a product. They give the same bits.
type method int

const (
	byTile method = iota
	byRow
)

const (
	// Inputs that have fewer entries in all than one for every sparseInputs neurons
	// go by row at once, so that no tile as wide as they are is ever made.
	sparseInputs = 8
	// Otherwise the weights are copied once that might have saved copyCycles for each edge, which is part of what it costs.
	copyCycles = 4
	// The methods are timed against each other where their estimates are within closeFactor.
	closeFactor = 4
)

// A choice is the parts that will compute a product for one tile, and all their operands but dst.
type choice[T sparse.Float] struct {
	parts []part[T]
	operands[T]
	lap
}

// choose picks the faster method for some lanes of src, and puts the rows in the form that it takes.
func (th *thread[T]) choose(op *operation[T], src *tile[T], used laneSet) choice[T] {
	p, span := op.Weights, bits.Len32(uint32(used))
	c := choice[T]{parts: p.parts, operands: operands[T]{kernels: th.kernels.forSpan(span), lo: T(op.Lo), hi: T(op.Hi), span: span}}
	src.arrange(p.from, op.In, th.pool)
	if b := p.bySource; b != nil && b.allowed {
		c.lap = b.choose(p, th.describe(src, op.In, used), span, th.kernels.slotSteps)
	}
	if rows := th.rows[:span]; c.method == byRow && (len(th.listed) > 0 || th.pool.found.find(rows, src, op.In, used)) {
		c.kernels, c.parts, c.rows, th.listed = th.kernels, p.bySource.parts, rows, nil
		return c
	}
	th.fill(src)
	c.src = src.data
	return c
}

// describe counts the entries of the listed rows, or else of some lanes of a tile.
func (th *thread[T]) describe(t *tile[T], width int, used laneSet) layout.Rows {
	rows := layout.Rows{Count: used.count(), Listed: len(th.listed) > 0}
	if !rows.Listed {
		rows.Entries = t.estimateEntries(width, used)
	}
	for _, r := range th.listed {
		rows.Entries += len(r.index)
	}
	return rows
}

// choose returns the method for some rows that lie in the first span lanes. It copies the weights if it is time to.
func (b *bySource[T]) choose(p *product[T], rows layout.Rows, span, slotSteps int) lap {
	if rows.Listed && rows.Entries*sparseInputs < b.In {
		b.copyFrom(p)
		return lap{method: byRow}
	}
	rows.Count = span
	var cycles [2]float64
	cycles[byTile], cycles[byRow] = b.estimate(rows, slotSteps)
	if !b.copied.Load() {
		// The row kernel can't be timed yet, so it gets the benefit of the doubt.
		saving := int64(cycles[byTile] - cycles[byRow]/2)
		if saving <= 0 || b.forgone.Add(saving) < copyCycles*int64(b.Edges) {
			return lap{method: byTile}
		}
		b.copyFrom(p)
	}
	switch {
	case cycles[byRow] > closeFactor*cycles[byTile]:
		return lap{method: byTile}
	case cycles[byTile] > closeFactor*cycles[byRow]:
		return lap{method: byRow}
	}
	return b.races[(span-1)*len(b.races)/lanes[T]()].begin(cycles)
}

// A race learns which method is the faster for a product, by timing the tiles that each computes.
// No estimate is close enough for that, since caches, processors and inputs all differ.
type race struct {
	mu sync.Mutex // guards the fields below
	// pace is the time that each method takes for a cycle of its estimate, and laps how often it has been timed.
	pace [2]float64
	laps [2]int
	// wins counts the tiles that have gone to the faster method since the other was last tried.
	wins int
}

// A lap is one tile's turn with a method. It is timed unless race is nil.
type lap struct {
	method method
	race   *race
	cycles float64
	began  time.Time
}

// begin picks a method, given the estimates for both.
func (r *race) begin(cycles [2]float64) lap {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.pickLocked(cycles)
	return lap{m, r, cycles[m], time.Now()}
}

func (r *race) pickLocked(cycles [2]float64) method {
	const (
		// A method runs a few times in a row when it is tried, since its weights are not in cache the first time.
		firstLaps, laterLaps = 3, 2
		// Later tries cost about one part in patience of the time.
		patience, leastWins, mostLoss = 50, 32, 4
	)
	for _, m := range []method{byRow, byTile} {
		if r.laps[m] < firstLaps {
			return m
		}
	}
	faster, slower := byTile, byRow
	loss := r.pace[byRow] * cycles[byRow] / (r.pace[byTile] * cycles[byTile])
	if loss < 1 {
		faster, slower, loss = byRow, byTile, 1/loss
	}
	r.wins++
	due := leastWins + int(laterLaps*patience*min(loss-1, mostLoss))
	if r.wins <= due {
		return faster
	}
	if r.wins >= due+laterLaps {
		r.wins = 0
	}
	return slower
}

// done records a lap that has just ended.
func (l *lap) done() {
	if l.race != nil {
		l.race.record(l.method, float64(max(time.Since(l.began), 1))/l.cycles)
	}
}

// record lets a pace fall at once, but rise only slowly, since an interruption only adds time.
func (r *race) record(m method, pace float64) {
	const mostRise = 1.03
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.laps[m] > 0 {
		pace = min(pace, mostRise*r.pace[m])
	}
	r.pace[m] = pace
	r.laps[m]++
}
