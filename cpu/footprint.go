package cpu

import (
	"maps"
	"slices"

	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/stage"
)

// slack is what padding, the unused ends of slabs and the gaps in tiles add.
const slack = 1.05

// Footprint implements [stage.Sized].
func (d *device[T]) Footprint() stage.Footprint {
	return stage.Footprint{Layer: slack, BySource: slack, Threads: cap(d.threads), Tile: slack * slotBytes}
}

// LimitBySource implements [stage.RowKernel].
func (d *device[T]) LimitBySource(bytes float64) {
	const rounding = 0.5 // of a sum of such needs
	for _, index := range slices.Sorted(maps.Keys(d.layers)) {
		for _, op := range d.layers[index].Ops {
			if op.Kind != program.Product || op.Weights.bySource == nil {
				continue
			}
			b := op.Weights.bySource
			if need := slack * float64(b.Bytes()); need <= bytes+rounding {
				b.allowed, bytes = true, bytes-need
			} else {
				op.Weights.bySource = newBySource[T](b.BySource, b.memory, false)
			}
		}
	}
}

// SetThreads implements [stage.Sized].
func (d *device[T]) SetThreads(n int) {
	for len(d.spareOutputs) > 0 {
		d.spareOutputs.Get()
	}
	d.threads = make(chan *pool[T], n)
	for range n {
		d.threads <- new(pool[T])
	}
}
