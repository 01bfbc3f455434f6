package program

import (
	"fmt"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
)

// A Shape is all that decides how a layer joins those around it.
type Shape struct {
	In, Out int
	// Residual, if not zero, is the number of layers in the residual block that this one begins.
	Residual int
	// Graph says that the layer's operations may be any that pass [CheckGraph]. It is a block by itself.
	Graph bool
}

// A Layer is the operations of one layer, with the buffers that they have if it is a block by itself.
type Layer[W any] struct {
	Shape
	// Unless the layer is a graph, Ops has at least one product, and any map or softmax comes after the last.
	Ops []Op[W]
	// Activation is the name of its activation, for people to read.
	Activation string
}

// Buffers returns how many buffers the block that begins with this layer needs.
func (l *Layer[W]) Buffers() int {
	n := 2
	if l.Residual > 0 {
		n++ // one keeps what entered
	}
	for i := range l.Ops {
		n = max(n, int(l.Ops[i].Dst)+1)
	}
	return n
}

// Widest returns the most neurons that any of the layer's buffers holds.
func (l *Layer[W]) Widest() int { return max(l.In, l.WidestOutput()) }

// WidestOutput returns the most neurons that any of the layer's operations writes.
func (l *Layer[W]) WidestOutput() (n int) {
	for i := range l.Ops {
		n = max(n, l.Ops[i].Out)
	}
	return n
}

// NewLayer gives operations their widths and buffers.
func NewLayer(shape Shape, activation string, ops ...Op[*Matrix]) *Layer[*Matrix] {
	width := shape.In
	for i := range ops {
		ops[i].In = width
		if ops[i].Kind == Product {
			width = ops[i].Weights.Out
		}
		ops[i].Out = width
	}
	assignBuffers(ops, 0, noBuffer)
	return &Layer[*Matrix]{shape, ops, activation}
}

const noBuffer Buffer = -1

// Convert returns the same layer, with the weights of each operation in another form.
func Convert[W, V any](l *Layer[W], convert func(W) V) *Layer[V] {
	ops := make([]Op[V], len(l.Ops))
	for i, op := range l.Ops {
		ops[i] = Op[V]{
			Kind: op.Kind, Src: op.Src, Dst: op.Dst, In: op.In, Out: op.Out, Index: op.Index, Groups: op.Groups,
			Lo: op.Lo, Hi: op.Hi, Formula: op.Formula, P: op.P, Q: op.Q,
		}
		if op.Kind.HasWeights() {
			ops[i].Weights = convert(op.Weights)
		}
	}
	return &Layer[V]{l.Shape, ops, l.Activation}
}

// Split returns the layer's own product, and the operations before and after it.
// An earlier product only scales and shifts the inputs. The layer must not be a graph.
func (l *Layer[W]) Split() (before []Op[W], product *Op[W], after []Op[W]) {
	at := len(l.Ops) - 1
	for l.Ops[at].Kind != Product {
		at--
	}
	return l.Ops[:at], &l.Ops[at], l.Ops[at+1:]
}

// Weights returns the weights of the layer's own product.
func (l *Layer[W]) Weights() W {
	_, product, _ := l.Split()
	return product.Weights
}

// Matrices returns the weights that count as the layer's edges: those of its own product, or all of a graph's.
func (l *Layer[W]) Matrices() (all []W) {
	if !l.Graph {
		return []W{l.Weights()}
	}
	for _, op := range l.Ops {
		if op.Kind.HasWeights() {
			all = append(all, op.Weights)
		}
	}
	return all
}

// Cap returns the greatest activation, or zero if there is no limit.
func (l *Layer[W]) Cap() float64 {
	if limit := l.limit(); !math.IsInf(limit, 1) {
		return limit
	}
	return 0
}

func (l *Layer[W]) limit() float64 {
	if l.Graph {
		return math.Inf(1)
	}
	_, product, after := l.Split()
	if len(after) > 0 && after[0].Kind == Map {
		return after[0].Q
	}
	return product.Hi
}

// Passes estimates the work besides the edges of the layer's products, as how many activations of a row a plain pass would go over.
func (l *Layer[W]) Passes() (activations int) {
	ops := l.Ops
	if !l.Graph {
		before, _, after := l.Split()
		ops = slices.Concat(before, after)
	}
	passes := [...]int{Product: 2, Map: 2, Normalize: 3, Softmax: 5, Reduce: 1, TopK: 4, Take: 4, Scatter: 4, Lookup: 2}
	for _, op := range ops {
		switch op.Kind {
		case Reduce, TopK:
			activations += passes[op.Kind] * op.In
		case Lookup: // which also reads a row of its table for each index
			activations += passes[op.Kind]*op.Out + op.In*(op.Out/op.Groups)/2
		default:
			activations += passes[op.Kind] * op.Out
		}
	}
	if l.Residual > 0 {
		activations += l.In // for the sum
	}
	return activations
}

// SharedBias returns the bias that all of a layer's neurons have, or NaN if they differ or it is a graph.
func SharedBias(l *Layer[*Matrix]) float64 {
	if l.Graph {
		return math.NaN()
	}
	return l.Weights().SharedBias()
}

// KeepsZero reports whether a layer is sure to turn a row of zeros into a row of zeros.
// A residual block does if all of its layers do.
func KeepsZero(l *Layer[*Matrix]) bool {
	return !slices.ContainsFunc(l.Ops, func(op Op[*Matrix]) bool {
		switch op.Kind {
		case Product:
			return slices.ContainsFunc(op.Weights.Bias, func(b float64) bool { return max(b, op.Lo) != 0 }) || op.Lo > 0 || op.Hi < 0
		case Map:
			return arith.Func[float64](op.Formula)(0, 0, op.P, op.Q) != 0
		case Normalize:
			return op.P == 0
		case Reduce:
			return false
		default:
			return true
		}
	})
}

// CheckPrecision refuses a layer with a number that T can't hold.
func CheckPrecision[T arith.Float](l *Layer[*Matrix]) error {
	for _, op := range l.Ops {
		lists := [][]float64{{op.P}}
		if op.Kind.HasWeights() {
			lists = [][]float64{op.Weights.Weight, op.Weights.Bias}
		}
		for _, numbers := range lists {
			for _, x := range numbers {
				if T(x)*0 != 0 {
					return fmt.Errorf("%v is too large for float32: use 64-bit precision", x)
				}
			}
		}
		if op.Kind == Normalize && op.P != 0 && T(op.P) == 0 {
			return fmt.Errorf("epsilon %v is too small for float32: use 64-bit precision", op.P)
		}
	}
	return nil
}
