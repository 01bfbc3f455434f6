package program

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
)

// MostOps is how many operations a graph may have.
const MostOps = 1 << 16

// CheckGraph returns an error unless devices can run some operations as one layer, with
// at most mostWidth neurons in a buffer. It leaves the arrays of their matrices unchecked.
func CheckGraph(ops []Op[*Matrix], mostWidth int) error {
	if len(ops) == 0 || len(ops) > MostOps {
		return fmt.Errorf("a graph of %d operations is outside the limit of 1..%d", len(ops), MostOps)
	}
	widths := [MostBuffers]int{ops[0].In} // zero until a buffer is written
	for i := range ops {
		op := &ops[i]
		if err := checkOp(op, &widths, mostWidth); err != nil {
			return fmt.Errorf("operation %d: %w", i+1, err)
		}
		widths[op.Dst] = op.Out
	}
	return nil
}

func checkOp(op *Op[*Matrix], widths *[MostBuffers]int, mostWidth int) error {
	inPlace := op.Kind == Map || op.Kind == Softmax
	switch {
	case op.Kind > Lookup:
		return fmt.Errorf("there is no kind %d", op.Kind)
	case min(op.Src, op.Dst, op.Index) < 0 || max(op.Src, op.Dst, op.Index) >= MostBuffers:
		return fmt.Errorf("it is over the limit of %d buffers, which hold the values that are needed at one time", MostBuffers)
	case min(op.In, op.Out) < 1 || max(op.In, op.Out) > mostWidth:
		return fmt.Errorf("shape %d × %d is outside 1..%d", op.In, op.Out, mostWidth)
	case widths[op.Src] != op.In || op.ReadsDst() && widths[op.Dst] != op.Out || op.Kind.HasIndex() && widths[op.Index] != op.Indices():
		return errors.New("a buffer that it reads has another number of neurons")
	case !inPlace && op.Dst == op.Src || op.Kind.HasIndex() && op.Dst == op.Index:
		return errors.New("it cannot work in place")
	case op.Kind >= Reduce && (op.Groups < 1 || op.In%op.Groups != 0 || op.Out%op.Groups != 0):
		return fmt.Errorf("shape %d × %d cannot be cut into %d groups", op.In, op.Out, op.Groups)
	case op.Kind.HasWeights() != (op.Weights != nil) || op.P*0 != 0 || math.IsNaN(op.Q) || !fits(op):
		return fmt.Errorf("its shape, formula or constants do not suit a %v", op.Kind)
	}
	return nil
}

// fits checks what is particular to an operation's kind.
func fits(op *Op[*Matrix]) bool {
	among := func(formulas ...arith.Formula) bool { return slices.Contains(formulas, op.Formula) }
	switch m := op.Weights; op.Kind {
	case Product:
		return !m.Table && m.In == op.In && m.Out == op.Out && op.Lo <= op.Hi
	case Map:
		return op.In == op.Out && op.Formula.Maps()
	case Normalize:
		return op.In == op.Out && op.P >= 0
	case Softmax:
		return op.Src == op.Dst && among(arith.Softmax, arith.LogSoftmax)
	case Reduce:
		return op.Out == op.Groups && among(arith.Sum, arith.SumSquares, arith.Largest, arith.Product)
	case TopK:
		return op.Out <= op.In
	case Scatter:
		return among(arith.Copy, arith.Add, arith.Multiply, arith.Maximum, arith.Minimum)
	case Lookup:
		return m.Table && m.In == op.Out/op.Groups && !slices.ContainsFunc(m.Bias, func(b float64) bool { return b != 0 })
	default:
		return true
	}
}
