package onnx

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/internal/raw"
)

func message(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func varint(number protowire.Number, x int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(x))
}

func initializer(name string, values []float32, shape ...int) []byte {
	var dims []byte
	for _, side := range shape {
		dims = append(dims, varint(1, side)...)
	}
	return message(5, dims, varint(2, 1), message(8, []byte(name)), message(9, raw.Bytes(values)))
}

// encode writes a model that takes x, with nodes such as "y Mul x 0.5; z Softmax y axis=1".
// A number is a scalar constant, and the last node gives the output.
func encode(width int, nodes string, initializers ...[]byte) []byte {
	return encodeFor([]int{0, width}, nodes, initializers...)
}

// encodeFor takes the shape of x, in which 0 is a dynamic side.
func encodeFor(shape []int, nodes string, initializers ...[]byte) []byte {
	graph, output := slices.Concat(initializers...), ""
	for text := range strings.SplitSeq(nodes, ";") {
		words := strings.Fields(text)
		output, _, _ = strings.Cut(words[0], ",")
		dot := strings.LastIndexByte(words[1], '.')
		n := slices.Concat(message(3, []byte(output)), message(4, []byte(words[1][dot+1:])), message(7, []byte(words[1][:max(dot, 0)])))
		for name := range strings.SplitSeq(words[0], ",") {
			n = append(n, message(2, []byte(name))...)
		}
		for _, word := range words[2:] {
			if name, value, ok := strings.Cut(word, "="); ok {
				var ints []byte
				for text := range strings.SplitSeq(value, ",") {
					x, _ := strconv.Atoi(text)
					ints = append(ints, varint(8, x)...)
				}
				n = append(n, message(5, message(1, []byte(name)), ints)...)
				continue
			}
			if x, err := strconv.ParseFloat(word, 32); err == nil {
				graph = append(graph, initializer(word, []float32{float32(x)})...)
			}
			n = append(n, message(1, []byte(word))...)
		}
		graph = append(graph, message(1, n)...)
	}
	var sides []byte
	for _, side := range shape {
		sides = append(sides, message(1, varint(1, side))...)
	}
	input := message(11, message(1, []byte("x")), message(2, message(1, varint(1, 1), message(2, sides))))
	return slices.Concat(varint(1, 8), message(7, graph, input, message(12, message(1, []byte(output)))), message(8, varint(2, 17)))
}

func decoded(t testing.TB, file []byte) *Model {
	m, err := Decode(file)
	require.NoError(t, err)
	return m
}

func TestALayerIsAdmittedBeforeItIsRead(t *testing.T) {
	network, err := decoded(t, encode(2, "h MatMul x w; y Mul h 2", initializer("w", []float32{1, 0, 2, 0, 3, 4}, 2, 3))).Read(nil)
	require.NoError(t, err)
	_, err = network.Chain.Layer(0, func(s memory.LayerSize) error { return fmt.Errorf("%+v", s) })
	require.EqualError(t, err, "layer 1: {In:2 Out:3 Edges:4 Scratch:32}")
}

const geluNodes = "a Div x 1.4142135; b Erf a; c Add b 1; d Mul x c; y Mul d 0.5"

func TestActivationsAreKnownByWhatTheyCompute(t *testing.T) {
	sigmoid := func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
	gelu := func(x float64) float64 { return x * (1 + math.Erf(x/math.Sqrt2)) / 2 }
	geluTanh := func(x float64) float64 { return x * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) / 2 }
	const inner = "p Pow u 3; q Mul 0.044715 p; r Add u q; s Mul 0.7978846 r; t Tanh s; v Add 1 t; w Mul u v; y Mul 0.5 w"
	for nodes, f := range map[string]func(float64) float64{
		geluNodes: gelu,
		"a Mul 0.70710677 x; b Erf a; h Mul x 0.5; c Mul h b; y Add c h": gelu,
		"u Identity x; " + inner:                          geluTanh,
		"k Mul x 2; u Add k 1; " + inner:                  func(x float64) float64 { return geluTanh(2*x + 1) },
		"s Sigmoid x; y Mul s x":                          func(x float64) float64 { return x * sigmoid(x) },
		"k Mul x 1.75; s Sigmoid k; y Mul x s":            func(x float64) float64 { return x * sigmoid(1.75*x) },
		"t Tanh x; s Sigmoid t; y Mul t s":                func(x float64) float64 { return math.Tanh(x) * sigmoid(math.Tanh(x)) },
		"s Sigmoid x; y Sub 1 s":                          func(x float64) float64 { return 1 - sigmoid(x) },
		strings.Replace(geluNodes, "1.4142135", "1.5", 1): func(x float64) float64 { return x * (1 + math.Erf(x/1.5)) / 2 },
		"y Gelu x":                 gelu,
		"y Swish x":                func(x float64) float64 { return x * sigmoid(x) },
		"y Clip x -1 2":            func(x float64) float64 { return min(max(x, -1), 2) },
		"y Clip x -100 0":          func(x float64) float64 { return min(x, 0) },
		"y Clip x -3 -1":           func(x float64) float64 { return min(max(x, -3), -1) },
		"y Clip x 1 2":             func(x float64) float64 { return min(max(x, 1), 2) },
		"y Clip x -1 inf":          func(x float64) float64 { return max(x, -1) },
		"y Clip x -inf -1":         func(x float64) float64 { return min(x, -1) },
		"a Add x 1; y Clip a -1 2": func(x float64) float64 { return min(max(x+1, -1), 2) },
		"r Relu x; y Sub x r":      func(x float64) float64 { return min(x, 0) },
		"a Erf x; y Mul a x":       func(x float64) float64 { return x * math.Erf(x) },
		strings.Replace(geluNodes, "b 1", "b 1.25", 1): func(x float64) float64 { return gelu(x) + x/8 },
		"a Sub x 1000; b Mul a a; y Sqrt b":            func(x float64) float64 { return 1000 - x },
		"y Mish x":                                     func(x float64) float64 { return x * math.Tanh(math.Log1p(math.Exp(x))) },
		"y PRelu x 0.25":                               func(x float64) float64 { return max(x, x/4) },
	} {
		layers, err := layersOf(decoded(t, encode(1, nodes)))
		require.NoError(t, err, nodes)
		x := []float64{-7, -2, -0.5, 0, 0.3, 1, 2.5, 9}
		for i, y := range outputsOf(t, layers, x) {
			assert.InDelta(t, f(x[i]), y, 2e-6, nodes)
		}
	}
}

