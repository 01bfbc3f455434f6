#!/bin/bash
# Runs millrace infer on CPUs. Options before this file's name go to sbatch, and
# override those below. Options after it go to infer:
#
#     sbatch --nodes=4 scripts/infer-cpu.sbatch --network neuron1024 --input images.tsv.gz \
#         --categories found.tsv --checkpoint run1
#
# With --checkpoint, a job that nears its time limit stops with status 75, and
# resumes when it is submitted again. For MPICH, export SLURM_MPI_TYPE=pmi2.

#SBATCH --job-name=millrace
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@120

millrace=bin/millrace
[[ -x $millrace ]] || millrace=millrace

# Some versions of srun don't inherit --cpus-per-task.
exec srun --mpi="${SLURM_MPI_TYPE:-pmix}" --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=1 \
	"$millrace" infer --device cpu "$@"
