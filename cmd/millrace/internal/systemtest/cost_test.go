//go:build !race

package systemtest

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkCheckpoint times whole runs with a checkpoint and without, in turn.
// No row dies and every activation is wanted, so the checkpoint is as large as it
// can be. The deep network takes about 30 seconds on two cores. The shallow one
// writes the same checkpoint, with less noise to hide its cost.
func BenchmarkCheckpoint(b *testing.B) {
	b.Run("shallow", func(b *testing.B) { benchmarkCheckpoint(b, "--layers=8") })
	b.Run("deep", func(b *testing.B) { benchmarkCheckpoint(b, "--layers=480") })
}

func benchmarkCheckpoint(b *testing.B, layers string) {
	require.NoError(b, prepare())
	program, scratch := shared("bin/millrace"), b.TempDir()
	network, inputs := filepath.Join(scratch, "network.safetensors"), filepath.Join(scratch, "inputs.safetensors")
	must(b, program, "generate", "network", "--neurons=1024", layers, "--pattern=random", "--out", network)
	must(b, program, "generate", "inputs", "--neurons=1024", "--out", inputs)
	timed := func(more ...string) float64 {
		results := filepath.Join(scratch, "results")
		require.NoError(b, os.Mkdir(results, 0o777))
		defer os.RemoveAll(results)
		began := time.Now()
		must(b, append([]string{"env", "-C", results, program, "infer", "--network", network, "--input", inputs, "--output=out.npy"}, more...)...)
		return time.Since(began).Seconds()
	}

	var with, without float64
	for b.Loop() {
		without += timed()
		with += timed("--checkpoint=.")
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(without/float64(b.N), "s-without")
	b.ReportMetric(with/float64(b.N), "s-with")
}
