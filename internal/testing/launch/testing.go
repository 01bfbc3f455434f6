package launch

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/millrace-hpc/millrace/internal/testing/testenv"
)

// Each runs a subtest for each MPI, which is skipped if that MPI is not installed.
func Each(t *testing.T, test func(t *testing.T, l Launcher)) {
	t.Helper()
	for _, l := range All() {
		t.Run(l.Name, func(t *testing.T) {
			t.Helper()
			if !l.Installed() {
				testenv.Missing(t, "the mpirun of "+l.Name)
			}
			test(t, l)
		})
	}
}

// Pattern returns the value of -test.run that selects this test alone.
func Pattern(t *testing.T) string {
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
}

// Compile runs this MPI's C compiler, or the one in MILLRACE_TEST_MPICC. It skips the test if that is not installed.
func (l Launcher) Compile(t *testing.T, args ...string) {
	t.Helper()
	compiler := "mpicc." + l.Name
	if folder, name := filepath.Split(l.Argv[0]); name == "mpirun" {
		compiler = folder + "mpicc"
	}
	compiler = cmp.Or(os.Getenv("MILLRACE_TEST_MPICC"), compiler)
	if _, err := exec.LookPath(compiler); err != nil {
		testenv.Missing(t, compiler)
	}
	if output, err := exec.CommandContext(t.Context(), compiler, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", compiler, err, output)
	}
}
