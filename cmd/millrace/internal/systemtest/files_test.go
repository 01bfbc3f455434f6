//go:build !race

package systemtest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

// copyOf returns a copy of a shared file, for a test to damage.
func copyOf(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, "cp", shared(name), path)
	return path
}

func overwrite(t *testing.T, path string) {
	must(t, "dd", "if=/dev/zero", "of="+path, "bs=64K", "seek=3", "count=1", "conv=notrunc")
}

func truncate(t *testing.T, path string) { require.NoError(t, os.Truncate(path, 4096)) }

// failsOnChange harms a file while the job is held still, so that it can't finish first.
func (j *launched) failsOnChange(harm func(*testing.T, string), path string, out output) {
	j.t.Helper()
	out.untilWritten()
	signalRanks(j.t, syscall.SIGSTOP)
	harm(j.t, path)
	signalRanks(j.t, syscall.SIGCONT)
	assert.Equal(j.t, 1, j.wait(patience))
	assert.Contains(j.t, j.log.String(), path+": the file changed while it was in use")
	assert.NotRegexp(j.t, "SIGBUS|goroutine", j.log.String())
	out.isUntouched()
}

func TestInputsChangeDuringARun(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, l launch.Launcher) {
		out, checkpoint := newOutput(t, t.TempDir()), "--checkpoint="+t.TempDir()
		for _, harm := range []func(*testing.T, string){overwrite, truncate} {
			inputs := copyOf(t, "inputs.safetensors")
			// With two copies of the pipeline, rows of the inputs travel to rank 1.
			start(t, l, 2, "infer", "--network", shared("network.safetensors"), "--input", inputs,
				"--stages=1", "--batch=1", out.flag(), checkpoint).failsOnChange(harm, inputs, out)
		}
		assert.True(t, start(t, l, 2, infer(out.flag(), checkpoint, "--json")...).succeeds().Resumed)
		out.isRight()
	}
	eachMPI(t, oneHost, test)
	t.Run("alone", func(t *testing.T) { within(t, oneHost, func() { test(t, alone) }) })
}

// withOwnNetwork starts two ranks, of which the second reads a network of its own.
func withOwnNetwork(t *testing.T, l launch.Launcher, network string, more ...string) *launched {
	t.Helper()
	script := fmt.Sprintf(`network=%q; [ "$OMPI_COMM_WORLD_RANK$PMI_RANK" = 0 ] || network=%q; exec "$@" --network "$network"`,
		shared("network.safetensors"), network)
	args := []string{"-c", script, "sh", shared("bin/millrace"), "infer", "--input", shared("inputs.safetensors")}
	return startProgram(t, l, 2, "sh", append(args, more...)...)
}

func TestAnotherHostsNetworkIsGuarded(t *testing.T) {
	t.Parallel()
	eachMPI(t, twoHosts, func(t *testing.T, l launch.Launcher) {
		network, out := copyOf(t, "network.safetensors"), newOutput(t, t.TempDir())
		withOwnNetwork(t, l, network, "--trace", network).fails("--trace would overwrite " + regexp.QuoteMeta(network))
		withOwnNetwork(t, l, network, "--batch=8", out.flag()).failsOnChange(truncate, network, out)
	})
}

func TestOutputThroughABindMount(t *testing.T) {
	within(t, oneHost, func() {
		inputs, mirror := copyOf(t, "inputs.safetensors"), t.TempDir()
		must(t, "mount", "--bind", filepath.Dir(inputs), mirror)
		defer must(t, "umount", mirror)
		start(t, alone, 1, "infer", "--network", shared("network.safetensors"), "--input", inputs,
			"--trace", filepath.Join(mirror, "inputs.safetensors")).fails("which is also --input")
	})
}
