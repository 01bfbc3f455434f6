//go:build cuda

package gpu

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
)

// prunedLayer keeps each weight with the given probability. Its activations neither die nor grow.
func prunedLayer(in, out int, density float64) *sparse.Layer {
	random := rand.New(rand.NewPCG(1, 2))
	l := &sparse.Layer{In: in, Out: out, Start: []int64{0}}
	for range out {
		for source := range int32(in) {
			if random.Float64() < density {
				l.Source, l.Weight = append(l.Source, source), append(l.Weight, random.NormFloat64()*math.Sqrt(2/(density*float64(in))))
			}
		}
		l.Start = append(l.Start, int64(len(l.Source)))
	}
	return l
}

// BenchmarkPruned times the kernels of one layer, 4096 wide, on 4,096 rows that are already on the device:
// as the device chooses, and with each variant. scripts/gpu-peers.py times the same. -short makes both sizes 128.
func BenchmarkPruned(b *testing.B) {
	const layers = 4
	width := 4096
	if testing.Short() {
		width = 128
	}
	in := stage.Rows[float32]{Width: 1, Values: slices.Repeat([]float32{1}, width)}
	for id := range width {
		in.IDs = append(in.IDs, id)
	}
	spread := stagetest.Analyzed(b, prunedLayer(1, width, 1))

	for _, percent := range []int{50, 90, 98} {
		layer := stagetest.Analyzed(b, prunedLayer(width, width, 1-float64(percent)/100))
		for _, v := range []variant{"chosen", padded, wideGather, narrowGather} {
			b.Run(fmt.Sprintf("%d/%s", percent, v), func(b *testing.B) {
				d, err := Open[float32](firstDevice(b), Options{})
				require.NoError(b, err)
				defer d.Close()
				if v != "chosen" {
					d = forced[float32]{d.(*device[float32]), v}
				}
				require.NoError(b, d.Load(0, spread))
				for i := range layers {
					require.NoError(b, d.Load(1+i, layer))
				}
				run := func(end int) time.Duration {
					spent, err := d.Run(b.Context(), stage.Job[float32]{End: end, DropFrom: end, IDsOnly: true, In: []stage.Rows[float32]{in}, Out: new(stage.Rows[float32])})
					require.NoError(b, err)
					return spent
				}
				var times []time.Duration
				for b.Loop() {
					times = append(times, (run(1+layers)-run(1))/layers)
				}
				slices.Sort(times)
				b.ReportMetric(times[len(times)/2].Seconds()*1e3, "ms/layer")
			})
		}
	}
}
