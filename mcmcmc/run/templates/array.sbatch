#!/bin/bash
# The same analysis of many alignments, each in a separate job that is requeued until it converges.
# Submit it with sbatch. Submitting it again continues the unfinished analyses and skips the others.
#SBATCH --job-name=mcmcmc
# One index for each entry of DATA, from 0. Add %20 to run at most 20 at a time.
#SBATCH --array=0-1
#SBATCH --nodes=1
#SBATCH --ntasks=4
#SBATCH --mem-per-cpu=1000M
#SBATCH --time=24:00:00
# The ranks receive USR1 this many seconds before the time limit, save a checkpoint and exit with status 75.
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=%x-%A-%a.log

MCMCMC=(mcmcmc)
DATA=(gene1.fasta gene2.fasta)
# Each alignment's results go to a subdirectory of OUT that is named after its file.
OUT=out
OPTIONS=(--model GTR+G4)
MAX_RESTARTS=100

data=${DATA[SLURM_ARRAY_TASK_ID]:?--array has more indices than DATA has entries}
srun --mpi=pmi2 --kill-on-bad-exit "${MCMCMC[@]}" run "$data" -o "$OUT/${data##*/}" "${OPTIONS[@]}"
status=$?
if ((status == 75 && ${SLURM_RESTART_COUNT:-0} < MAX_RESTARTS)); then
    # One task's job ID is also the ID of the array, so requeue by task ID.
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
fi
exit "$status"
