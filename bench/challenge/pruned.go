package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"time"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

const prunedRows = 60000

// pruned runs a classifier with 90% of its weights pruned, beside the same
// network as dense products. The inputs are the sample digits, over and over.
func (s *session) pruned(ctx context.Context) error {
	model := s.dataFile("pruned/lenet-300-100.safetensors")
	packed, dump, logits := s.scratchFile("digits.safetensors"), s.scratchFile("dense"), s.scratchFile("logits.npy")
	inputs, err := repeated(s.dataFile("pruned/digits.npy"), prunedRows)
	if err != nil {
		return err
	}
	if err := files.WriteInputs(ctx, packed, inputs); err != nil {
		return err
	}
	dense, err := densify(ctx, model, inputs)
	if err != nil {
		return err
	}
	contents, argv := dense.inputs.Data, []string{peers + "openblas", dump, fmt.Sprint(prunedRows), fmt.Sprint(inputs.Width)}
	for i, w := range dense.weights {
		contents, argv = slices.Concat(contents, w.Data, dense.biases[i]), append(argv, fmt.Sprint(w.Cols))
	}
	if err := os.WriteFile(dump, raw.Bytes(contents), 0o600); err != nil {
		return err
	}

	sparseRun := ours("Millrace", "infer", "--network", model, "--input", packed, "--output", logits, "--repeat", "5")
	gonum, openBLAS := &contender{name: "gonum, dense", run: dense.run}, program("OpenBLAS, dense", argv...)
	if err := s.race(ctx, fmt.Sprintf("Pruned LeNet-300-100, %d inputs", prunedRows), sparseRun, gonum, openBLAS); err != nil {
		return err
	}
	outputs, err := repeated(logits, prunedRows)
	if err != nil {
		return err
	}
	want := sum(outputs.Value)
	for _, peer := range []*contender{gonum, openBLAS} {
		printRatio("against "+peer.name, peer.seconds()/sparseRun.seconds())
		if got := peer.results[0].Sum; !(math.Abs(got-want) <= 1e-4*math.Abs(want)) {
			return fmt.Errorf("the outputs of %s sum to %g, and Millrace's to %g", peer.name, got, want)
		}
	}
	return nil
}

// repeated reads a matrix, and returns so many of its rows, starting again at its end.
func repeated(path string, rows int) (*sparse.Batch[float32], error) {
	file, err := files.OpenInputs[float32](path, 0, files.Options{})
	if err != nil {
		return nil, err
	}
	defer file.Close()
	n, width := file.Dims()
	all, err := file.Slice(0, n)
	if err != nil {
		return nil, err
	}
	b := &sparse.Batch[float32]{Width: width, Start: []int64{0}}
	for i := range rows {
		index, value := all.Row(i % n)
		b.Index, b.Value = append(b.Index, index...), append(b.Value, value...)
		b.Start = append(b.Start, int64(len(b.Index)))
	}
	return b, nil
}

type denseNetwork struct {
	inputs  blas32.General
	weights []blas32.General
	biases  [][]float32
}

func zeros(rows, columns int) blas32.General {
	return blas32.General{Rows: rows, Cols: columns, Stride: columns, Data: make([]float32, rows*columns)}
}

func densify(ctx context.Context, model string, inputs *sparse.Batch[float32]) (*denseNetwork, error) {
	network, err := files.OpenNetwork(model, files.Options{})
	if err != nil {
		return nil, err
	}
	defer network.Close()
	d := &denseNetwork{inputs: zeros(inputs.Dims())}
	for i := range d.inputs.Rows {
		index, value := inputs.Row(i)
		for k, j := range index {
			d.inputs.Data[i*inputs.Width+int(j)] = value[k]
		}
	}
	for l, err := range network.Layers(ctx, 0, network.Len()) {
		if err != nil {
			return nil, err
		}
		w, bias := zeros(l.In, l.Out), make([]float32, l.Out)
		for j := range l.Out {
			sources, weights := l.Column(j)
			for k, source := range sources {
				w.Data[int(source)*l.Out+j] = float32(weights[k])
			}
			bias[j] = float32(l.BiasAt(j))
		}
		d.weights, d.biases = append(d.weights, w), append(d.biases, bias)
	}
	return d, nil
}

// run is bench/peers/openblas.c on gonum, whose products use GOMAXPROCS threads.
func (d *denseNetwork) run(context.Context) (r result, err error) {
	const batch = 1024
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(threads))
	var outputs []blas32.General
	for _, w := range d.weights {
		outputs = append(outputs, zeros(batch, w.Cols))
	}
	start := time.Now()
	for first := 0; first < d.inputs.Rows; first += batch {
		x := d.inputs
		x.Rows, x.Data = min(batch, x.Rows-first), x.Data[first*x.Stride:]
		for l, y := range outputs {
			y.Rows, y.Data = x.Rows, y.Data[:x.Rows*y.Cols]
			for row := range slices.Chunk(y.Data, y.Cols) {
				copy(row, d.biases[l])
			}
			blas32.Gemm(blas.NoTrans, blas.NoTrans, 1, x, d.weights[l], 1, y)
			for i := 0; i < len(y.Data) && l < len(outputs)-1; i++ {
				y.Data[i] = max(y.Data[i], 0)
			}
			x = y
		}
		r.Sum += sum(x.Data)
	}
	r.Seconds = time.Since(start).Seconds()
	return r, nil
}

func sum(values []float32) (total float64) {
	for _, x := range values {
		total += float64(x)
	}
	return total
}
