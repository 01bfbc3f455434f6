package cpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/stage/stagetest"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

// BenchmarkKernels runs a full tile on each of two threads, which share the last cache, for tuning the kernels.
func BenchmarkKernels(b *testing.B) {
	const layers = 24
	for _, kernel := range Kernels() {
		for _, width := range []int{1024, 4096, 16384, 65536} {
			b.Run(fmt.Sprintf("%s/block/%d", kernel, width), func(b *testing.B) {
				network, err := generate.RadixNet(width, layers)
				require.NoError(b, err)
				benchmark(b, kernel, network, width)
			})
		}
		b.Run(kernel+"/gather/1024", func(b *testing.B) {
			network, err := generate.Random(1024, 5*layers, 1)
			require.NoError(b, err)
			benchmark(b, kernel, network, 1024)
		})
	}
}

func benchmark(b *testing.B, kernel string, network sparse.Network, width int) {
	const threads, rows = 2, 64
	d, err := Open[float32](Options{Threads: threads, Kernel: kernel})
	require.NoError(b, err)
	layers, edges := 0, 0
	for l, err := range network.Layers(b.Context(), 0, network.Len()) {
		require.NoError(b, err)
		require.NoError(b, d.Load(layers, stagetest.Analyzed(b, l)))
		layers, edges = layers+1, edges+l.Edges()
	}
	zeros := &sparse.Batch[float32]{Width: width, Start: make([]int64, rows+1)}
	job := stage.Job[float32]{
		End: layers, DropFrom: layers, IDsOnly: true, Out: new(stage.Rows[float32]),
		In: []stage.Rows[float32]{{Width: width, IDs: make([]int, rows), Sparse: zeros}},
	}
	best := time.Hour
	for b.Loop() {
		spent, err := d.Run(b.Context(), job)
		require.NoError(b, err)
		best = min(best, spent)
	}
	b.ReportMetric(float64(rows*edges)/best.Seconds()/1e9, "best-Gfma/s")
}

// pruned returns a layer that has each edge with some probability.
func pruned(in, out int, density float64) *sparse.Layer {
	random := rand.New(rand.NewPCG(1, 2))
	l := &sparse.Layer{In: in, Out: out, Start: []int64{0}}
	for range out {
		for _, source := range someOf(random, in, density) {
			l.Source, l.Weight = append(l.Source, source), append(l.Weight, random.Float64()-0.5)
		}
		l.Start = append(l.Start, int64(len(l.Source)))
	}
	return l
}

// someOf returns each number below n with some probability.
func someOf(random *rand.Rand, n int, probability float64) (chosen []int32) {
	skip := func() int { return int(math.Log(1-random.Float64()) / math.Log1p(-probability)) }
	for i := skip(); i < n; i += 1 + skip() {
		chosen = append(chosen, int32(i))
	}
	return chosen
}

// BenchmarkSparseRows runs inputs of each density by tile, by row, and by the method that the device chooses.
// The three take turns. The last figure is the chosen method's time over the better of the others.
func BenchmarkSparseRows(b *testing.B) {
	for _, c := range []struct {
		in, out, rows int
		density       float64
	}{{10_000, 256, 512, 1}, {10_000, 256, 512, 0.1}, {4096, 4096, 1, 0.1}} {
		layer := pruned(c.in, c.out, c.density)
		for _, set := range []float64{0.0001, 0.001, 0.01, 0.03, 0.06, 0.1, 0.2, 0.3, 0.5, 1} {
			b.Run(fmt.Sprintf("%dx%d/weights=%v/rows=%d/set=%v", c.in, c.out, c.density, c.rows, set), func(b *testing.B) {
				random, batch := rand.New(rand.NewPCG(3, 4)), &sparse.Batch[float32]{Width: c.in, Start: []int64{0}}
				for range c.rows {
					batch.Index = append(batch.Index, someOf(random, c.in, set)...)
					batch.Start = append(batch.Start, int64(len(batch.Index)))
				}
				batch.Value = slices.Repeat([]float32{1}, len(batch.Index))
				compareMethods(b, layer, stage.Rows[float32]{Width: c.in, IDs: make([]int, c.rows), Sparse: batch})
			})
		}
	}
}

func compareMethods(b *testing.B, layer *sparse.Layer, rows stage.Rows[float32]) {
	const chosen, inARow = 2, 4
	var devices [3]*device[float32]
	for i := range devices {
		d, err := Open[float32](Options{Threads: 2})
		require.NoError(b, err)
		require.NoError(b, d.Load(0, stagetest.Analyzed(b, layer)))
		devices[i] = d.(*device[float32])
	}
	devices[byTile].LimitBySource(0)
	withRowKernel(b, devices[byRow], layer)

	job := stage.Job[float32]{End: 1, DropFrom: 1, IDsOnly: true, In: []stage.Rows[float32]{rows}, Out: new(stage.Rows[float32])}
	var times [3][]float64
	for b.Loop() {
		for i, d := range devices {
			began := time.Now()
			for range inARow {
				_, err := d.Run(b.Context(), job)
				require.NoError(b, err)
			}
			times[i] = append(times[i], time.Since(began).Seconds()*1e6/inARow)
		}
	}
	var medians [3]float64
	for i, name := range []string{"tile", "row", "chosen"} {
		slices.Sort(times[i])
		medians[i] = times[i][len(times[i])/2]
		b.ReportMetric(medians[i], name+"-µs")
	}
	b.ReportMetric(medians[chosen]/min(medians[byTile], medians[byRow]), "x-better")
	b.ReportMetric(0, "ns/op")
}
