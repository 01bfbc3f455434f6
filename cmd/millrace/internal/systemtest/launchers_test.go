//go:build !race

package systemtest

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

var (
	ownPlugin = map[string]string{"openmpi": "pmix", "mpich": "pmi2"}
	ownFile   = map[string]string{"openmpi": rival["mpich"], "mpich": rival["openmpi"]}
)

func TestSlurmPlugins(t *testing.T) {
	t.Parallel()
	eachMPI(t, slurm, func(t *testing.T, l launch.Launcher) {
		doctor := func(tasks int, plugin string) (string, error) {
			return try("timeout", "120", "srun", "--kill-on-bad-exit", fmt.Sprint("--ntasks=", tasks), "--mpi="+plugin,
				"env", "MILLRACE_MPI_LIB="+ownFile[l.Name], shared("bin/millrace"), "doctor")
		}
		for _, plugin := range []string{"pmix", "pmi2", "none"} {
			report, err := doctor(2, plugin)
			if plugin == ownPlugin[l.Name] {
				require.NoError(t, err)
				assert.Regexp(t, `(?s)\n1 +node.*launcher +srun --mpi=`+plugin, report)
			} else {
				require.ErrorContains(t, err, "srun --mpi="+plugin+" started this job, but")
				assert.NotContains(t, err.Error(), "OPAL ERROR")
			}
		}
		report, err := doctor(1, "none")
		require.NoError(t, err)
		assert.Regexp(t, `launcher +none`, report)
	})
}

func TestSlurmInteractiveShell(t *testing.T) {
	t.Parallel()
	eachMPI(t, slurm, func(t *testing.T, l launch.Launcher) {
		for _, options := range []string{"-n 4 --mpi=none", "-n 1 --mpi=pmix", "-n 1 --mpi=pmi2"} {
			program := shared("bin/millrace")
			typed := []string{
				program + " " + strings.Join(infer("--ranks=2"), " "),
				"MILLRACE_MPI_LIB=" + ownFile[l.Name] + " " + program + " doctor",
			}
			if l.Name == "mpich" {
				typed = append(typed, l.Argv[0]+" -launcher fork -hosts localhost -n 2 "+program+" doctor </dev/null | grep '^ring'")
			}
			// script gives srun a terminal.
			cmd := exec.CommandContext(t.Context(), "timeout", "120", "script", "--quiet", "--return", "/dev/null",
				"--command", "srun --pty "+options+" bash --norc")
			cmd.Stdin = strings.NewReader(strings.Join(typed, " && ") + "; echo status $?; exit\n")
			output, err := cmd.CombinedOutput()
			require.NoError(t, err, "%s", output)
			assert.Regexp(t, `(?s)launcher +none.*status 0`, string(output), options)
		}
	})
}
