#!/bin/bash
# Runs millrace infer with one GPU a task, and fails if a task can't use its GPU.
# Options before this file's name go to sbatch, and those after it to infer:
#
#     sbatch --partition=gpu scripts/infer-gpu.sbatch --network neuron1024 --input images.tsv.gz \
#         --categories found.tsv --checkpoint run1
#
# --checkpoint, requeueing and SLURM_MPI_TYPE work as in infer-cpu.sbatch.

#SBATCH --job-name=millrace-gpu
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-task=1
#SBATCH --cpus-per-task=4
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

millrace=bin/millrace
[[ -x $millrace ]] || millrace=millrace

checkpoint='' previous=''
for argument; do
	[[ $previous != --checkpoint ]] || checkpoint=$argument
	[[ $argument != --checkpoint=* ]] || checkpoint=${argument#*=}
	previous=$argument
done
recorded() { stat --format=%s -- "$checkpoint/millrace.checkpoint" 2>/dev/null; }
before=$(recorded)

srun --mpi="${SLURM_MPI_TYPE:-pmix}" --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=1 \
	"$millrace" infer --device cuda "$@" <&0 &
step=$!
# A warning that is sent to this shell goes on to the run, and interrupts wait.
trap 'warned=yes; kill -USR1 $step' USR1
warned=yes
while [[ $warned ]]; do
	warned=''
	wait $step
	status=$?
done

# scancel gives status 75 too, but then the job is no longer running.
if ((status == 75)) && [[ $(squeue --jobs="$SLURM_JOB_ID" --noheader --format='%A %T') == *"$SLURM_JOB_ID RUNNING"* ]]; then
	if [[ $(recorded) == "$before" ]]; then
		echo "This turn recorded no rows, so the job is not requeued. It needs a longer --time." >&2
	else
		scontrol requeue "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"
	fi
fi
exit "$status"
