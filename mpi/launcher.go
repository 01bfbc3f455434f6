package mpi

import (
	"fmt"
	"os"
	"strconv"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// A launcher is what started this process, as the environment shows it.
type launcher struct {
	name       string       // empty if there is none
	abis       []libmpi.ABI // of the libraries that may speak its protocol, likeliest first
	rank, size int          // zero where it does not say
}

// Launched reports whether mpirun, srun or the like started this process. It
// loads no MPI. A Slurm batch script or interactive shell is not a launcher.
func Launched() bool { return findLauncher().name != "" }

// firstSpecialStep is where Slurm's ids for batch, extern and interactive steps begin.
const firstSpecialStep = 0xfffffff0

func findLauncher() launcher {
	both := []libmpi.ABI{libmpi.OpenMPI, libmpi.MPICH}
	tasks := 0
	if isSet("SLURM_STEP_ID") && number("SLURM_STEP_ID") < firstSpecialStep {
		tasks = number("SLURM_STEP_NUM_TASKS")
	}
	// An mpirun inside a Slurm job starts its helpers with srun, so it is asked first.
	switch {
	case isSet("OMPI_COMM_WORLD_SIZE"):
		return launcher{"Open MPI's mpirun", both[:1], number("OMPI_COMM_WORLD_RANK"), number("OMPI_COMM_WORLD_SIZE")}
	case isSet("PMI_RANK") && !isSet("PMIX_RANK"):
		return launcher{"a PMI launcher (MPICH's mpirun, or srun --mpi=pmi2)", both[1:], number("PMI_RANK"), number("PMI_SIZE")}
	case isSet("PMIX_RANK"):
		return launcher{"a PMIx launcher (such as srun --mpi=pmix)", both, number("PMIX_RANK"), max(number("PMI_SIZE"), tasks)}
	case tasks > 1: // a lone task with no protocol is the shell of srun --pty
		return launcher{"srun", []libmpi.ABI{libmpi.MPICH, libmpi.OpenMPI}, number("SLURM_PROCID"), tasks}
	}
	return launcher{abis: both}
}

func isSet(variable string) bool { return os.Getenv(variable) != "" }

func number(variable string) int {
	n, _ := strconv.Atoi(os.Getenv(variable))
	return n
}

// mismatch explains a library that does not speak the launcher's protocol.
func (l launcher) mismatch(lib libmpi.Library, symptom string) error {
	own := "its own mpirun or srun --mpi=pmi2"
	if lib.ABI == libmpi.OpenMPI {
		own = "its own mpirun or srun --mpi=pmix"
	}
	return fmt.Errorf("%s started this job, but %s (%s) %s: start that library with %s, or set %s to the launcher's library",
		l.name, lib.Path, lib.Version, symptom, own, libraryVariable)
}
