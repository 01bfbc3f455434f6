package program

import "github.com/millrace-hpc/millrace/internal/kernel/arith"

// A Kind is a kind of operation. Package stage fixes the arithmetic of each.
type Kind uint8

const (
	// Product writes x·Weights + bias to another buffer, clamped to the range from Lo to Hi.
	Product Kind = iota
	// Map applies Formula to each neuron, with the constants P and Q. The formula's x is
	// from Src, and its y from Dst. Only [arith.Add] has two different buffers.
	Map
	// Normalize writes (x - mean)/√(variance + P) to another buffer, with each row's own mean and variance.
	Normalize
	// Softmax works in place. Its Formula is [arith.Softmax] or [arith.LogSoftmax].
	Softmax
)

// A Buffer is the number of one of a block's buffers. The rows enter in buffer 0.
type Buffer int

// MostBuffers is how many buffers any block can be run in.
const MostBuffers = 3

// An Op is one operation. Its Kind says which of the last five fields it uses.
type Op[W any] struct {
	Kind Kind
	// Layer is the place in the block, from 0, of the layer that it belongs to.
	Layer int
	// It reads In neurons of Src, and writes Out neurons of Dst.
	Src, Dst Buffer
	In, Out  int

	Weights W
	Lo, Hi  float64
	Formula arith.Formula
	P, Q    float64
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
