//go:build cuda && standin

package gpu_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// On the virtual clock, kernels and direct handovers are about as fast as an H100's are
// thought to be, and the host is as fast as it is. The kernels' times are counted, not measured.
func TestAWholeRunAtAGPUsSpeed(t *testing.T) {
	args := generatedCase(t, 256, 80, 128, "--ranks", "4")
	run := func(settings ...string) inferReport {
		r, _ := succeeds[inferReport](t, direct(t, line(append(settings, "MILLRACE_STANDIN_DEVICES=4"), args...)))
		require.Len(t, r.Stages, 4)
		return r
	}
	for _, speed := range []string{"0.5", "1", "2"} {
		r := run("MILLRACE_STANDIN_SPEED=" + speed)
		require.Equal(t, []string{"device", "device", "device", "host"}, handoversOf(r))
		var all, slowest float64
		for _, s := range r.Stages {
			all, slowest = all+s.KernelSeconds, max(slowest, s.KernelSeconds)
		}
		t.Logf("at speed %s, four devices' kernels are %.2f times as fast as one's", speed, all/slowest)
		require.GreaterOrEqual(t, all/slowest, 3.6, "%+v", r.Stages)
		require.Less(t, all, 1e-3, "the clock must be virtual")
	}

	for _, s := range run("MILLRACE_STANDIN_SPEED=1", "MILLRACE_STANDIN_PEERS=no").Stages {
		require.Equal(t, 80, s.LastLayer, "a handover through the host would cost more than it gains")
	}
}
