//go:build !race

package systemtest

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

// library is how each MPI names itself, and rival is the other MPI's file.
var (
	library = map[string]string{"openmpi": "Open MPI", "mpich": "MPICH"}
	rival   = map[string]string{"openmpi": "libmpich.so.12", "mpich": "libmpi.so.40"}
)

func TestDoctor(t *testing.T) {
	t.Parallel()
	eachMPI(t, twoHosts, func(t *testing.T, l launch.Launcher) {
		program := shared("bin/millrace")
		j := start(t, l, 2, "doctor")
		assert.Zero(t, j.wait(patience))
		assert.Regexp(t, `(?s)\n1 +host2 +`+library[l.Name]+`.*MPI_THREAD_MULTIPLE.*ring +ok.*allreduce +ok.*Nothing is wrong`, j.report.String())

		if runtime.NumCPU() > 1 {
			j = startProgram(t, l, 2, "sh", "-c", `exec taskset -c "$(taskset -pc $$ | grep -o '[0-9]*$')" "$0" doctor`, program)
			assert.Zero(t, j.wait(patience))
			assert.Regexp(t, `(?s)warning: +on host2 the job may use \d+ CPUs, but is bound to 1.*--bind-to none`, j.report.String())
		}

		startProgram(t, l, 2, "env", "MILLRACE_MPI_LIB="+rival[l.Name], program, "doctor").fails("start that library with its own mpirun")

		code, err := os.ReadFile(program)
		require.NoError(t, err)
		other := filepath.Join(t.TempDir(), "millrace")
		require.NoError(t, os.WriteFile(other, append(code, 0), 0o755))
		start(t, l, 1, "doctor", ":", "-n", "1", other, "doctor").fails("the ranks run different builds: .* on rank 0; .* on rank 1")
	})
}

func TestDoctorWithoutMPI(t *testing.T) {
	t.Parallel()
	require.NoError(t, prepare())
	report := must(t, "env", "MILLRACE_MPI_LIB=absent.so", shared("bin/millrace"), "doctor")
	assert.Regexp(t, "warning: +without MPI.*\n +fix: +absent.so", report)
}
