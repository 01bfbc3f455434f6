//go:build cuda

package gpu

import (
	"slices"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// A variant is a way to compute the neurons that are in no block. All give the same bits.
type variant string

const (
	// padded fills their panels with zeros, and gives them to the kernel block.
	padded variant = "padded block"
	staged variant = "gather_staged"
	// wideGather keeps many warps in step, so that they find each other's sources in L1.
	wideGather variant = "gather (1024 threads)"
	// narrowGather has smaller blocks, which wait less for their slowest warp.
	narrowGather variant = "gather (256 threads)"
)

const narrowThreads = 256

// A choice is the variant that a product has, which is empty if every neuron is in a block.
type choice struct {
	variant variant
	timed   bool // and not only estimated to be fastest
}

// A product says where a matrix of weights lies in its layer's image, and how to launch its kernels.
type product struct {
	panels, neurons section
	table           section // takes their place, for a look-up
	choice
	gather        driver.Kernel
	gatherNeurons int // how many a block of gather computes at once
	// bySource is the same weights for sparse rows, or nil.
	bySource *bySource
}

// variants returns those that could serve a matrix, with the one that should be fastest first.
func (d *device[T]) variants(m *layout.Matrix) []variant {
	if len(m.Rest) == 0 {
		return []variant{""}
	}
	// The kernel block is estimated to be this many times as fast for each weight.
	all, blockGain := []variant{wideGather}, 5
	if len(m.Rest)*gatherLanes > narrowThreads {
		all = append(all, narrowGather)
	}
	// Staging pays if a tile of the sources fits in shared memory, and is read from there twice over.
	if m.In*lineBytes <= d.context.SharedBytes && m.RestEdges() >= 2*m.In {
		all, blockGain = slices.Insert(all, 0, staged), 4
	}
	// Padding takes memory, and must not be what makes layers wait on the host.
	cells := paddedCells(m)
	switch {
	case cells == 0 || !ignoresZeroSigns[T](m) || d.demand.total+cells*raw.Size[T]() > d.budget/2:
	case cells <= blockGain*m.RestEdges():
		all = slices.Insert(all, 0, padded)
	case cells <= 2*blockGain*m.RestEdges(): // the estimate may be that far out
		all = append(all, padded)
	}
	return all
}

// newProduct appends a matrix to an image.
func (d *device[T]) newProduct(c *driver.Calls, to *image, m *layout.Matrix, chosen choice) *product {
	if m.Table {
		return &product{table: addTable[T](to, m)}
	}
	p := &product{panels: addPanels[T](to, m, chosen.variant == padded), choice: chosen}
	switch p.variant {
	case staged:
		threads := min(ceilDiv(max(len(m.Rest)*stagedLanes, m.In), warpThreads)*warpThreads, gatherThreads)
		p.gather, p.gatherNeurons = c.Kernel(d.kernels.module, "gather_staged", threads, m.In*lineBytes), threads/stagedLanes
	case wideGather, narrowGather:
		threads := min(ceilDiv(len(m.Rest)*gatherLanes, warpThreads)*warpThreads, gatherThreads)
		if p.variant == narrowGather {
			threads = narrowThreads
		}
		p.gather, p.gatherNeurons = c.Kernel(d.kernels.module, "gather", threads, 0), threads/gatherLanes
	default:
		return p
	}
	p.neurons = addNeurons[T](to, m)
	return p
}
