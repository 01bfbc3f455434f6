package onnx

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/internal/testing/testenv"
	"github.com/millrace-hpc/millrace/sparse"
)

// layersOf reads all of a model's layers.
func layersOf(m *Model) (layers sparse.Stack, _ error) {
	network, err := m.Read(nil)
	c := network.Chain
	for i := 0; err == nil && i < c.Len(); i++ {
		var l *sparse.Layer
		l, err = c.Layer(i, func(memory.LayerSize) error { return nil })
		layers = append(layers, l)
	}
	return layers, err
}

// outputsOf returns every output of some rows, zeros included.
func outputsOf(t testing.TB, layers sparse.Stack, x []float64) (y []float64) {
	out, err := sparse.Reference(t.Context(), layers, sparse.BatchOf[float64](mat.NewDense(len(x)/layers[0].In, layers[0].In, x)))
	require.NoError(t, err)
	for i := range out.Rows {
		y = append(y, mat.Row(nil, i, out)...)
	}
	return y
}

func tensorAt(t *testing.T, folder, name string) *tensor {
	file, err := os.ReadFile(filepath.Join(folder, "test_data_set_0", name+".pb"))
	require.NoError(t, err)
	return (&decoder{Model: new(Model)}).tensor(file)
}

func valuesOf(t *testing.T, x *tensor) []float64 {
	c, err := x.constant(nil)
	require.NoError(t, err)
	values := make([]float64, count(x.shape))
	c.read(values, 0)
	return values
}

// In each of the standard's cases, the first input is taken for the rows and the others for
// constants. Whatever its operator, the case must then be refused or give its first output.
func TestTheStandardsCases(t *testing.T) {
	const root = "/usr/share/libonnx-testdata/data"
	folders, _ := filepath.Glob(root + "/[np]*/test_*")
	if len(folders) == 0 {
		testenv.Missing(t, "the cases of the ONNX standard (Debian's libonnx-testdata)")
	}
	var right []string
	for _, folder := range folders {
		name := strings.TrimPrefix(filepath.Base(folder), "test_")
		file, err := os.ReadFile(folder + "/model.onnx")
		require.NoError(t, err)
		m, err := Decode(file)
		require.NoError(t, err, name)
		inputs := slices.DeleteFunc(slices.Clone(m.inputs), func(p *port) bool {
			return slices.ContainsFunc(m.initializers, func(x *tensor) bool { return x.name == p.name })
		})
		if len(inputs) == 0 || slices.ContainsFunc(inputs, func(p *port) bool { return p.element == 0 }) {
			continue // it has no rows, or takes something other than tensors
		}
		for i, p := range inputs[1:] {
			x := tensorAt(t, folder, "input_"+strconv.Itoa(i+1))
			x.name, m.initializers = p.name, append(m.initializers, x)
		}
		m.outputs = m.outputs[:1]
		layers, err := layersOf(m)
		if err != nil {
			continue
		}
		rows := tensorAt(t, folder, "input_0")
		rows.element = inputs[0].element // NumPy has no bfloat16, so the cases store its bits as uint16
		x := valuesOf(t, rows)
		if slices.ContainsFunc(x, func(x float64) bool { return math.IsNaN(x - x) }) {
			continue // inputs must be finite
		}
		want, got := valuesOf(t, tensorAt(t, folder, "output_0")), outputsOf(t, layers, x)
		tolerance := 1e-5
		if strings.Contains(name, "FLOAT16") { // the run keeps its own precision
			tolerance = 1e-2
		}
		if assert.True(t, slices.EqualFunc(want, got, func(w, g float64) bool {
			return math.Abs(w-g) <= tolerance*max(1, math.Abs(w)) || math.IsNaN(w) && math.IsNaN(g)
		}), name) {
			right = append(right, name)
		}
	}
	t.Logf("%d of %d cases run", len(right), len(folders))
	assert.Subset(t, right, strings.Fields(`
		gemm_alpha gemm_beta gemm_transposeB gemm_default_no_bias gemm_default_scalar_bias gemm_default_vector_bias matmul_2d
		add_bcast sub_bcast mul_bcast div_bcast neg relu leakyrelu leakyrelu_default sigmoid tanh clip clip_example clip_default_inbounds
		batchnorm_example batchnorm_epsilon layer_normalization_2d_axis1 layer_normalization_3d_axis1_epsilon layer_normalization_4d_axis_negative_3
		softmax_example softmax_large_number logsoftmax_example_1 logsoftmax_large_number
		identity dropout_default dropout_default_ratio cast_FLOAT_to_DOUBLE castlike_FLOAT_to_DOUBLE
		flatten_axis1 flatten_default_axis reshape_reordered_last_dims reshape_zero_dim squeeze_negative_axes unsqueeze_axis_1 unsqueeze_unsorted_axes
		elu celu selu softplus softsign hardswish thresholdedrelu prelu_broadcast erf exp log sin cos round ceil sign pow_bcast_array
		less_equal_bcast xor_bcast3v1d max_example reduce_l2_keep_dims_random reduce_prod_keepdims_random reduce_log_sum_exp_keepdims_random
		softmax_axis_1 logsoftmax_axis_2_expanded instancenorm_epsilon layer_normalization_4d_axis2 argmin_keepdims_random_select_last_index
		top_k top_k_smallest scatter_elements_with_duplicate_indices scatter_elements_with_negative_indices onehot_negative_indices
		gather_2d_indices slice_neg split_variable_parts_2d constant_pad transpose_all_permutations_1 expand_dim_unchanged
		quantizelinear_axis dequantizelinear_axis Embedding GLU PixelShuffle PReLU_2d_multiparam operator_add_broadcast operator_repeat`))
}
