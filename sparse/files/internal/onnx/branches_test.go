package onnx

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// outline gives the operations of each layer that is a graph, and the activation of any other.
func outline(t *testing.T, layers sparse.Stack) string {
	var all []string
	for _, l := range layers {
		lowered, err := l.Lower()
		require.NoError(t, err)
		names := []string{l.ActivationName()}
		if l.IsGraph() {
			names = nil
			for _, op := range lowered.Ops {
				if names = append(names, op.Kind.String()); op.Kind == program.Map {
					names[len(names)-1] = op.Formula.String()
				}
			}
		}
		all = append(all, strings.Join(names, " "))
	}
	return strings.Join(all, " | ")
}

func TestBranchesJoinAgain(t *testing.T) {
	w := initializer("w", []float32{1, 2, 3, 4}, 2, 2) // which takes the row 1, -1 to -2, -2
	for _, c := range []struct {
		nodes, outline string
		want           []float64
	}{
		{"a MatMul x w; r Relu x; g Mul a r; y MatMul g w", "product product multiply | none", []float64{-2, -4}},
		{"a MatMul x w; b MatMul a w; c Add a b; y Add x c", "product product add add", []float64{-9, -15}},
		{"a MatMul x w; b Abs a; c MatMul b w; y Relu c", "product abs | relu", []float64{8, 12}},
		{"q ReduceSumSquare x axes=1; n Mul x q; s Mul n 3; a MatMul s w; b MatMul s w; g Mul a b; y Add g x",
			"reduce product multiply product product multiply add", []float64{145, 143}},
		{"z Mul x 0; s Softmax z; y Add s x", "product softmax add", []float64{1.5, -0.5}},
		{"y Relu a; a MatMul x w; z Neg y", "relu | none", []float64{0, 0}},
		{"y Gemm x w transB=1; t Gemm w x transB=1; u Transpose t; z Sub y u", "", []float64{0, 0}},
		{"a MatMul x w; y Concat x a x axis=1", "", []float64{1, -1, -2, -2, 1, -1}},
		{"r Reshape x shape=-1,1; c Concat r r axis=1; m MatMul c w; y Reshape m shape=-1,4", "", []float64{4, 6, -4, -6}},
		{"m MatMul w w; s ReduceMax m axes=0; y Mul x s", "none", []float64{15, -22}},
		{"l Less x 0; m Where l -inf x; y Softmax m", "", []float64{1, 0}},
		{"a Mul x 49; d Div a 49; y Floor d", "", []float64{1, -1}}, // 49·(1/49) is below 1
		{"p Add x 2; n Sub x 3; y Pow n p", "", []float64{-8, -4}},
	} {
		layers, err := layersOf(decoded(t, encode(2, c.nodes, w)))
		require.NoError(t, err, c.nodes)
		assert.InDeltaSlice(t, c.want, outputsOf(t, layers, []float64{1, -1}), 1e-12, c.nodes)
		if c.outline != "" {
			assert.Equal(t, c.outline, outline(t, layers), c.nodes)
		}
	}
}

