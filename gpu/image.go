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
	bias            [panelNeurons]T
	neuron          [panelNeurons]int32
	first           int64
	sources, padded int32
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

// addPanels appends a matrix's blocks. With pad, its other neurons follow in padded panels.
func addPanels[T sparse.Float](m *image, l *layout.Matrix, pad bool) section {
	var panels []panel[T]
	var source []int32
	add := func(members, sources []int32, padded int32) {
		p := panel[T]{first: int64(len(source)), sources: int32(len(sources)), padded: padded}
		for n := copy(p.neuron[:], members); n < panelNeurons; n++ {
			p.neuron[n] = -1
		}
		for n, j := range members {
			p.bias[n] = T(l.BiasAt(int(j)))
		}
		panels, source = append(panels, p), append(source, sources...)
	}
	for _, block := range l.Blocks {
		sources, _ := l.Column(int(block[0]))
		for members := range slices.Chunk(block, panelNeurons) {
			add(members, sources, 0)
		}
	}
	if pad {
		for members, sources := range paddedPanels(l) {
			slices.Sort(sources)
			add(members, sources, 1)
		}
	}

	weights := make([]T, len(source)*panelNeurons)
	for _, p := range panels {
		for n, j := range p.neuron {
			if j < 0 || p.sources == 0 {
				break
			}
			sources, column := l.Column(int(j))
			cells := weights[int(p.first)*panelNeurons+n:]
			if p.padded != 0 {
				padWeights(cells, source[p.first:][:p.sources], sources, column)
				continue
			}
			for k, w := range column {
				cells[k*panelNeurons] = T(w)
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
