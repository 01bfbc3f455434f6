package launch

import (
	"testing"

	"github.com/millrace-hpc/millrace/internal/testenv"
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
