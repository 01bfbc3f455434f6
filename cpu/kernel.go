package cpu

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

//go:generate go -C asm run . -pkg cpu -out ../kernel_amd64.s -stubs ../kernel_amd64.go -go ../../internal/kernel/arith/formulas.go -cuda ../../gpu/kernels/formulas.cuh

// A kernelSet is the kernels for one instruction set.
type kernelSet[T sparse.Float] struct {
	name        string
	rounding    string // as in stage.Info
	vectorBytes int
	// slotSteps is about how many instructions multiply and add a slot.
	slotSteps          int
	block, gather      layerKernel[T]
	strip              stripKernel[T]
	rowMasks, rowLists rowKernel[T]
	step               stepKernel[T]
	move               moveKernel
	transpose          transposeKernel[T]
	screen             screenKernel[T]
	// narrow, if not nil, has shorter vectors and gives the same bits.
	narrow *kernelSet[T]
}

// forSpan returns the kernels with which to multiply the first span lanes of a tile.
// Some processors take twice as long over a long vector.
func (k *kernelSet[T]) forSpan(span int) *kernelSet[T] {
	if k.narrow != nil && span <= k.narrow.vectorLanes() {
		return k.narrow
	}
	return k
}

// vectorLanes returns how many rows cost no more than one.
func (k *kernelSet[T]) vectorLanes() int { return k.vectorBytes / raw.Size[T]() }

// A layerKernel computes the output neurons of some panels from tile src into
// tile dst, and makes live non-zero in each lane where any of them is. It computes
// the first span lanes, and may go on to the end of a vector.
type layerKernel[T sparse.Float] func(dst, src, live []T, heads, sources []uint32, values []T, lo, hi T, span int)

// A stripKernel is a layerKernel for one strip of sources, at whose zero slot src begins.
// Unless the strip is the first, the sums start from what dst holds. Unless it is the
// last, they are stored as they are. It may prefetch from next.
type stripKernel[T sparse.Float] func(dst, src, next, live []T, heads []uint32, steps []byte, lo, hi T, span int, first, last bool)

// A rowKernel turns sums of zero into a sparse row times the records of a [piece]. It may
// write to sums, and read index to prefetch, past their lengths but within their capacities.
type rowKernel[T sparse.Float] func(sums []T, starts []uint32, records []byte, index []int32, value []T)

// A stepKernel applies an arith.Formula to adjacent slots of src and dst, with p and q
// by lane. For a reduction, dst is the slots of the partial results. Like a
// layerKernel, it computes at least span lanes.
type stepKernel[T sparse.Float] func(formula int, dst, src, p, q []T, slots, span int)

// A moveKernel copies, in every slot, word from[i] of src to word i of dst for
// each bit i that is set in to. The slots are a multiple of moveSlots.
type moveKernel func(dst, src []uint32, from *[slotWords]uint32, to uint32)

const moveSlots = 8

// A transposeKernel transposes a square of as many slots as a slot has lanes.
type transposeKernel[T sparse.Float] func(dst, src []T)

// A screenKernel reads one or more adjacent slots, and returns two sets of lanes: those that hold an infinity
// or a NaN, and among the others, those that hold a value above the lane's limit. Any value is above a NaN.
type screenKernel[T sparse.Float] func(src, limits []T) (above, notFinite uint32)

// kernelSets lists what this processor can run, fastest first.
func kernelSets[T sparse.Float]() []kernelSet[T] {
	return append(vectorKernels[T](), kernelSet[T]{
		name: "portable", vectorBytes: 8 * raw.Size[T](), slotSteps: lanes[T](),
		// Whether Go fuses a multiplication with an addition depends on the architecture.
		rounding: "portable " + runtime.GOARCH,
		block:    blockPortable[T], gather: gatherPortable[T], strip: stripPortable[T],
		rowMasks: rowMasksPortable[T], rowLists: rowListsPortable[T],
		step: stepPortable[T], move: movePortable, transpose: transposePortable[T], screen: screenPortable[T],
	})
}

// Kernels names the kernels that this processor can run, fastest first:
// some of "avx512", "avx2" and "portable".
func Kernels() []string {
	var names []string
	for _, set := range kernelSets[float32]() {
		names = append(names, set.name)
	}
	return names
}

func chooseKernels[T sparse.Float](name string) (kernelSet[T], error) {
	i := 0
	if name != "" {
		i = slices.Index(Kernels(), name)
	}
	if i < 0 {
		return kernelSet[T]{}, fmt.Errorf("no kernel %q on this processor, which runs %s", name, strings.Join(Kernels(), ", "))
	}
	return kernelSets[T]()[i], nil
}
