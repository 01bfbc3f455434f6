package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"

	"gonum.org/v1/gonum/mat"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/millrace-hpc/millrace/internal/fileio/safetensors"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// classes is the width of newModel's last layer, which is dense.
const classes = 10

// A model is a stack of layers with their zeros filled in, and ReLU between them.
type model struct {
	widths          []int
	weights, biases [][]float32 // as PyTorch holds them
	edges           int
}

// newModel returns three square layers, which keep a percentage of their weights at random, and a small dense one.
func newModel(width, kept int) *model {
	random := rand.New(rand.NewPCG(uint64(width), uint64(kept)))
	m := &model{widths: []int{width, width, width, width, classes}}
	for _, out := range m.widths[1:] {
		// Activations keep their size. The last layer's weights are positive, so that
		// the sum of all outputs, by which contenders are compared, doesn't cancel.
		density, least := float64(kept)/100, float32(-0.5)
		if out == classes {
			density, least = 1, 0
		}
		scale, weights, bias := float32(math.Sqrt(24/density/float64(width))), make([]float32, out*width), make([]float32, out)
		for k := range weights {
			if random.Float64() < density {
				// The half step keeps a weight from being zero by chance.
				weights[k] = scale * (least + (float32(random.IntN(1<<16))+0.5)/(1<<16))
				m.edges++
			}
		}
		for j := range bias {
			bias[j] = random.Float32() / 10
		}
		m.weights, m.biases = append(m.weights, weights), append(m.biases, bias)
	}
	return m
}

// writeTorch writes the state_dict of an nn.Sequential, in the order that bench/peers/model.h reads.
func (m *model) writeTorch(path string) error {
	tensors, end := map[string]safetensors.Tensor{}, int64(0)
	var data [][]byte
	add := func(name string, values []float32, shape ...int) {
		begin := end
		data, end = append(data, raw.Bytes(values)), end+4*int64(len(values))
		tensors[name] = safetensors.Tensor{Dtype: "F32", Shape: shape, Offsets: []int64{begin, end}}
	}
	for i, w := range m.weights {
		add(fmt.Sprint(2*i, ".weight"), w, m.widths[i+1], m.widths[i])
		add(fmt.Sprint(2*i, ".bias"), m.biases[i], m.widths[i+1])
	}
	header, err := json.Marshal(tensors)
	if err != nil {
		return err
	}
	header = append(header, bytes.Repeat([]byte{' '}, -len(header)&7)...)
	return os.WriteFile(path, slices.Concat(slices.Insert(data, 0, binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header)...), 0o600)
}

// writeONNX writes the model as Gemm and Relu nodes from "x" to "y". The numbers are those of onnx.proto's fields.
func (m *model) writeONNX(path string) error {
	const float, intAttribute, irVersion, opset = 1, 2, 8, 17
	message := func(field protowire.Number, parts ...[]byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, field, protowire.BytesType), slices.Concat(parts...))
	}
	text := func(field protowire.Number, s string) []byte { return message(field, []byte(s)) }
	number := func(field protowire.Number, n int) []byte {
		return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), uint64(n))
	}
	rowsOf := func(field protowire.Number, name string, width int) []byte {
		shape := message(2, message(1, text(2, "rows")), message(1, number(1, width)))
		return message(field, text(1, name), message(2, message(1, number(1, float), shape)))
	}

	graph, x := [][]byte{text(2, "pruned"), rowsOf(11, "x", m.widths[0]), rowsOf(12, "y", classes)}, "x"
	for i, weights := range m.weights {
		w, b, y, out := fmt.Sprint("w", i), fmt.Sprint("b", i), fmt.Sprint("y", i), number(1, m.widths[i+1])
		if i == len(m.weights)-1 {
			y = "y"
		}
		transposed := message(5, text(1, "transB"), number(3, 1), number(20, intAttribute))
		graph = append(graph,
			message(5, out, number(1, m.widths[i]), number(2, float), text(8, w), message(9, raw.Bytes(weights))),
			message(5, out, number(2, float), text(8, b), message(9, raw.Bytes(m.biases[i]))),
			message(1, text(1, x), text(1, w), text(1, b), text(2, y), text(4, "Gemm"), transposed))
		if x = fmt.Sprint("x", i+1); y != "y" {
			graph = append(graph, message(1, text(1, y), text(2, x), text(4, "Relu")))
		}
	}
	return os.WriteFile(path, slices.Concat(number(1, irVersion), message(8, number(2, opset)), message(7, graph...)), 0o600)
}

// denseRows returns inputs with no zeros.
func denseRows(rows, width int) *mat.Dense {
	random, x := rand.New(rand.NewPCG(1, 1)), make([]float64, rows*width)
	for k := range x {
		x[k] = 1 - random.Float64()
	}
	return mat.NewDense(rows, width, x)
}

// A workload is dense rows in a .npy file, and how many times a process runs them.
type workload struct {
	inputs     string
	rows, runs int
}

func (s *session) newWorkload(ctx context.Context, rows, width, runs int) (workload, error) {
	w := workload{s.scratchFile(fmt.Sprintf("x-%d-%d.npy", rows, width)), rows, runs}
	return w, files.WriteInputs(ctx, w.inputs, sparse.BatchOf[float32](denseRows(rows, width)))
}

// args returns the arguments of bench/peers/model.h, for a model that has been written to path.
func (w workload) args(m *model, path string) []string {
	args := []string{path, w.inputs, fmt.Sprint(w.runs), fmt.Sprint(w.rows)}
	for _, width := range m.widths {
		args = append(args, fmt.Sprint(width))
	}
	return args
}

// onMillrace returns the case of a model that has been written to path.
func (w workload) onMillrace(path string) modelCase {
	return modelCase{Network: path, Inputs: w.inputs, Activation: files.ReLU, Runs: w.runs}
}

// densePeers returns OpenBLAS and ONNX Runtime, for a model that has been written to path.
func (s *session) densePeers(w workload, m *model, path string) ([]*contender, error) {
	onnx := s.scratchFile("model.onnx")
	return []*contender{s.peer("OpenBLAS", "openblas", w.args(m, path)...), s.peer("ONNX Runtime", "onnxruntime", w.args(m, onnx)...)}, m.writeONNX(onnx)
}

// sameSums returns an error unless the outputs of the contenders that ran sum to those of the first, within a share of it.
func sameSums(tolerance float64, first *contender, others ...*contender) error {
	want := first.results[0].Sum
	for _, e := range ran(others...) {
		for _, r := range e.results {
			if !(math.Abs(r.Sum-want) <= tolerance*math.Abs(want)) {
				return fmt.Errorf("the outputs of %s sum to %g, and those of %s to %g", title(e), r.Sum, first.name, want)
			}
		}
	}
	return nil
}