func TestWhatMixesRowsIsRefusedByNode(t *testing.T) {
	w := initializer("w", []float32{1, 2, 3, 4}, 2, 2)
	const rows = "s Shape x; n Gather s 0; "
	for nodes, want := range map[string]string{
		"y MaxPool x":                                    `node 1, "y", with the operator "MaxPool", cannot be run: it slides a window`,
		"unused Det x; y Relu x":                         `"Det"`,
		"t Transpose x; y MatMul x t":                    `node 2, "y", with the operator "MatMul", multiplies two matrices that both come from the inputs, as attention does`,
		"y MatMul w x":                                   "mixes rows",
		"y Gemm x w transA=1":                            "mixes rows",
		"y Softmax x axis=0":                             "mixes rows",
		"y ReduceMean x":                                 "mixes rows",
		"y Concat x x axis=0":                            "mixes rows",
		"y Gather x 0":                                   "mixes rows",
		"y Slice x starts=0 ends=20000":                  "mixes rows",
		"y TopK x k=1 axis=0":                            "mixes rows",
		"f Flatten x axis=0; y Softmax f":                "mixes rows",
		"r Reshape x shape=-1,1; y Softmax r axis=0":     "mixes rows",
		"y Reshape x shape=-1,4":                         "mix the rows",
		"t Transpose x; y Reshape t shape=-1,2":          "mixes them",
		"m ReduceSum x axes=1; t Transpose m; y Add m t": "mixes the rows",
		"y Transpose x":                                  "so that the rows come first",
		"y Add x w":                                      "not the same for each row",
		rows + "f Cast n to=1; y Div x f":                "the number of rows",
		rows + "l Less n 50000; y Where l x 0":           "the number of rows",
		rows + "m Add n 1; y Mul x m":                    "the number of rows",
		"y DynamicQuantizeLinear x":                      "quantize_static",
		"y Relu x strange=1":                             `the attribute "strange"`,
		"y Cast x to=3":                                  "can only cast",
		"i Cast x to=7; y Div i i":                       "divides integers",
		"y ArgMax x axis=1":                              "export the scores too",
		"y Dropout x 0.5 1":                              "training mode",
		"y Div x 0":                                      "divides by zero",
		"y Relu y":                                       "which no node gives",
		"y Relu w":                                       "not numbers that are computed from each row",
	} {
		_, err := layersOf(decoded(t, encode(2, nodes, w)))
		assert.ErrorContains(t, err, want, nodes)
	}
}

func TestRandomLayersReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(16, 2))
	for range 50 {
		widths := []int{2 + random.IntN(6)}
		var nodes []string
		var tensors [][]byte
		var weights [][]float32 // each as [out, in]
		last := "x"
		for i := range 1 + random.IntN(4) {
			in, out, flip := widths[i], 2+random.IntN(6), random.IntN(2)
			want, stored := make([]float32, in*out), make([]float32, in*out)
			for k := range want {
				want[k] = float32(random.NormFloat64()) * float32(random.IntN(2))
				stored[[]int{k%in*out + k/in, k}[flip]] = want[k]
			}
			tensors = append(tensors, initializer(fmt.Sprint("w", i), stored, [][]int{{in, out}, {out, in}}[flip]...))
			nodes = append(nodes, fmt.Sprintf("g%d Gemm %s w%[1]d transB=%[3]d; r%[1]d Relu g%[1]d", i, last, flip))
			widths, weights, last = append(widths, out), append(weights, want), fmt.Sprint("r", i)
		}
		layers, err := layersOf(decoded(t, encode(widths[0], strings.Join(nodes, ";"), tensors...)))
		require.NoError(t, err)
		require.Len(t, layers, len(weights))
		for i, l := range layers {
			got := make([]float32, l.In*l.Out)
			for j := range l.Out {
				sources, values := l.Column(j)
				for k, source := range sources {
					got[j*l.In+int(source)] = float32(values[k])
				}
			}
			require.True(t, slices.Equal(weights[i], got))
			require.False(t, l.Linear || slices.Contains(l.Weight, 0))
		}
	}
}

