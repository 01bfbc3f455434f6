package cpu

import (
	"math/bits"
	"slices"
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// A piece is the row kernel's weights for some consecutive output neurons. Each source has a record of its edges:
//
//   - With masks, that is a [neuronMask] and then a weight for each bit that is set. Starts count numbers of type T.
//   - Otherwise it is a list of [edgeStep]s, which starts count. The last is filled up with edges
//     to the neurons just past the piece's end, whose sums are ignored.
type piece[T sparse.Float] struct {
	// first counts from the first neuron of the piece's part. width is rounded up to whole squares.
	first, width int
	masks        bool
	starts       []uint32 // of each source's record, and last the end of all
	records      []byte
	// finish is an identity with the biases, which also clamps the sums and finds the live lanes.
	finish panels[T]
}

// multiply lays the rows' sums into the squares of dst, and then transposes each square.
func (p *piece[T]) multiply(o *operands[T], dst []T, work *workspace[T]) {
	n, kernel := lanes[T](), o.kernels.rowLists
	if p.masks {
		kernel = o.kernels.rowMasks
	}
	work.sums = slices.Grow(work.sums[:0], max(p.width+layout.StepEdges, maskBits))[:p.width]
	for lane, r := range o.rows {
		clear(work.sums)
		kernel(work.sums, p.starts, p.records, r.index, r.value)
		// A piece that starts within a period of the gaps also ends within it.
		spread(dst[slotAt[T](p.first)+(lane-1)*n:], work.sums)
	}
	for j := p.first; j < p.first+p.width; j += n {
		square := dst[slotAt[T](j):][:n*n]
		copy(work.square, square[:o.span*n])
		o.kernels.transpose(square, work.square)
	}
	o.kernels.gather(dst, dst, work.live[:], p.finish.heads, p.finish.sources, p.finish.values, o.lo, o.hi, o.span)
}

const maskBits = layout.MaskBits

// A neuronMask has a bit for each neuron of a piece.
type neuronMask [maskBits / 32]uint32

func (m *neuronMask) add(neuron int) { m[neuron/32] |= 1 << (neuron % 32) }

// countBelow returns how many of the neurons before one are in the mask.
func (m *neuronMask) countBelow(neuron int) (count int) {
	for _, word := range m[:neuron/32] {
		count += bits.OnesCount32(word)
	}
	if neuron < maskBits {
		count += bits.OnesCount32(m[neuron/32] & (1<<(neuron%32) - 1))
	}
	return count
}

// maskNumbers returns how many numbers would take the room of a mask.
func maskNumbers[T sparse.Float]() int { return maskBits / 8 / raw.Size[T]() }

// maskRecord returns the mask of the record at a start, and all the numbers that follow it.
func maskRecord[T sparse.Float](records []byte, start uint32) (*neuronMask, []T) {
	record := raw.Slice[T](records)[start:]
	weights := record[maskNumbers[T]():]
	return (*neuronMask)(unsafe.Pointer(&record[0])), weights
}
