//go:build cuda && standin

package gpu_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

func handoversOf(r inferReport) (kinds []string) {
	for _, s := range r.Stages {
		kinds = append(kinds, s.Handover)
	}
	return kinds
}

// Many small batches, whose rows die, reuse each slot and are merged.
func TestHandoversGiveTheCPUsBits(t *testing.T) {
	output := filepath.Join(t.TempDir(), "out.npy")
	args := randomCase(t, "--output", output, "--batch", "20", "--bias", "-0.03")
	r, _ := succeeds[inferReport](t, direct(t, line(nil, append(args, "--device", "cpu")...)))
	require.InDelta(t, 150, r.Categories, 140, "some rows must die")
	want, err := os.ReadFile(output)
	require.NoError(t, err)
	check := func(t *testing.T, r inferReport, handovers ...string) {
		t.Helper()
		require.Equal(t, handovers, handoversOf(r))
		got, err := os.ReadFile(output)
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, got), "the outputs differ")
		require.NoError(t, os.Remove(output))
	}

	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		args := append(args, "--stages", "3")
		r, stderr := succeeds[inferReport](t, l.Command(inTime(t), 3, command, args...))
		check(t, r, "device", "device", "host")
		require.NotContains(t, stderr, "through the host")

		// Ranks 0 and 1 share a device, which has no path to rank 2's.
		on := func(device string) []string {
			return line([]string{"CUDA_VISIBLE_DEVICES=" + device, "MILLRACE_STANDIN_PEERS=no"}, args...)
		}
		r, stderr = succeeds[inferReport](t, launched(t, l, on("0"), on("0"), on("1")))
		check(t, r, "device", "host", "host")
		require.Regexp(t, `rank 1 hands over to rank 2 through the host: .*GPU-[-0]+1\): cuIpcOpenMemHandle: .*PEER_ACCESS_UNSUPPORTED`, stderr)
	})

	r, _ = succeeds[inferReport](t, direct(t, line(nil, append(args, "--ranks", "5", "--stages", "2")...)))
	check(t, r, "device", "host", "device", "host")
	for setting, why := range map[string]string{
		"MILLRACE_GPU_DISABLE=handover":               "MILLRACE_GPU_DISABLE names handover",
		"MILLRACE_STANDIN_PEERS=no":                   "cuCtxEnablePeerAccess",
		"MILLRACE_STANDIN_FAIL=cuMemcpyPeer:1:ignore": "the test pattern did not arrive",
	} {
		r, stderr := succeeds[inferReport](t, direct(t, line([]string{setting}, append(args, "--ranks", "2", "--stages", "2")...)))
		check(t, r, "host", "host")
		require.Contains(t, stderr, why)
	}
}

// Each rank in turn fails, or is killed, while the others have its memory mapped or it has theirs.
func TestAFailureAmidHandoversEndsTheJob(t *testing.T) {
	args := randomCase(t, "--repeat", "1000", "--batch", "64", "--stages", "3")
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		for rank, kind := range []string{"lost", "kill", "once"} {
			lines := slices.Repeat([][]string{line(nil, args...)}, 3)
			lines[rank] = line([]string{"MILLRACE_STANDIN_FAIL=cuMemcpyDtoD:9:" + kind}, args...)
			out := fails(t, launched(t, l, lines...))
			require.NotContains(t, out, "CUDA stand-in:")
			require.NotContains(t, out, "goroutine ")
			if kind != "kill" {
				require.Regexp(t, `rank \d: .*stand-in.* \(GPU-[-01]+\): cu\w+.*: `, out)
			}
		}
	})
}
