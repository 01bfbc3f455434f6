//go:build long

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/job"
	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/internal/testing/testenv"
)

// TestLongChallengeSizes runs all twelve sizes folded, and 4096 neurons with every edge.
func TestLongChallengeSizes(t *testing.T) {
	mnist := testenv.Data(t, "mnist/train-images-idx3-ubyte.gz")
	for _, c := range []struct {
		neurons, categories int
		flag                string
	}{
		{1024, 1812, "--fold"}, {4096, 1801, "--fold"}, {16384, 1918, "--fold"}, {65536, 1994, "--fold"},
		{4096, 1801, "--truth=" + testenv.Data(t, "challenge/neuron4096-computed-categories.tsv")},
	} {
		cmd := exec.CommandContext(t.Context(), "millrace", "bench", "infer", "--json", "--mnist", mnist,
			"--neurons", fmt.Sprint(c.neurons), "--layers", "120,480,1920", c.flag)
		require.NoError(t, launch.ForgetOwnPeak())
		printed, err := cmd.Output()
		require.NoError(t, err)
		require.Equal(t, 3, bytes.Count(printed, []byte("\n")))
		for line := range bytes.Lines(printed) {
			var r job.Report
			require.NoError(t, json.Unmarshal(line, &r))
			t.Logf("%d × %d, fold %v: %.3f s to infer, %.1f s before", r.Neurons, r.Layers, r.Fold, r.InferSeconds, r.LoadSeconds+r.PrepareSeconds)
			require.Equal(t, c.categories, r.Categories)
		}
		peak := launch.PeakMemory(cmd.ProcessState)
		t.Logf("%d neurons: %.1f GB", c.neurons, float64(peak)/1e9)
		require.Less(t, peak, int64(16e9))
	}
}
