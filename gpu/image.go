//go:build cuda

package gpu

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// These and the types below mirror block.cuh and gather.cuh, which explain them.
const (
	panelNeurons = 16
	quadEdges    = 4
	sliceNeurons = 8
	vectorBytes  = 16
)

type panel[T sparse.Float] struct {
	bias           [panelNeurons]T
	neuron         [panelNeurons]int32
	first, sources int64
}

type neuron[T sparse.Float] struct {
	index, edges int32
	first        uint32
	bias         T
}

// An image is a layer as the kernels read it: arrays, laid end to end. It holds
// no pointers, so one copy puts it anywhere.
type image [][]byte

// A section locates what one kernel reads of an image.
type section struct {
	count                  int // of panels or neurons
	heads, source, weights int // offsets in bytes
}

// add appends an array, aligned for vector loads, and returns its offset.
func (m *image) add(array []byte) int {
	offset := totalBytes(*m)
	*m = append(*m, array, make([]byte, -len(array)&(vectorBytes-1)))
	return offset
}

// addPanels appends a matrix's blocks.
func addPanels[T sparse.Float](m *image, l *layout.Matrix) section {
	var panels []panel[T]
	var total int64
	for _, block := range l.Blocks {
		sources, _ := l.Column(int(block[0]))
		for members := range slices.Chunk(block, panelNeurons) {
			p := panel[T]{first: total, sources: int64(len(sources))}
			for n := copy(p.neuron[:], members); n < panelNeurons; n++ {
				p.neuron[n] = -1
			}
			for n, j := range members {
				p.bias[n] = T(l.BiasAt(int(j)))
			}
			panels, total = append(panels, p), total+p.sources
		}
	}

	source, weights := make([]int32, total), make([]T, total*panelNeurons)
	for _, p := range panels {
		sources, _ := l.Column(int(p.neuron[0]))
		copy(source[p.first:], sources)
		for n, j := range p.neuron {
			if j < 0 {
				break
			}
			_, column := l.Column(int(j))
			for k, w := range column {
				weights[(int(p.first)+k)*panelNeurons+n] = T(w)
			}
		}
	}
	return section{len(panels), m.add(structBytes(panels)), m.add(raw.Bytes(source)), m.add(raw.Bytes(weights))}
}

// addNeurons appends the neurons that are in no block. The longest come first,
// so that those in one slice, and in one warp, are about as long as each other.
func addNeurons[T sparse.Float](m *image, l *layout.Matrix) section {
	neurons := make([]neuron[T], len(l.Rest))
	for n, j := range l.Rest {
		neurons[n] = neuron[T]{index: j, edges: int32(l.Degree(j)), bias: T(l.BiasAt(int(j)))}
	}
	slices.SortFunc(neurons, func(a, b neuron[T]) int {
		return cmp.Or(cmp.Compare(b.edges, a.edges), cmp.Compare(a.index, b.index))
	})
	quads := 0
	for slice := range slices.Chunk(neurons, sliceNeurons) {
		for n := range slice {
			slice[n].first = uint32(quads + n)
		}
		quads += ceilDiv(int(slice[0].edges), quadEdges) * sliceNeurons
	}

	source, weights := make([]int32, quads*quadEdges), make([]T, quads*quadEdges)
	for _, n := range neurons {
		sources, column := l.Column(int(n.index))
		for k := range sources {
			at := (int(n.first)+k/quadEdges*sliceNeurons)*quadEdges + k%quadEdges
			source[at], weights[at] = sources[k], T(column[k])
		}
	}
	return section{len(neurons), m.add(structBytes(neurons)), m.add(raw.Bytes(source)), m.add(raw.Bytes(weights))}
}

func structBytes[S any](s []S) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(s[0])))
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
