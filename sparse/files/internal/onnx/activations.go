package onnx

import (
	"fmt"
	"math"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/sparse/files/internal/dataflow"
)

// activation applies one that a layer can name.
func (g *graph) activation(x *value, name string, f arith.Formula, p float64) *value {
	if x.flow == nil {
		return g.mapped(f, x, p)
	}
	return g.then(x, g.step(x).Activate(name))
}

// curve applies erf, tanh or sigmoid, which may prove part of a longer activation.
func (g *graph) curve(f arith.Formula, x *value) *value {
	if x.flow == nil {
		return g.mapped(f, x, 0)
	}
	x = g.polynomial(x, 3)
	return g.with(x, x.flow.base, formula{factor: cubic{1}, curve: f.String(), argument: x.flow.formula.plain}, func() *dataflow.Step {
		if f == arith.Erf {
			return g.step(x).Map(f, 0)
		}
		return g.step(x).Activate(f.String())
	})
}

func (g *graph) sigmoid(x *value) *value  { return g.curve(arith.Sigmoid, x) }
func (g *graph) tanh(x *value) *value     { return g.curve(arith.Tanh, x) }
func (g *graph) softplus(x *value) *value { return g.mapped(arith.Softplus, x, 0) }

func (g *graph) leaky(x *value, slope float64) *value {
	return g.activation(x, fmt.Sprint("leaky-relu:", g.finite([]float64{slope})[0]), arith.LeakyReLU, slope)
}

func (g *graph) prelu(x, slope *value) *value {
	if g.isScalar(slope) {
		return g.leaky(x, g.scalar(slope))
	}
	if g.opset < 7 && len(slope.shape) == 1 { // which then has one for each channel
		slope = slope.as(append([]int{slope.shape[0]}, ones(len(x.shape)-2)...))
	}
	return g.add(g.maximum(num(0), x), g.mul(g.minimum(num(0), x), slope))
}

func (g *graph) gelu(x *value, approximation string) *value {
	if approximation == "tanh" {
		return g.activation(x, "gelu-tanh", arith.GELUTanh, 0)
	}
	if approximation != "none" {
		g.refuse("has the approximation %.40q", approximation)
	}
	return g.activation(x, "gelu", arith.GELU, 0)
}

func (g *graph) swish(x *value, slope float64) *value {
	if slope == 1 {
		return g.activation(x, "silu", arith.SiLU, 0)
	}
	return g.mul(x, g.sigmoid(g.mul(x, num(slope))))
}

func (g *graph) hardSigmoid(x *value, slope, offset float64) *value {
	return g.clip(g.add(g.mul(x, num(slope)), num(offset)), num(0), num(1))
}

func clipNode(g *graph) *value {
	bounds := []*value{num(g.number("min", math.Inf(-1))), num(g.number("max", math.Inf(1)))}
	for i := range bounds {
		if g.has(i + 1) {
			bounds[i] = g.input(i + 1)
		}
	}
	return g.clip(g.input(0), bounds[0], bounds[1])
}

func (g *graph) clip(x, least, most *value) *value {
	if x.flow != nil && g.isScalar(least) && g.isScalar(most) {
		// A layer shifts its values to clip them anywhere but at zero, which may round them.
		if lo, hi := g.scalar(least), g.scalar(most); lo < hi && (lo == 0 || !g.literal[g.node] && !x.isInteger()) {
			return g.then(x, g.step(x).Clip(openEnded(lo), openEnded(hi)))
		}
	}
	return g.minimum(g.maximum(x, least), most)
}

// openEnded takes the limits of float32 for infinities, as exporters mean them.
func openEnded(bound float64) float64 {
	if math.Abs(bound) >= math.MaxFloat32 {
		return bound * math.Inf(1)
	}
	return bound
}

func (g *graph) relu(x *value) *value               { return g.clip(x, num(0), num(math.Inf(1))) }
func (g *graph) elu(x *value, scale float64) *value { return g.mapped(arith.ELU, x, scale) }
func (g *graph) softsign(x *value) *value           { return g.div(x, g.add(g.abs(x), num(1))) }