func TestAClipIsShiftedOnlyWhereThatCannotShow(t *testing.T) {
	w, large := initializer("w", []float32{0.5, 0.2, -0.3, 0.4}, 2, 2), initializer("large", []float32{0.5, 0.2, -300, 0.4}, 2, 2)
	for nodes, shifted := range map[string]bool{
		"a Gemm x w 0.1; c Clip a -1 1; y MatMul c w":                           true,
		"a MatMul x w; c Clip a -1 1; y MatMul c w":                             false,
		"a Gemm x w 0.1; c Clip a -1 1; b MatMul c w; r Relu b; y Gemm r large": false,
		"a Gemm x w 0.1; c Clip a -1 1; y LayerNormalization c 1":               false,
	} {
		layers, err := layersOf(decoded(t, encode(2, nodes, w, large)))
		require.NoError(t, err)
		assert.Equal(t, shifted, !layers[0].Linear, nodes)
	}
}

func TestADifferenceOfTimesIsScaledAfterwards(t *testing.T) {
	layers, err := layersOf(decoded(t, encode(2, "d MatMul x w; y Mul d 0.3", initializer("w", []float32{-1, 1}, 2, 1))))
	require.NoError(t, err)
	require.Equal(t, []float64{-1, 1}, layers[0].Weight)
}

func TestManyScalesCopyTheWeightsFewTimes(t *testing.T) {
	const width, scales = 200, 2000
	nodes := "s0 MatMul x w"
	for i := range scales {
		nodes += fmt.Sprintf("; s%d Mul s%d v", i+1, i)
	}
	m := decoded(t, encode(width, nodes,
		initializer("w", slices.Repeat([]float32{3}, width*width), width, width), initializer("v", slices.Repeat([]float32{-1}, width), width)))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	layers, err := layersOf(m)
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	require.Equal(t, 3.0, layers[0].Weight[0])
	const oneCopy = 8 * width * width
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(scales*oneCopy/4))
}

func TestHugeClaimsCostNothing(t *testing.T) {
	for want, file := range map[string][]byte{
		"calls for":             encode(1<<20, "y MatMul x w", initializer("w", nil, 1<<20, 1<<20)),
		"far beyond the limits": encode(2, "y MatMul x w", initializer("w", nil, 1<<40, 1<<40)),
		"more than the limit":   encode(1<<24, "y Relu x"),
		"describes more":        encode(2, "y Tile w 0", initializer("w", nil, 1<<40, 0)),
		"width is outside":      encode(1<<40, "y Relu x"),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := layersOf(decoded(t, file))
		runtime.ReadMemStats(&after)
		require.ErrorContains(t, err, want)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
	}
	_, err := Decode([]byte("\x08\x08\x3a\xff\xff\xff\xff\x7f"))
	require.ErrorIs(t, err, errDamaged)
}

func FuzzONNX(f *testing.F) {
	w := initializer("w", []float32{1, 0, 3, 4}, 2, 2)
	for _, nodes := range []string{
		geluNodes, "m Mul w w; t Transpose m; a Gemm x t 1 transB=1; r Clip a 0 6; s Add r x; y LogSoftmax s",
		"m ReduceMean x axes=1; c Sub x m; p Pow c 2; v ReduceMean p axes=1; e Add v 0.5; d Sqrt e; y Div c d",
		"v,i TopK x k=1; s Shape x; z Expand 0 s; t ScatterElements z i v axis=1; e Gather w i; f Flatten e; c Concat t f axis=1; y Elu c",
		"t Transpose x; a MatMul w t; b Transpose a; l Less b x; p,q Split l axis=1; c Where p b x; y Slice c starts=1 ends=2 axes=1",
		"s Shape x; n Gather s 0; u Unsqueeze n axes=0; m Unsqueeze -1 axes=0; c Concat u m axis=0; r Reshape x c; y LayerNormalization r 2",
	} {
		_, err := layersOf(decoded(f, encode(2, nodes, w)))
		require.NoError(f, err, nodes)
		f.Add(encode(2, nodes, w))
	}
	f.Add(encode(2, "q Mul w 2; y MatMul x q", sparseInitializer("w", []float32{1, 2}, []int64{0, 3}, 2, 2)))
	f.Fuzz(func(t *testing.T, file []byte) {
		if m, err := Decode(file); err == nil {
			if layers, err := layersOf(m); err == nil && layers[0].In < 1000 {
				outputsOf(t, layers, make([]float64, layers[0].In)) // which requires a valid network
			}
		}
	})
}
