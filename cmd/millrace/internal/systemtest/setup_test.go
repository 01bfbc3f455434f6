//go:build !race

package systemtest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/internal/testing/testenv"
)

// The scripts within which a test can run, from the root of the checkout.
const (
	oneHost  = "cmd/millrace/internal/systemtest/testdata/one-host"
	twoHosts = "scripts/two-hosts"
	slurm    = "scripts/test-cluster"
)

// folderVariable is set for a test that runs within a script.
const folderVariable = "MILLRACE_TEST_FOLDER"

var (
	checkout string
	// folder holds the command and the files that all tests share.
	folder = os.Getenv(folderVariable)
	inside = folder != ""
)

func TestMain(m *testing.M) {
	var err error
	if checkout, err = filepath.Abs("../../../.."); err == nil && !inside {
		folder, err = os.MkdirTemp("", "millrace-test-")
		defer os.RemoveAll(folder)
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

func shared(name string) string { return filepath.Join(folder, name) }

// must runs a command in the checkout, and returns its standard output.
func must(t testing.TB, command ...string) string {
	t.Helper()
	output, err := try(command...)
	require.NoError(t, err)
	return output
}

func try(command ...string) (string, error) {
	var complaints bytes.Buffer
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stderr = checkout, &complaints
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, output, &complaints)
	}
	return string(output), err
}

// rows is enough that the job lasts for seconds in batches of one, and few
// enough that it ends at once in the usual batches.
const rows = 40_000

// prepare builds the command, and makes a job and its right output.
var prepare = sync.OnceValue(func() error {
	program := shared("bin/millrace")
	for _, command := range [][]string{
		{"go", "build", "-o", program, "./cmd/millrace"},
		{program, "generate", "network", "--neurons=256", "--layers=24", "--pattern=random", "--out", shared("network.safetensors")},
		{program, "generate", "inputs", "--neurons=256", fmt.Sprint("--rows=", rows), "--out", shared("inputs.safetensors")},
		append([]string{program}, infer("--output", shared("right.npy"))...),
	} {
		if _, err := try(command...); err != nil {
			return err
		}
	}
	return nil
})

// infer returns the arguments that run the shared job.
func infer(more ...string) []string {
	return append([]string{"infer", "--network", shared("network.safetensors"), "--input", shared("inputs.safetensors")}, more...)
}

// prepareFaulty builds bin/faulty, the command with the device of testdata/faulty.go.
var prepareFaulty = sync.OnceValue(func() error {
	device := filepath.Join(checkout, "device.go")
	source, err := os.ReadFile(device)
	if err != nil {
		return err
	}
	source = append(bytes.ReplaceAll(source, []byte("cpu.Open["), []byte("openFaulty[")), "var _ cpu.Options\n"...)
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {
		device:                               shared("device.go"),
		filepath.Join(checkout, "faulty.go"): filepath.Join(checkout, "cmd/millrace/internal/systemtest/testdata/faulty.go"),
	}})
	if err := errors.Join(err, os.WriteFile(shared("device.go"), source, 0o644), os.WriteFile(shared("overlay"), overlay, 0o644)); err != nil {
		return err
	}
	_, err = try("go", "build", "-overlay", shared("overlay"), "-o", shared("bin/faulty"), "./cmd/millrace")
	return err
})

// prepareWatched builds testdata/watched, under the name by which signalRank finds ranks.
var prepareWatched = sync.OnceValue(func() error {
	_, err := try("go", "build", "-o", shared("watched/millrace"), "./cmd/millrace/internal/systemtest/testdata/watched")
	return err
})

// eachMPI runs a subtest for each MPI, within a script.
func eachMPI(t *testing.T, script string, test func(*testing.T, launch.Launcher), needs ...func() error) {
	t.Helper()
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		within(t, script, func() { test(t, l) }, needs...)
	})
}

// within runs the calling test again under a script, where it calls body and
// checks that nothing is left behind.
func within(t *testing.T, script string, body func(), needs ...func() error) {
	t.Helper()
	if inside {
		before := leftovers(t)
		body()
		requireNothingNew(t, before)
		return
	}
	if _, err := try(oneHost, "true"); err != nil {
		testenv.Missing(t, "iproute2, and the privilege to make namespaces")
	}
	if _, err := exec.LookPath("slurmctld"); err != nil && script == slurm {
		testenv.Missing(t, "Slurm's daemons")
	}
	t.Parallel()
	for _, need := range append(needs, prepare) {
		require.NoError(t, need())
	}
	self, err := os.Executable()
	require.NoError(t, err)
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := exec.Command(filepath.Join(checkout, script), self, "-test.v", "-test.timeout=9m", "-test.run", pattern)
	cmd.Env = append(os.Environ(), folderVariable+"="+folder, "MILLRACE_TEST_STRICT=1")
	output, err := cmd.CombinedOutput()
	t.Logf("within %s:\n%s", script, output)
	require.NoError(t, err)
	require.Contains(t, string(output), "--- PASS: "+t.Name()+" ")
}
