//go:build cuda && standin

package gpu_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace"
	"github.com/millrace-hpc/millrace/internal/testing/testenv"
	"github.com/millrace-hpc/millrace/sparse/files"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

// BenchmarkHostCost runs the official 1024 × 120 case on a driver that skips copies and
// kernels, which leaves what the host spends. It also reports the median time until the
// first layer's kernel is launched.
func BenchmarkHostCost(b *testing.B) {
	network, err := generate.RadixNet(1024, 120)
	require.NoError(b, err)
	text, err := files.OpenInputs[float32](testenv.Data(b, "challenge/sparse-images-1024.tsv.gz"), 1024, files.Options{})
	require.NoError(b, err)
	defer text.Close()
	path := filepath.Join(b.TempDir(), "inputs.safetensors")
	require.NoError(b, files.WriteInputs(b.Context(), path, text))
	packed, err := files.OpenInputs[float32](path, 1024, files.Options{})
	require.NoError(b, err)
	defer packed.Close()

	for _, c := range []struct {
		name, disable string
		inputs        *files.Inputs[float32]
	}{{"packed", "", packed}, {"unpinned", "pinning", packed}, {"text", "", text}} {
		b.Run(c.name, func(b *testing.B) {
			log := filepath.Join(b.TempDir(), "log")
			b.Setenv("MILLRACE_STANDIN_WORK", "skip")
			b.Setenv("MILLRACE_STANDIN_LOG", log)
			b.Setenv("MILLRACE_GPU_DISABLE", c.disable)
			p, err := millrace.Open(b.Context(), network, millrace.Options[float32]{
				Device: millrace.CUDA, Batch: 1 << 15, CategoriesOnly: true, Sample: c.inputs,
			})
			require.NoError(b, err)
			var starts []int64
			for b.Loop() {
				starts = append(starts, time.Now().UnixNano())
				_, err := p.Infer(b.Context(), c.inputs)
				require.NoError(b, err)
			}
			require.NoError(b, p.Close())

			lines, err := os.ReadFile(log)
			require.NoError(b, err)
			var waits []int64
			for line := range strings.Lines(string(lines)) {
				stamp, ok := strings.CutSuffix(line, " block\n")
				if at, _ := strconv.ParseInt(stamp, 10, 64); ok && len(starts) > 0 && at > starts[0] {
					waits, starts = append(waits, at-starts[0]), starts[1:]
				}
			}
			b.ReportMetric(float64(waits[0]), "ns-to-kernel-cold")
			slices.Sort(waits)
			b.ReportMetric(float64(waits[len(waits)/2]), "ns-to-kernel")
		})
	}
}
