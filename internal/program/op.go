package program

import (
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
)

// A Kind is a kind of operation. Package stage fixes the arithmetic of each.
type Kind uint8

const (
	// Product writes x·Weights + bias to another buffer, clamped to the range from Lo to Hi.
	Product Kind = iota
	// Map applies Formula to each neuron, with the constants P and Q. The formula's x is
	// from Src, and its y from Dst, which may be the same buffer.
	Map
	// Normalize writes (x - mean)/√(variance + P) to another buffer, with each row's own mean and variance.
	Normalize
	// Softmax works in place. Its Formula is [arith.Softmax] or [arith.LogSoftmax].
	Softmax

	// The other kinds cut each of their buffers into Groups equal runs of neurons, and treat each
	// run by itself. An index is a whole number, and counts from the run's end if it is negative.
	// Any other number in Index gives NaNs, which fail the row.

	// Reduce writes one number: the run's [arith.Sum], [arith.SumSquares] with a p of 0, [arith.Largest] or [arith.Product].
	Reduce
	// TopK writes the indices of the greatest values, greatest first. Of equal
	// values the lower index comes first, and a NaN counts as infinity.
	TopK
	// Take writes, for each index, the value that Src has there.
	Take
	// Scatter takes the values of Src in order, each with its index, and applies Formula to Dst there.
	Scatter
	// Lookup takes the values of Src in order, each with its index, and sums the value times that
	// row of a table. It rounds each product and each sum. A value that is not finite gives NaNs.
	Lookup
)

var kindNames = [...]string{"product", "map", "normalize", "softmax", "reduce", "top-k", "take", "scatter", "lookup"}

// String returns the kind's name, which files store.
func (k Kind) String() string { return kindNames[k] }

// KindNamed returns the kind for which [Kind.String] gives a name.
func KindNamed(name string) (_ Kind, found bool) {
	at := slices.Index(kindNames[:], name)
	return Kind(at), at >= 0
}

// HasWeights reports whether operations of this kind have Weights.
func (k Kind) HasWeights() bool { return k == Product || k == Lookup }

// HasIndex reports whether operations of this kind read the buffer Index.
func (k Kind) HasIndex() bool { return k >= Take }

// A Buffer is the number of one of a block's buffers. The rows enter in buffer 0.
type Buffer int

// MostBuffers is how many buffers a block may have.
const MostBuffers = 32

// An Op is one operation. Its Kind says which of the fields from Index on it uses.
type Op[W any] struct {
	Kind Kind
	// Layer is the place in the block, from 0, of the layer that it belongs to.
	Layer int
	// It reads In neurons of Src, and writes Out neurons of Dst.
	Src, Dst Buffer
	In, Out  int

	Index   Buffer
	Groups  int
	Weights W
	Lo, Hi  float64
	Formula arith.Formula
	P, Q    float64
}

// ReadsDst reports whether the result depends on what Dst held before.
func (op *Op[W]) ReadsDst() bool {
	return op.Kind == Scatter || op.Kind == Softmax || op.Kind == Map && op.Formula.ReadsY()
}

// Indices returns how many neurons of Index the operation reads.
func (op *Op[W]) Indices() int {
	if op.Kind == Take {
		return op.Out
	}
	return op.In
}

// Place returns the place among n that an index stands for, or -1 if it stands for none.
func Place[T arith.Float](index T, n int) int {
	if index < T(-n) || index >= T(n) || T(int(index)) != index { // A NaN equals nothing.
		return -1
	}
	if index < 0 {
		return int(index) + n
	}
	return int(index)
}

// assignBuffers gives buffers to operations that follow each other, and returns the one that
// the last writes. The rows arrive in the buffer rows, and the buffer kept is not overwritten.
func assignBuffers[W any](ops []Op[W], rows, kept Buffer) Buffer {
	for i := range ops {
		op := &ops[i]
		op.Src, op.Dst = rows, rows
		if op.Kind == Product || op.Kind == Normalize {
			op.Dst = firstExcept(rows, kept)
		}
		rows = op.Dst
	}
	return rows
}

func firstExcept(a, b Buffer) (first Buffer) {
	for first == a || first == b {
		first++
	}
	return first
}
