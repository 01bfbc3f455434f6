package plan

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/memory/bytesize"
)

// largestChallengeFacts describes the Graph Challenge's 65536 × 1920. The layer and the counts are what
// a pipeline measured on one AVX-512 core, with 1,024 evenly spaced MNIST inputs and the first 48 layers.
func largestChallengeFacts() ([]Layer, Sample, []LiveCount) {
	const layers, neurons, edges = 1920, 65536, 32 * 65536
	layer := Layer{In: neurons, Out: neurons, Neurons: neurons, Edges: edges, BlockEdges: edges, CPUBytes: 9_961_472, LoadSeconds: 0.027}
	counts := slices.Repeat([]LiveCount{{Live: 39, Distinct: 39, Densest: 8}}, layers)
	densest := []int{61, 48, 38, 31, 23, 19, 14, 12, 10, 9, 9, 9, 9, 9, 8, 8, 8, 8, 8, 8, 8}
	for i, live := range []int{901, 665, 449, 301, 206, 158, 110, 78, 68, 64, 60, 55, 49, 45, 42, 42, 42, 41, 41, 40, 40} {
		counts[i] = LiveCount{Live: live, Distinct: live, Densest: densest[i]}
	}
	return slices.Repeat([]Layer{layer}, layers), Sample{Inputs: 60_000, Rows: 1024, Entries: 7_100_289}, counts
}

// largestChallenge plans it on ranks of one such core and 8 GiB.
func largestChallenge(ranks int, o Options) (Plan, error) {
	layers, sample, counts := largestChallengeFacts()
	all := cpuRanks(ranks, 1, 8<<30)
	for i := range all {
		all[i].Rates = cpuRates(0.020e-9, 0.029e-9)
	}
	o.ElementBytes = 4
	return Make(layers, all, sample, counts, o)
}

// The manual's table must match the model's predictions, to the digit.
func TestTheManualShowsWhatBoundsTheLargestChallenge(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("fused multiply-adds may break ties between cuts another way")
	}
	var table strings.Builder
	for _, ranks := range []int{4, 64, 1024} {
		for _, auto := range []bool{false, true} {
			p, err := largestChallenge(ranks, Options{AutoStages: auto})
			require.NoError(t, err)
			f, stages := p.Forecast, fmt.Sprint(p.Stages)
			if auto {
				stages = "`auto`: " + stages
			}
			fmt.Fprintf(&table, "| %d | %s | %d | %s |", ranks, stages, p.Batch, bytesize.Format(slices.Max(p.Memory)))
			parts := []float64{f.Load, f.Kernels, f.Padding, f.Handover, f.Waiting, f.Fill}
			for _, seconds := range parts {
				if seconds == slices.Max(parts) {
					fmt.Fprintf(&table, " **%.2f** |", seconds)
				} else {
					fmt.Fprintf(&table, " %.2f |", seconds)
				}
			}
			fmt.Fprintf(&table, " %.2f |\n", f.Seconds())
		}
	}
	manual, err := os.ReadFile("../../../docs/challenge.md")
	require.NoError(t, err)
	if !strings.Contains(string(manual), table.String()) {
		t.Errorf("docs/challenge.md should have these rows:\n%s", &table)
	}
}

func BenchmarkPlanTheLargestChallengeOn1024Ranks(b *testing.B) {
	for b.Loop() {
		_, err := largestChallenge(1024, Options{})
		require.NoError(b, err)
	}
}
