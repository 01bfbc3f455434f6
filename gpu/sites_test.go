//go:build cuda && standin

package gpu_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

// kindsOf returns the devices of a report, with "cpu" for any CPU.
func kindsOf(r inferReport) []string {
	kinds := devicesOf(r)
	for i, name := range kinds {
		if strings.HasPrefix(name, "cpu") {
			kinds[i] = "cpu"
		}
	}
	return kinds
}

func TestComputeModes(t *testing.T) {
	args, locks := randomCase(t), t.TempDir()
	under := func(modes string, more ...string) []string {
		return line([]string{"MILLRACE_STANDIN_MODES=" + modes, "MILLRACE_STANDIN_LOCKS=" + locks}, append(args, more...)...)
	}

	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		r, stderr := succeeds[inferReport](t, launched(t, l, slices.Repeat([][]string{under("exclusive,exclusive")}, 3)...))
		require.ElementsMatch(t, []string{standIn, standIn, "cpu"}, kindsOf(r))
		require.Contains(t, stderr, "CUDA_ERROR_DEVICE_UNAVAILABLE")
	})
	r, _ := succeeds[inferReport](t, direct(t, under("exclusive,prohibited", "--ranks", "2")))
	require.Equal(t, []string{sharedStandIn, sharedStandIn}, kindsOf(r), "ranks of one process share a context")
	require.Contains(t, fails(t, direct(t, under("prohibited,prohibited", "--device", "cuda"))), `compute mode "prohibited"`)

	// Another job takes device 0.
	lock, err := os.Open(filepath.Join(locks, "0"))
	require.NoError(t, err)
	defer lock.Close()
	require.NoError(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))

	r, _ = succeeds[inferReport](t, direct(t, under("exclusive,default", "--device", "cuda")))
	require.Equal(t, []string{standIn}, kindsOf(r))
	r, stderr := succeeds[inferReport](t, direct(t, under("exclusive,prohibited")))
	require.Equal(t, []string{"cpu"}, kindsOf(r))
	require.Contains(t, stderr, "rank 0 uses the CPU: the device is taken")
	require.Regexp(t, `GPU-[-0]+\): cuDevicePrimaryCtxRetain: .*CUDA_ERROR_DEVICE_UNAVAILABLE`,
		fails(t, direct(t, under("exclusive,prohibited", "--device", "cuda"))))
}

func TestAutoPutsFewRanksOnAGPU(t *testing.T) {
	r, stderr := succeeds[inferReport](t, direct(t, line([]string{"MILLRACE_STANDIN_DEVICES=1"}, randomCase(t, "--ranks", "6")...)))
	const shared = "cuda (test stand-in, not a GPU, shared by 4 ranks)"
	require.Equal(t, []string{shared, shared, shared, shared, "cpu", "cpu"}, kindsOf(r))
	require.Contains(t, stderr, "rank 4 uses the CPU: its GPU already has 4 ranks")
}

// The instance has one of two slices, so it counts on seven eighths of half the memory.
func TestAMIGInstanceTakesItsPart(t *testing.T) {
	out := fails(t, direct(t, line([]string{"MILLRACE_STANDIN_MODES=mig", "MILLRACE_STANDIN_MEMORY=160000"}, randomCase(t)...)))
	require.Regexp(t, `\(MIG-[-0]+\): out of memory: .* is 70000 bytes`, out)
}
