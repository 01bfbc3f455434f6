package launcher

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func setenv(t *testing.T, env string) {
	for setting := range strings.FieldsSeq(env) {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
}

const (
	step  = "SLURM_JOB_ID=9 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=2 "
	pmi   = "PMI_FD=999 PMI_RANK=2 PMI_SIZE=4 "
	hydra = pmi + "MPI_LOCALNRANKS=2 "
	ompi  = "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_RANK=2 "
	flux  = "FLUX_JOB_ID=f2 FLUX_TASK_RANK=2 FLUX_JOB_SIZE=4 "
	shell = "SLURM_JOB_ID=9 SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_PTY_PORT=4000 "
)

func TestEveryRow(t *testing.T) {
	unseen := map[string]bool{}
	for _, kind := range kinds {
		unseen[kind.Name] = true
	}
	for _, c := range []struct {
		env, name string
		leastSize int
	}{
		{ompi, "Open MPI's mpirun", 4},
		{step + ompi, "Open MPI's mpirun", 4},
		{ompi + "JSM_NAMESPACE_RANK=2 JSM_NAMESPACE_SIZE=4", "jsrun", 4},
		{hydra, "MPICH's mpirun", 4},
		{flux + hydra, "MPICH's mpirun", 4},
		{shell + "SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0 " + hydra, "MPICH's mpirun", 4},
		{"PMI_PORT=a:1 PMI_ID=2 MPI_LOCALNRANKS=2", "MPICH's mpirun -pmi-port", 3},
		{hydra + "I_MPI_HYDRA_UUID=3b", "Intel MPI's mpirun", 4},
		{"PMI_PORT=a:1 PMI_ID=2 MV2_COMM_WORLD_SIZE=4", "MVAPICH's mpirun_rsh", 4},
		{"PMI_PORT=a:1 PMI_ID=2", "MVAPICH's mpirun_rsh", 3},
		{step + flux + pmi, "Flux", 4},
		{"PALS_RANKID=2 PALS_LOCAL_SIZE=2 PMIX_RANK=2", "Cray PALS", 3},
		{"PALS_RANKID=2 " + pmi, "Cray PALS", 4},
		{step + "PALS_RANKID=2 SLURM_MPI_TYPE=cray_shasta", "srun --mpi=cray_shasta", 4},
		{step + "PMIX_RANK=2", "srun --mpi=pmix", 4},
		{step + pmi, "srun --mpi=pmi2", 4},
		{step, "srun --mpi=none", 4},
		{step + fmt.Sprint("PMIX_RANK=2 SLURM_PTY_PORT=4000 SLURM_TASK_PID=", os.Getpid()), "srun --mpi=pmix", 4},
		{"PMIX_RANK=2", "a PMIx launcher", 3},
		{pmi, "a PMI launcher", 4},
	} {
		t.Run(c.env, func(t *testing.T) {
			setenv(t, c.env)
			l := Find()
			require.Equal(t, c.name, l.Name)
			require.Equal(t, 2, l.Rank)
			require.Equal(t, c.leastSize, l.LeastSize())
			require.False(t, l.Inherited("PMI_RANK"))
			delete(unseen, l.Name)
		})
	}
	require.Empty(t, unseen)
}

func TestNotARank(t *testing.T) {
	for _, env := range []string{
		"SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=4",
		"SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1",
		shell + "SLURM_STEP_NUM_TASKS=4",
		shell + "SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0",
		shell + "SLURM_STEP_NUM_TASKS=1 PMI_RANK=0 PMI_SIZE=1",
	} {
		t.Run(env, func(t *testing.T) {
			setenv(t, env)
			l := Find()
			require.Empty(t, l.Name)
			require.True(t, l.Inherited("SLURM_STEP_ID"))
			require.False(t, l.Inherited("PMIX_MCA_gds") || l.Inherited("OMPI_MCA_btl"), "settings are not hidden")
		})
	}
	require.False(t, Find().Inherited("OMPI_MCA_orte_tmpdir_base"), "with no launcher's variables, nothing is hidden")
}

func TestARanksChild(t *testing.T) {
	setenv(t, ompi+"PMIX_NAMESPACE=first")
	mark := Find().Mark()
	t.Setenv(MarkVariable, mark)
	require.NotEmpty(t, Find().Name, "the rank itself")
	t.Setenv(MarkVariable, "1"+mark)
	require.Empty(t, Find().Name, "its child")
	t.Setenv("PMIX_NAMESPACE", "second")
	require.NotEmpty(t, Find().Name, "a rank of a job that it launched")
}
