//go:build cuda

package gpu

import (
	_ "embed" // for the PTX

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

var (
	//go:embed kernels/float.ptx
	floatPTX string
	//go:embed kernels/double.ptx
	doublePTX string
)

// These mirror the kernels' source.
const (
	warpThreads   = 32
	lineBytes     = 128 // one neuron of one tile
	stripeTiles   = 4
	blockThreads  = 128
	gatherThreads = 1024 // at most
	gatherLanes   = 8    // threads to a neuron
	stagedLanes   = 4
	packThreads   = 256
	packSpan      = 8
	rowThreads    = 256
	finishThreads = 256
	finishNeurons = 128
	rosterStray   = 2 // the place of that field, in int32s
	rosterHead    = 3 // int32s before the origins

	softmaxProbabilities, softmaxLogProbabilities = 1, 2
)

func tileRows[T sparse.Float]() int { return lineBytes / raw.Size[T]() }

// kernels are those of one precision. The gather kernels, whose shapes vary, belong to each product.
type kernels struct {
	module driver.Module

	block, sparseRows, bestClasses     driver.Kernel
	layerNorm, finish, softmax         driver.Kernel
	mapFormula, reduceGroups, topK     driver.Kernel
	followIndices, lookUp              driver.Kernel
	planPack, pack                     driver.Kernel
	enrol, scatter, toTiles, fromTiles driver.Kernel
	appendRows, markOverflow           driver.Kernel
}

func loadKernels[T sparse.Float](c *driver.Calls) kernels {
	ptx := floatPTX
	if raw.Size[T]() == 8 {
		ptx = doublePTX
	}
	m := c.LoadModule(ptx)
	return kernels{
		module:        m,
		block:         c.Kernel(m, "block", blockThreads, 0),
		sparseRows:    c.Kernel(m, "sparse_rows", sparseRows*warpThreads, 0),
		bestClasses:   c.Kernel(m, "best_classes", arith.Partials*tileRows[T](), 0),
		layerNorm:     c.Kernel(m, "layer_norm", arith.Partials*tileRows[T](), 0),
		finish:        c.Kernel(m, "finish", finishThreads, 0),
		softmax:       c.Kernel(m, "softmax", arith.Partials*tileRows[T](), 0),
		mapFormula:    c.Kernel(m, "map_formula", finishThreads, 0),
		reduceGroups:  c.Kernel(m, "reduce_groups", arith.Partials*tileRows[T](), 0),
		topK:          c.Kernel(m, "top_k", topThreads, 0),
		followIndices: c.Kernel(m, "follow_indices", indexThreads, 0),
		lookUp:        c.Kernel(m, "look_up", indexThreads, 0),
		planPack:      c.Kernel(m, "plan_pack", packThreads, 0),
		pack:          c.Kernel(m, "pack", packThreads, 0),
		enrol:         c.Kernel(m, "enrol", rowThreads, 0),
		scatter:       c.Kernel(m, "scatter", rowThreads, 0),
		toTiles:       c.Kernel(m, "to_tiles", rowThreads, 0),
		fromTiles:     c.Kernel(m, "from_tiles", rowThreads, 0),
		appendRows:    c.Kernel(m, "append_rows", rowThreads, 0),
		markOverflow:  c.Kernel(m, "mark_overflow", rowThreads, 0),
	}
}

// bits returns x as a kernel's argument.
func bits[T sparse.Float](x T) uint64 {
	var word [1]uint64
	raw.Slice[T](raw.Bytes(word[:]))[0] = x
	return word[0]
}
