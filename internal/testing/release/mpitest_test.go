//go:build release

package release

import (
	"context"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/mpi/mpitest"
)

// Users' own tests depend on these variables. This test plays such a user in a
// second process, where no launcher is on PATH.
func TestVariablesOfMpitest(t *testing.T) {
	if os.Getenv("PATH") == "" {
		mpitest.Run(t, 1, func(context.Context, *testing.T, *mpi.Comm) {})
		return
	}
	for setting, want := range map[string]string{
		"MILLRACE_TEST_STRICT=":                  "--- SKIP",
		"MILLRACE_TEST_STRICT=1":                 "--- FAIL",
		"MILLRACE_TEST_OPENMPI=no-such-launcher": "no-such-launcher",
		"MILLRACE_TEST_MPICH=no-such-launcher":   "no-such-launcher",
	} {
		user := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		user.Env = []string{setting}
		said, _ := user.CombinedOutput() // Most of these must fail.
		assert.Contains(t, string(said), want, setting)
	}
}
