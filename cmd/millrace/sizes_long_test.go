//go:build long

package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/job"
	"github.com/millrace-hpc/millrace/internal/testenv"
)

// TestLongChallengeSizes runs each width with every edge, and at its deepest folded.
func TestLongChallengeSizes(t *testing.T) {
	mnist := testenv.Data(t, "mnist/train-images-idx3-ubyte.gz")
	for neurons, categories := range map[int]int{1024: 1812, 4096: 1801, 16384: 1918, 65536: 1994} {
		for _, how := range [][]string{{"--layers=120"}, {"--layers=1920", "--fold"}} {
			t.Run(fmt.Sprint(neurons, how), func(t *testing.T) {
				args := append([]string{"bench", "infer", "--json", "--mnist", mnist, "--neurons", fmt.Sprint(neurons)}, how...)
				if neurons == 4096 {
					args = append(args, "--truth", testenv.Data(t, "challenge/neuron4096-computed-categories.tsv"))
				}
				cmd := exec.CommandContext(t.Context(), "millrace", args...)
				printed, err := cmd.Output()
				require.NoError(t, err)
				var report job.Report
				require.NoError(t, json.Unmarshal(printed, &report))
				require.Equal(t, categories, report.Categories)
				require.Less(t, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss*1024, int64(16e9))
			})
		}
	}
}
