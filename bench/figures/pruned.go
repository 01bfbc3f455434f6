package main

import (
	"context"
	"errors"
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

func init() { register(section{name: "pruned", place: 30, rounds: 3, measure: pruned}) }

// pruned runs a classifier with 90% of its weights pruned, beside the same
// network as dense products. The inputs are the sample digits, over and over.
func pruned(ctx context.Context, s *session) error {
	const weights, digits = "pruned/lenet-300-100.safetensors", "pruned/digits.npy"
	if err := needData(weights, digits); err != nil {
		return err
	}
	model, rows := dataFile(weights), s.scaled(60000)
	packed, dump, logits := s.scratchFile("digits.safetensors"), s.scratchFile("dense"), s.scratchFile("logits.npy")
	rawInputs := s.scratchFile("digits")
	inputs, err := repeated(dataFile(digits), rows)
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
	var contents []float32
	argv := []string{built + "openblas", dump, rawInputs, "5", fmt.Sprint(rows), fmt.Sprint(inputs.Width)}
	for i, w := range dense.weights {
		for j := range w.Cols {
			for source := range w.Rows {
				contents = append(contents, w.Data[source*w.Cols+j])
			}
		}
		contents, argv = append(contents, dense.biases[i]...), append(argv, fmt.Sprint(w.Cols))
	}
	if err := errors.Join(os.WriteFile(dump, raw.Bytes(contents), 0o600), os.WriteFile(rawInputs, raw.Bytes(dense.inputs.Data), 0o600)); err != nil {
		return err
	}

	sparseRun := ours("Millrace", "infer", "--network", model, "--activation", "relu", "--input", packed, "--output", logits, "--repeat", "5")
	peers := []*engine{{name: "gonum", run: dense.run}}
	openBLAS := program("OpenBLAS", argv...)
	if s.hasPeer("OpenBLAS", "openblas") {
		peers = append(peers, openBLAS)
	}
	if err := race(ctx, s.rounds, append(peers, sparseRun)...); err != nil {
		return err
	}
	outputs, err := repeated(logits, rows)
	if err != nil {
		return err
	}
	want := sum(outputs.Value)
	for _, peer := range peers {
		if got := peer.results[0].Sum; !(math.Abs(got-want) <= 1e-4*math.Abs(want)) {
			return fmt.Errorf("the outputs of %s sum to %g, and Millrace's to %g", peer.name, got, want)
		}
	}
	s.compare("times", sparseRun, peers...)
	if openBLAS.results != nil {
		s.headline("A classifier with 90% of its weights pruned", title(openBLAS)+", dense", seconds(openBLAS)/seconds(sparseRun))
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
	network, err := files.OpenNetwork(model, files.Options{Activation: files.ReLU})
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
func (d *denseNetwork) run(context.Context) (r inference, err error) {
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
