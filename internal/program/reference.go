package program

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
)

// Reference runs a block in float64, as plainly as it can be done. The
// activations that it takes and gives are shaped [neuron, row].
func Reference(b Block[*Matrix], rows *mat.Dense) *mat.Dense {
	buffers := [MostBuffers]*mat.Dense{rows}
	for _, op := range b.Ops {
		x := buffers[op.Src]
		switch op.Kind {
		case Product:
			buffers[op.Dst] = multiply(x, op.Weights, op.Lo, op.Hi)
		case Map:
			f, y := definitionOf(op.Formula), x
			if op.ReadsDst() {
				y = buffers[op.Dst]
			}
			result := new(mat.Dense)
			result.Apply(func(j, row int, value float64) float64 { return f(value, y.At(j, row), op.P, op.Q) }, x)
			buffers[op.Dst] = result
		case Normalize:
			buffers[op.Dst] = mapRows(x, func(row []float64) {
				n := float64(len(row))
				floats.AddConst(-floats.Sum(row)/n, row)
				floats.Scale(1/math.Sqrt(floats.Dot(row, row)/n+op.P), row)
			})
		case Softmax:
			buffers[op.Dst] = mapRows(x, func(row []float64) { softmax(row, op.Formula) })
		default:
			_, count := x.Dims()
			result := mat.NewDense(op.Out, count, nil)
			for i := range count {
				result.SetCol(i, ByGroups(&op, func(b Buffer) []float64 { return mat.Col(nil, i, buffers[b]) }))
			}
			buffers[op.Dst] = result
		}
	}
	return buffers[b.Last().Dst]
}

// definitions are activations as PyTorch defines them, on package math. They
// share no code with the kernels' formulas, and so are a check on those.
var definitions = map[arith.Formula]func(x, p float64) float64{
	arith.LeakyReLU: func(x, slope float64) float64 { return max(x, 0) + slope*min(x, 0) },
	arith.GELU:      func(x, _ float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 },
	// (1 + tanh(u))/2 is the sigmoid of 2u, which keeps its digits where tanh nears -1.
	arith.GELUTanh: func(x, _ float64) float64 { return x / (1 + math.Exp(-2*math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) },
	arith.SiLU:     func(x, _ float64) float64 { return x / (1 + math.Exp(-x)) },
	arith.Tanh:     func(x, _ float64) float64 { return math.Tanh(x) },
	arith.Sigmoid:  func(x, _ float64) float64 { return 1 / (1 + math.Exp(-x)) },
}

// functions are the same for the formulas that have no cap.
var functions = map[arith.Formula]func(x, p float64) float64{
	arith.ELU:      func(x, scale float64) float64 { return max(x, 0) + scale*math.Expm1(min(x, 0)) },
	arith.Softplus: func(x, _ float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) },
	arith.Exp:      func(x, _ float64) float64 { return math.Exp(x) },
	arith.Ln:       func(x, _ float64) float64 { return math.Log(x) },
	arith.Erf:      func(x, _ float64) float64 { return math.Erf(x) },
	arith.Sin:      func(x, phase float64) float64 { return math.Sin(x + phase*math.Pi) },
}

// definitionOf returns the formula itself, unless it approximates one of the definitions.
func definitionOf(f arith.Formula) func(x, y, p, q float64) float64 {
	if exact, ok := definitions[f]; ok {
		return func(x, _, p, limit float64) float64 { return min(exact(x, p), limit) }
	}
	if exact, ok := functions[f]; ok {
		return func(x, _, p, _ float64) float64 { return exact(x, p) }
	}
	return arith.Func[float64](f)
}

func multiply(x *mat.Dense, m *Matrix, lo, hi float64) *mat.Dense {
	_, rows := x.Dims()
	y := mat.NewDense(m.Out, rows, nil)
	for j := range m.Out {
		sums, bias := y.RawRowView(j), m.BiasAt(j)
		sources, weights := m.Column(j)
		for k, source := range sources {
			floats.AddScaled(sums, weights[k], x.RawRowView(int(source)))
		}
		for i, sum := range sums {
			sums[i] = min(max(sum+bias, lo), hi)
		}
	}
	return y
}

// mapRows returns a copy of x with each row of the batch changed by f.
func mapRows(x *mat.Dense, f func(row []float64)) *mat.Dense {
	rows := mat.DenseCopyOf(x.T())
	for i := range rows.RawMatrix().Rows {
		f(rows.RawRowView(i))
	}
	return mat.DenseCopyOf(rows.T())
}

func softmax(row []float64, f arith.Formula) {
	floats.AddConst(-floats.Max(row), row)
	floats.AddConst(-floats.LogSumExp(row), row)
	if f == arith.Softmax {
		for j, x := range row {
			row[j] = math.Exp(x)
		}
	}
}
