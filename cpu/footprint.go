package cpu

import "github.com/millrace-hpc/millrace/internal/stage"

// slack is what padding, the unused ends of slabs and the gaps in tiles add.
const slack = 1.05

// Footprint implements [stage.Sized].
func (d *device[T]) Footprint() stage.Footprint {
	return stage.Footprint{Layer: slack, Threads: cap(d.threads), Tile: slack * slotBytes}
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
