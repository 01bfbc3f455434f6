#!/bin/bash
# Runs millrace infer with one GPU a task, and fails if a task can't use its GPU.
# Options before this file's name go to sbatch, and those after it to infer:
#
#     sbatch --partition=gpu scripts/infer-gpu.sbatch --network neuron1024 --input images.tsv.gz \
#         --categories found.tsv --checkpoint run1
#
# --checkpoint and SLURM_MPI_TYPE work as in infer-cpu.sbatch.

#SBATCH --job-name=millrace-gpu
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-task=1
#SBATCH --cpus-per-task=4
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@120

millrace=bin/millrace
[[ -x $millrace ]] || millrace=millrace

exec srun --mpi="${SLURM_MPI_TYPE:-pmix}" --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=1 \
	"$millrace" infer --device cuda "$@"
