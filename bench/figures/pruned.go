package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// pruned runs a classifier with 90% of its weights pruned, beside the same
// network as dense products. The inputs are the sample digits, over and over.
func pruned(ctx context.Context, s *session) error {
	const weights, digits = "pruned/lenet-300-100.safetensors", "pruned/digits.npy"
	if err := needData(weights, digits); err != nil {
		return err
	}
	m, err := readModel(ctx, dataFile(weights))
	if err != nil {
		return err
	}
	work := workload{inputs: s.scratchFile("digits.npy"), rows: s.scaled(60000), runs: 5}
	inputs, err := repeated(dataFile(digits), work.rows)
	if err != nil {
		return err
	}
	packed, dense, logits := s.scratchFile("digits.safetensors"), s.scratchFile("dense.safetensors"), s.scratchFile("logits.npy")
	if err := errors.Join(files.WriteInputs(ctx, packed, inputs), files.WriteInputs(ctx, work.inputs, inputs), m.writeTorch(dense)); err != nil {
		return err
	}

	plain := ours("Millrace", "infer", "--network", dataFile(weights), "--activation", "relu", "--input", packed, "--output", logits, "--repeat", fmt.Sprint(work.runs))
	gonum := &contender{name: "gonum", run: func(context.Context) (result, error) { return m.onGonum(inputs), nil }}
	openBLAS := s.peer("OpenBLAS", "openblas", work.args(m, dense)...)
	if err := race(ctx, s.rounds, gonum.slow(), openBLAS, plain); err != nil {
		return err
	}
	outputs, err := readInputs(logits, 0)
	if err != nil {
		return err
	}
	plain.results[0].Sum = sum(outputs.Value) // which the command doesn't report
	s.compare("times", "Program", "Seconds", seconds, plain, gonum, openBLAS)
	if openBLAS.results != nil {
		s.headline("A classifier with 90% of its weights pruned", title(openBLAS)+", dense", speedup(plain, openBLAS))
	}
	return sameSums(1e-4, plain, gonum, openBLAS)
}

// repeated reads a matrix, and returns so many of its rows, starting again at its end.
func repeated(path string, rows int) (*sparse.DenseBatch[float32], error) {
	all, err := readInputs(path, 0)
	if err != nil {
		return nil, err
	}
	n, width := all.Dims()
	b := &sparse.DenseBatch[float32]{Width: width, Values: make([]float32, rows*width)}
	for i := range rows {
		index, value := all.Row(i % n)
		for k, j := range index {
			b.Values[i*width+int(j)] = value[k]
		}
	}
	return b, nil
}

func readModel(ctx context.Context, path string) (*model, error) {
	network, err := files.OpenNetwork(path, files.Options{Activation: files.ReLU})
	if err != nil {
		return nil, err
	}
	defer network.Close()
	m := &model{widths: []int{network.Width()}}
	for l, err := range network.Layers(ctx, 0, network.Len()) {
		if err != nil {
			return nil, err
		}
		w, bias := make([]float32, l.Out*l.In), make([]float32, l.Out)
		for j := range l.Out {
			sources, weights := l.Column(j)
			for k, source := range sources {
				w[j*l.In+int(source)] = float32(weights[k])
			}
			bias[j] = float32(l.BiasAt(j))
		}
		m.widths, m.weights, m.biases, m.edges = append(m.widths, l.Out), append(m.weights, w), append(m.biases, bias), m.edges+l.Edges()
	}
	return m, nil
}

func zeros(rows, columns int) blas32.General {
	return blas32.General{Rows: rows, Cols: columns, Stride: columns, Data: make([]float32, rows*columns)}
}

// onGonum is bench/peers/openblas.c on gonum, whose products use GOMAXPROCS threads.
func (m *model) onGonum(inputs *sparse.DenseBatch[float32]) (r result) {
	const batch = 1024
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(threads))
	var weights, outputs []blas32.General
	for l, data := range m.weights {
		w := zeros(m.widths[l], m.widths[l+1])
		w.From(blas32.GeneralCols{Rows: w.Rows, Cols: w.Cols, Stride: w.Rows, Data: data})
		weights, outputs = append(weights, w), append(outputs, zeros(batch, w.Cols))
	}
	start := time.Now()
	for part := range slices.Chunk(inputs.Values, batch*inputs.Width) {
		x := blas32.General{Rows: len(part) / inputs.Width, Cols: inputs.Width, Stride: inputs.Width, Data: part}
		for l, y := range outputs {
			y.Rows, y.Data = x.Rows, y.Data[:x.Rows*y.Cols]
			for row := range slices.Chunk(y.Data, y.Cols) {
				copy(row, m.biases[l])
			}
			blas32.Gemm(blas.NoTrans, blas.NoTrans, 1, x, weights[l], 1, y)
			for i := 0; i < len(y.Data) && l < len(outputs)-1; i++ {
				y.Data[i] = max(y.Data[i], 0)
			}
			x = y
		}
		r.Sum += sum(x.Data)
	}
	r.Seconds = time.Since(start).Seconds()
	return r
}

func sum(values []float32) (total float64) {
	for _, x := range values {
		total += float64(x)
	}
	return total
}