func TestWhichAxesAreRows(t *testing.T) {
	w, kernel := initializer("w", []float32{1, 2, 3, 4}, 2, 2), initializer("k", []float32{1, 2, 3, 4}, 1, 2, 2)
	for _, c := range []struct {
		shape []int
		nodes string
		width int
	}{
		{[]int{0, 0, 2}, "y MatMul x w", 2},
		{[]int{0, 3, 2}, "r Reshape x shape=-1,2; m MatMul r w; y Reshape m shape=-1,3,2", 2},
		{[]int{0, 3, 2}, "y Relu x", 6},
		{[]int{0, 3, 2}, "m MatMul x w; y Flatten m", 6},
		{[]int{0, 3, 2}, "m MatMul x w; y ReduceMean m axes=1", 6},
		{[]int{2}, "y MatMul w x", 2},
		{[]int{2, 1}, "y MatMul w x", 2},
		{[]int{0, 2, 2}, "y Conv x k", 4},
	} {
		layers, err := layersOf(decoded(t, encodeFor(c.shape, c.nodes, w, kernel)))
		require.NoError(t, err, c)
		assert.Equal(t, c.width, layers[0].In, c)
	}
	for want, file := range map[string][]byte{
		"mixes rows or positions": encodeFor([]int{0, 0, 2}, "y ReduceMean x axes=1"),
		"order of the rows":       encodeFor([]int{0, 0, 2}, "y Transpose x perm=1,0,2"),
		"as attention does":       encodeFor([]int{1, 3, 2}, "t Transpose x perm=0,2,1; y MatMul x t"),
		"sliding":                 encodeFor([]int{0, 2, 5}, "y Conv x k", kernel),
		"not the same for each":   encodeFor([]int{2, 2}, "y Add x w", w),
	} {
		_, err := layersOf(decoded(t, file))
		assert.ErrorContains(t, err, want)
	}
}

func TestADecoderReadsOnlyTheChosenRows(t *testing.T) {
	x, table := make([]float64, 16), make([]float32, 16)
	for j := range x {
		x[j], table[j] = float64(j%7), float32(j)
	}
	const top = "v,i TopK x k=2; s Shape x; z Expand 0 s; "
	for _, nodes := range []string{
		top + "f ScatterElements z i v axis=1; y Gemm f w 1",
		top + "f ScatterElements z i v axis=1; r Relu f; y Gemm r w 1",
		top + "t Shape i; o Expand 1 t; m ScatterElements z i o axis=1; f Mul x m; y Gemm f w 1",
	} {
		layers, err := layersOf(decoded(t, encode(16, nodes, initializer("w", table, 16, 1))))
		require.NoError(t, err)
		require.Equal(t, []float64{6*6 + 6*13 + 1}, outputsOf(t, layers, x))
		require.Contains(t, outline(t, layers), "lookup")
		require.NotContains(t, outline(t, layers), "scatter")
	}
}

func TestOnlyWhatIsReplacedMayBeMissing(t *testing.T) {
	const first = "a,b Split x axis=1; n IsNaN a; f Where n 5 a; "
	for nodes, want := range map[string][]bool{
		"s Mul x 2; n IsNaN s; y Where n 5 s":        {true, true},
		first + "y Concat f b axis=1":                {true, false},
		first + "i Cast n to=1; y Concat f i axis=1": {true, false},
		first + "y Concat f a axis=1":                nil,
		"n IsNaN x; y Where n x 5":                   nil,
	} {
		network, err := decoded(t, encode(2, nodes)).Read(nil)
		require.NoError(t, err)
		var got []bool
		for _, f := range network.Features {
			got = append(got, f.Imputed)
		}
		assert.Equal(t, want, got, nodes)
	}
}

func sparseInitializer(name string, values []float32, indices []int64, rows, columns int) []byte {
	dims := varint(1, len(values))
	if len(indices) > len(values) {
		dims = append(dims, varint(1, 2)...)
	}
	return message(15, message(1, varint(1, len(values)), varint(2, 1), message(8, []byte(name)), message(9, raw.Bytes(values))),
		message(2, dims, varint(2, 7), message(9, raw.Bytes(indices))), varint(3, rows), varint(3, columns))
}

func TestSparseWeightsStaySparse(t *testing.T) {
	const width = 100_000 // so that dense weights would take 40 GB
	for _, indices := range [][]int64{{7, 3*width + 2}, {0, 7, 3, 2}} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		layers, err := layersOf(decoded(t, encode(width, "s Mul w 2; y Gemm x s transB=1", sparseInitializer("w", []float32{1, 5}, indices, width, width))))
		runtime.ReadMemStats(&after)
		require.NoError(t, err)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(200*width))
		require.Equal(t, []any{[]int64{0, 1, 1, 1, 2}, []int32{7, 2}, []float64{2, 10}}, []any{layers[0].Start[:5], layers[0].Source, layers[0].Weight})
	}
	for _, indices := range [][]int64{{1, 1}, {2, 1}, {0, 4}, {-1, 0}, {0, 0, 0, 2}} {
		_, err := layersOf(decoded(t, encode(2, "y MatMul x w", sparseInitializer("w", []float32{1, 5}, indices, 2, 2))))
		assert.ErrorContains(t, err, `sparse tensor "w" is damaged`, indices)
	}
	_, err := layersOf(decoded(t, encode(2, "y MatMul x w", sparseInitializer("w", []float32{float32(math.NaN())}, []int64{1}, 2, 2))))
	require.ErrorContains(t, err, "NaN")
}

