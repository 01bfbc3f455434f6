#!/bin/bash
# Runs millrace doctor and then the main microbenchmarks. Options before this
# file's name go to sbatch, and those after it to each benchmark:
#
#     sbatch --nodes=8 scripts/bench.sbatch -m 8:1048576 --api channel
#
# For MPICH, export SLURM_MPI_TYPE=pmi2.

#SBATCH --job-name=millrace-bench
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --exclusive
#SBATCH --time=00:20:00

set -euo pipefail
millrace=bin/millrace
[[ -x $millrace ]] || millrace=millrace
run=(srun --mpi="${SLURM_MPI_TYPE:-pmix}" --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=1)

"${run[@]}" "$millrace" doctor

# Some benchmarks take two ranks, which are on two nodes if the job has them.
nodes=$((SLURM_JOB_NUM_NODES > 1 ? 2 : 1))
pair=("${run[@]}" --nodes="$nodes" --ntasks=2 --ntasks-per-node=$((2 / nodes)))

for name in latency bw bibw latency_mt mbw_mr; do
	"${pair[@]}" "$millrace" bench $name "$@"
done
for name in barrier bcast reduce allreduce allgather alltoall reduce_scatter; do
	"${run[@]}" "$millrace" bench $name "$@"
done

# The rest measure calls that the channel lacks.
[[ ! " $* " =~ " --api"[\ =]"channel " ]] || exit 0
"${run[@]}" "$millrace" bench iallreduce "$@"
"${pair[@]}" "$millrace" bench bw_persistent "$@"
for name in put_latency get_bw; do
	status=0
	{ complaints=$("${pair[@]}" "$millrace" bench $name "$@" 2>&1 >&3) || status=$?; } 3>&1
	[[ -z $complaints ]] || echo "$complaints" >&2
	# An MPI that has no windows between these nodes has said so, and the job has not failed.
	((status == 0)) || [[ $complaints == *MPI_ERR_WIN* ]] || exit "$status"
done
