package cpu

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/stage/stagetest"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

// BenchmarkKernels runs full tiles on one thread, for tuning the kernels.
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
	const rows = 32
	d, err := Open[float32](Options{Threads: 1, Kernel: kernel})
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