// Each of these values is read again at the end, so all are needed at once.
func TestBuffersAreLimited(t *testing.T) {
	chained := func(n int) error {
		nodes, sums := []string{"v0 Abs x"}, []string{fmt.Sprintf("s%d Abs v%[1]d", n)}
		for i := range n {
			nodes, sums = append(nodes, fmt.Sprintf("v%d Abs v%d", i+1, i)), append(sums, fmt.Sprintf("s%d Add s%d v%[1]d", n-1-i, n-i))
		}
		_, err := layersOf(decoded(t, encode(2, strings.Join(slices.Concat(nodes, sums), ";"))))
		return err
	}
	require.NoError(t, chained(program.MostBuffers-1))
	require.ErrorContains(t, chained(program.MostBuffers), "limit of 32 buffers")
}

// FuzzOperators writes well-formed models of any operators, inputs and attributes, which changing a file's bytes would seldom find.
func FuzzOperators(f *testing.F) {
	names := slices.Sorted(maps.Keys(operators))
	attributes := strings.Fields(`axis axes perm shape k to keepdims starts ends steps split pads transA transB largest value_ints start
		offset scale coefficients intercepts cats_int64s zeros keys_int64s values_int64s imputed_value_floats inputdimensions classlabels_ints`)
	lists := strings.Fields("0 1 -1 2 7 9 0,1 1,0 -1,1 -1,2 0,2,1 0,1,0,1 1,1")
	shapes := [][]int{{0, 2}, {2, 2}, {1, 2}, {2}, {0, 2, 2}, {0, 0, 2}, {0, 1}, {}}
	constants := [][]byte{
		initializer("w", []float32{1, 0, -1, 2}, 2, 2), initializer("v", []float32{1, 0}, 2), initializer("e", nil, 0), initializer("f", nil, 2, 0),
		initializer("c", []float32{1, 0, 1, 1}, 1, 2, 2), sparseInitializer("s", []float32{1}, []int64{1}, 2, 2),
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		seed := make([]byte, 4+random.IntN(20))
		for i := range seed {
			seed[i] = byte(random.Uint32())
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, choices []byte) {
		choose := func(n int) (choice int) {
			if len(choices) > 0 {
				choice, choices = int(choices[0])%n, choices[1:]
			}
			return choice
		}
		shape, values := shapes[choose(len(shapes))], strings.Fields("x x x w v e f c s 0 1 -1 2")
		var nodes []string
		for len(nodes) == 0 || len(choices) > 0 && len(nodes) < 6 {
			node := fmt.Sprintf("a%d,b%[1]d %s", len(nodes), names[choose(len(names))])
			for range 1 + choose(5) {
				node += " " + values[choose(len(values))]
			}
			for range max(choose(4)-1, 0) {
				node += " " + attributes[choose(len(attributes))] + "=" + lists[choose(len(lists))]
			}
			values = append(values, strings.Fields(fmt.Sprintf("a%d a%[1]d a%[1]d a%[1]d b%[1]d", len(nodes)))...)
			nodes = append(nodes, node)
		}
		t.Log(shape, nodes)
		if layers, err := layersOf(decoded(t, encodeFor(shape, strings.Join(nodes, ";"), constants...))); err == nil {
			outputsOf(t, layers, make([]float64, layers[0].In)) // which requires a valid network
		}
	})
}
