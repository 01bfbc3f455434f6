package launcher

import "github.com/millrace-hpc/millrace/internal/libmpi"

// A Kind is a launcher, in one of its modes.
type Kind struct {
	Name string
	// Families are the MPIs that may speak its protocol, likeliest first.
	Families []libmpi.Family
	// ForgetsStatus says that once it has passed on a signal, it may exit with 0 whatever its ranks do.
	ForgetsStatus bool

	// needs are the variables that it sets for every rank, and that no later row sets all of.
	needs []string
	// These name the variables that give the rank, the job's size and the ranks on this host, where it has them.
	rank, size, localSize string
	// slurm says that it is srun, so that the process is a rank only if it is the step's task.
	slurm bool
}

var (
	openMPI     = []libmpi.Family{libmpi.OpenMPIFamily}
	mpich       = []libmpi.Family{libmpi.MPICHFamily}
	openMPIThen = []libmpi.Family{libmpi.OpenMPIFamily, libmpi.MPICHFamily}
	mpichThen   = []libmpi.Family{libmpi.MPICHFamily, libmpi.OpenMPIFamily}
)

const (
	stepID    = "SLURM_STEP_ID"
	stepTasks = "SLURM_STEP_NUM_TASKS"
)

// kinds is searched in order. A launcher comes before those that it may run
// under: an mpirun in a Slurm or Flux job starts its helpers as tasks of that
// job, and its ranks inherit their variables.
var kinds = []Kind{
	// IBM's Job Step Manager, which also sets Open MPI's variables and PMIx's.
	{Name: "jsrun", Families: openMPI, needs: []string{"JSM_NAMESPACE_RANK"},
		rank: "JSM_NAMESPACE_RANK", size: "JSM_NAMESPACE_SIZE", localSize: "JSM_NAMESPACE_LOCAL_SIZE"},
	{Name: "Open MPI's mpirun", Families: openMPI, needs: []string{"OMPI_COMM_WORLD_SIZE"},
		rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE", localSize: "OMPI_COMM_WORLD_LOCAL_SIZE"},

	// Hydra is the mpirun of MPICH and MVAPICH, and Intel's is derived from it.
	{Name: "Intel MPI's mpirun", Families: mpich, needs: []string{"I_MPI_HYDRA_UUID", "PMI_RANK"},
		rank: "PMI_RANK", size: "PMI_SIZE", localSize: "MPI_LOCALNRANKS"},
	{Name: "MPICH's mpirun -pmi-port", Families: mpich, ForgetsStatus: true, needs: []string{"MPI_LOCALNRANKS", "PMI_PORT", "PMI_ID"},
		rank: "PMI_ID", localSize: "MPI_LOCALNRANKS"},
	{Name: "MPICH's mpirun", Families: mpich, ForgetsStatus: true, needs: []string{"MPI_LOCALNRANKS", "PMI_RANK"},
		rank: "PMI_RANK", size: "PMI_SIZE", localSize: "MPI_LOCALNRANKS"},
	// mpirun/mpispawn.c
	{Name: "MVAPICH's mpirun_rsh", Families: mpich, needs: []string{"PMI_PORT", "PMI_ID"},
		rank: "PMI_ID", size: "MV2_COMM_WORLD_SIZE", localSize: "MV2_COMM_WORLD_LOCAL_SIZE"},

	// Open MPI 4 has a component for Flux's PMI, and version 5 needs Flux's PMIx plugin.
	{Name: "Flux", Families: mpichThen, needs: []string{"FLUX_JOB_ID", "FLUX_TASK_RANK"},
		rank: "FLUX_TASK_RANK", size: "FLUX_JOB_SIZE"},

	{Name: "srun --mpi=cray_shasta", Families: mpich, needs: []string{stepID, "PALS_RANKID", "SLURM_MPI_TYPE=cray_shasta"},
		rank: "SLURM_PROCID", size: stepTasks, slurm: true},
	// PALS gives the job's size only with its own PMI, and not with PMIx.
	{Name: "Cray PALS", Families: mpichThen, needs: []string{"PALS_RANKID"},
		rank: "PALS_RANKID", size: "PMI_SIZE", localSize: "PALS_LOCAL_SIZE"},
	{Name: "srun --mpi=pmix", Families: openMPIThen, needs: []string{stepID, "PMIX_RANK"},
		rank: "PMIX_RANK", size: stepTasks, slurm: true},
	{Name: srunPMI2, Families: mpichThen, needs: []string{stepID, "PMI_RANK"},
		rank: "PMI_RANK", size: "PMI_SIZE", slurm: true},

	{Name: "a PMIx launcher", Families: openMPIThen, needs: []string{"PMIX_RANK"}, rank: "PMIX_RANK", size: "PMI_SIZE"},
	{Name: "a PMI launcher", Families: mpich, needs: []string{"PMI_RANK"}, rank: "PMI_RANK", size: "PMI_SIZE"},
	// With no plugin, only a library that is linked to Slurm's own libpmi can start.
	{Name: srunNone, Families: mpichThen, needs: []string{stepID}, rank: "SLURM_PROCID", size: stepTasks, slurm: true},
}

const srunPMI2, srunNone = "srun --mpi=pmi2", "srun --mpi=none"

// daemons are the programs whose children are ranks, of the launchers that come with an MPI.
var daemons = []string{"orterun", "orted", "prterun", "prted", "prte", "hydra_pmi_proxy", "mpispawn"}

// variablePrefixes begin the variables by which an MPI finds its launcher.
var variablePrefixes = []string{
	"PMI_", "PMIX_", "MPI_LOCAL", "MV2_COMM_WORLD_", "MPIRUN_", "PALS_", "FLUX_JOB_", "FLUX_TASK_", "JSM_",
	"SLURM_STEP", "SLURM_PROCID", "SLURM_SRUN_COMM_",
	"OMPI_COMM_WORLD_", "OMPI_APP_CTX_", "OMPI_NUM_APP_CTX", "OMPI_FIRST_RANKS", "OMPI_UNIVERSE_SIZE", "PRTE_LAUNCHED",
	"OMPI_MCA_ess", "OMPI_MCA_orte_", "OMPI_MCA_pmix", "OMPI_MCA_num_procs",
}
