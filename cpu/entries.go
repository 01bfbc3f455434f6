package cpu

import (
	"math/bits"

	"github.com/millrace-hpc/millrace/internal/kernel/nonzero"
	"github.com/millrace-hpc/millrace/sparse"
)

// entries hold the non-zeros of a tile's rows, for the row kernel. They take no more memory than the tile.
type entries[T sparse.Float] struct {
	index []int32
	value []T
}

// runMasks have a bit for each lane of each slot of a run.
type runMasks [runNeurons * maxLanes / 64]uint64

// markRun finds the non-zeros of some lanes, in the run of a tile of width neurons that begins at first.
func (t *tile[T]) markRun(masks *runMasks, first, width int, used laneSet) []uint64 {
	values := t.data[slotAt[T](first):][:min(runNeurons, width-first)*lanes[T]()]
	marked := masks[:(len(values)+63)/64]
	nonzero.Mark(marked, values)
	inEverySlot := uint64(used) * (^uint64(0) / uint64(firstLanes(lanes[T]())))
	for i := range marked {
		marked[i] &= inEverySlot
	}
	return marked
}

// estimateEntries returns about how many non-zeros some lanes have, from a few of the tile's runs.
func (t *tile[T]) estimateEntries(width int, used laneSet) int {
	const leastRuns, mostRuns, oneIn = 2, 16, 8
	var masks runMasks
	runs := (width + runNeurons - 1) / runNeurons
	sampled := min(max(runs/oneIn, leastRuns), mostRuns, runs)
	found, neurons := 0, 0
	for i := range sampled {
		first := (2*i + 1) * runs / (2 * sampled) * runNeurons
		for _, mask := range t.markRun(&masks, first, width, used) {
			found += bits.OnesCount64(mask)
		}
		neurons += min(runNeurons, width-first)
	}
	return found * width / neurons
}

// find sets rows, by lane, to the non-zeros of some lanes of a tile. Each row has an equal share
// of room for half of a full tile's values. find gives up, and returns false, if one needs more.
func (e *entries[T]) find(rows []row[T], t *tile[T], width int, used laneSet) bool {
	// The gap keeps the rows' next entries out of the same cache set.
	const gap = 16
	room := min(width*lanes[T]()/2/used.count(), width)
	if n := (width/2 + 1 + gap) * lanes[T](); n > len(e.index) {
		e.index, e.value = make([]int32, n), make([]T, n)
	}
	var first, next, end [maxLanes]int
	at := 0
	for lane := range used.all() {
		first[lane], next[lane], end[lane] = at, at, at+room
		at += room + gap
	}

	var masks runMasks
	index, value, n := e.index, e.value, uint(lanes[T]())
	for run := 0; run < width; run += runNeurons {
		values := t.data[slotAt[T](run):]
		for i, mask := range t.markRun(&masks, run, width, used) {
			for ; mask != 0; mask &= mask - 1 {
				bit := uint(64*i + bits.TrailingZeros64(mask))
				lane := bit % n
				k := next[lane]
				if k == end[lane] {
					return false
				}
				index[k], value[k], next[lane] = int32(run)+int32(bit/n), values[bit], k+1
			}
		}
	}
	for lane := range rows {
		rows[lane] = row[T]{index: index[first[lane]:next[lane]], value: value[first[lane]:next[lane]]}
	}
	return true
}
