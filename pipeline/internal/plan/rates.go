package plan

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"slices"
)

// MaxShapes is the most shapes at which one kernel is timed.
const MaxShapes = 3

// Rates are what a device was measured to take, in seconds.
type Rates struct {
	// Block and Gather are for one edge of one row, at each of that kernel's [Shapes].
	Block, Gather [MaxShapes]float64
	// Move is for reading one activation and writing it elsewhere, and Visit for one
	// pass of a step such as a LayerNorm over it.
	Move, Visit float64
	// Entry is for one non-zero of a sparse input.
	Entry float64
	// ToHost and FromHost are for one activation that leaves or enters in host memory.
	ToHost, FromHost float64
	// Job is for a job that has next to no work.
	Job float64
	// SkipsZeros says that the device has the kernel which a layer's [RowKernel] describes.
	SkipsZeros bool
}

// Slowed returns the rates of a device that computes factor times as slowly.
func (r Rates) Slowed(factor float64) Rates {
	for i := range MaxShapes {
		r.Block[i] *= factor
		r.Gather[i] *= factor
	}
	r.Move, r.Visit, r.Entry = r.Move*factor, r.Visit*factor, r.Entry*factor
	return r
}

// A Handover is what passing rows from a rank to the next costs each of the two, in
// seconds: for each activation, and for each batch.
type Handover struct{ Activation, Batch float64 }

// A Shape is the part of a layer that one kernel computes: Out neurons, each
// of which reads Degree of In sources.
type Shape struct {
	In, Out, Degree int
	// InPlace says that its wiring lets a CPU run it in one tile.
	InPlace bool
}

// shape returns the part of the layer that has the given number of its edges.
func (l *Layer) shape(edges int) Shape {
	if s := l.Graph.Heaviest; s.Degree > 0 {
		s.Out = min(s.Out, max(edges/s.Degree, 1))
		return s
	}
	degree := min(max((l.BlockEdges+l.GatherEdges)/max(l.Neurons, 1), 1), l.In)
	return Shape{In: l.In, Out: max(edges/degree, 1), Degree: degree, InPlace: l.Slots > 0}
}

// Shapes returns the shapes at which to time each kernel: those that have the most of the
// network's edges. A kernel's rate depends on whether its sources fit in a cache, and
// on how many edges share a neuron's cost.
func Shapes(layers []Layer) (block, gather []Shape) {
	return heaviest(layers, func(l *Layer) int { return l.BlockEdges }), heaviest(layers, func(l *Layer) int { return l.GatherEdges })
}

// heaviest takes shapes as one if their widths and their degrees have the same number of bits.
func heaviest(layers []Layer, edgesOf func(*Layer) int) (shapes []Shape) {
	type class struct{ first, edges int }
	classes := map[[2]int]class{}
	for i := range layers {
		if edges := edgesOf(&layers[i]); edges > 0 {
			s := layers[i].shape(edges)
			key := [2]int{bits.Len(uint(s.In)), bits.Len(uint(s.Degree))}
			c := cmp.Or(classes[key], class{first: i})
			classes[key] = class{c.first, c.edges + edges}
		}
	}
	sorted := slices.SortedFunc(maps.Values(classes), func(a, b class) int { return cmp.Or(b.edges-a.edges, a.first-b.first) })
	for _, c := range sorted[:min(len(sorted), MaxShapes)] {
		shapes = append(shapes, layers[c.first].shape(edgesOf(&layers[c.first])))
	}
	return shapes
}

// nearest returns the index of the shape that is most like s, or zero if there are none.
func nearest(shapes []Shape, s Shape) (best int) {
	apart := func(a, b int) float64 { return math.Abs(math.Log(float64(a) / float64(b))) }
	distance := func(i int) float64 { return apart(shapes[i].In, s.In) + apart(shapes[i].Degree, s.Degree) }
	for i := range shapes {
		if distance(i) < distance(best) {
			best = i
		}
	}
	return best
}
