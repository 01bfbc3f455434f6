package onnx

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/cpu"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/stage/stagetest"
	"github.com/millrace-hpc/millrace/sparse"
)

// randomWeights returns a matrix of which a share is not zero.
func randomWeights(name string, in, out int, share float64) []byte {
	random, values := rand.New(rand.NewPCG(uint64(name[0]), 1)), make([]float32, in*out)
	for k := range values {
		if random.Float64() < share {
			values[k] = float32(random.NormFloat64() / math.Sqrt(share*float64(in)))
		}
	}
	return initializer(name, values, in, out)
}

func benchLayers(b *testing.B, width int, nodes string, initializers ...[]byte) sparse.Stack {
	layers, err := layersOf(decoded(b, encode(width, nodes, initializers...)))
	require.NoError(b, err)
	return layers
}

// bestTimes runs networks in turn on one thread, and returns the least microseconds that each took for a row.
func bestTimes(b *testing.B, networks ...sparse.Stack) []float64 {
	const rows = 128
	d, err := cpu.Open[float32](cpu.Options{Threads: 1})
	require.NoError(b, err)
	in := stage.Rows[float32]{Width: networks[0][0].In, IDs: span(0, rows)}
	for random := rand.New(rand.NewPCG(1, 2)); len(in.Values) < rows*in.Width; {
		in.Values = append(in.Values, float32(random.NormFloat64()))
	}
	var jobs []stage.Job[float32]
	loaded := 0
	for _, network := range networks {
		for i, l := range network {
			require.NoError(b, d.Load(loaded+i, stagetest.Analyzed(b, l)))
		}
		end := loaded + len(network)
		jobs, loaded = append(jobs, stage.Job[float32]{First: loaded, End: end, DropFrom: end, IDsOnly: true, In: []stage.Rows[float32]{in}, Out: new(stage.Rows[float32])}), end
	}
	best := slices.Repeat([]float64{math.Inf(1)}, len(jobs))
	for b.Loop() {
		for i, job := range jobs {
			spent, err := d.Run(b.Context(), job)
			require.NoError(b, err)
			best[i] = min(best[i], float64(spent)/float64(time.Microsecond)/rows)
		}
	}
	return best
}

// BenchmarkSwiGLU compares a block that is 90% pruned, with its RMSNorm and its sum, with its three products alone.
func BenchmarkSwiGLU(b *testing.B) {
	const nodes = "p Pow x 2; m ReduceMean p axes=1; e Add m 1e-6; s Sqrt e; r Reciprocal s; n Mul x r; t Mul n scale; " +
		"a MatMul t gate; z Sigmoid a; h Mul a z; u MatMul t up; v Mul h u; o MatMul v down; y Add x o"
	for _, width := range []int{256, 512, 1024, 2048} {
		b.Run(fmt.Sprint(width), func(b *testing.B) {
			hidden := width * 11 / 4
			block := benchLayers(b, width, nodes, initializer("scale", slices.Repeat([]float32{1.1}, width), width),
				randomWeights("gate", width, hidden, 0.1), randomWeights("up", width, hidden, 0.1), randomWeights("down", hidden, width, 0.1))
			lowered, err := block[0].Lower()
			require.NoError(b, err)
			products := slices.DeleteFunc(lowered.Ops, func(op stagetest.Op) bool { return op.Kind != program.Product || op.Weights.Edges() <= width })
			require.Len(b, products, 3)
			for i, ends := range [][2]program.Buffer{{0, 1}, {0, 2}, {2, 0}} {
				products[i].Src, products[i].Dst = ends[0], ends[1]
			}
			const blocks = 4 // so that taking in the rows is a small part of both
			times := bestTimes(b, slices.Repeat(block, blocks), slices.Repeat(sparse.Stack{sparse.GraphLayer(products)}, blocks))
			b.ReportMetric(times[0]/blocks, "block-µs/row")
			b.ReportMetric(times[0]/times[1], "block/products")
		})
	}
}

// BenchmarkTopK times the parts of a sparse autoencoder, and its decoder as a product over the whole dictionary.
func BenchmarkTopK(b *testing.B) {
	const width, encoder = 512, "a MatMul x encoder; r Relu a"
	for _, c := range []struct{ dictionary, k int }{{4096, 32}, {16384, 32}, {16384, 128}} {
		b.Run(fmt.Sprintf("%d/k=%d", c.dictionary, c.k), func(b *testing.B) {
			weights := [][]byte{randomWeights("encoder", width, c.dictionary, 0.02), randomWeights("decoder", c.dictionary, width, 1)}
			top := fmt.Sprint(encoder, "; v,i TopK r k=", c.k)
			times := bestTimes(b,
				benchLayers(b, width, encoder+"; y ReduceMax r axes=1", weights...), benchLayers(b, width, top, weights...),
				benchLayers(b, width, top+"; s Shape r; z Expand 0 s; f ScatterElements z i v axis=1; y MatMul f decoder", weights...),
				benchLayers(b, width, encoder+"; y MatMul r decoder", weights...))
			b.ReportMetric(times[1]-times[0], "top-k-µs/row")
			b.ReportMetric(times[2]-times[1], "decoder-µs/row")
			b.ReportMetric(times[3]-times[0], "whole-product-µs/row")
		})
	}
}
