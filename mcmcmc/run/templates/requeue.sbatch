#!/bin/bash
# One analysis that is requeued at each time limit, until it converges. Submit it once with
# sbatch; scancel ends it permanently. Never add --overwrite: every restart would discard the samples.
#SBATCH --job-name=mcmcmc
#SBATCH --nodes=1
# One task per rank (process). `mcmcmc check` lists useful rank counts and their memory requirements.
#SBATCH --ntasks=4
#SBATCH --mem-per-cpu=1000M
#SBATCH --time=24:00:00
# The ranks receive USR1 this many seconds before the time limit, save a checkpoint and exit with status 75.
#SBATCH --signal=USR1@300
# --requeue covers preemption and node failures. The time limit is handled by scontrol below.
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=%x-%j.log

MCMCMC=(mcmcmc)
DATA=genes.fasta
OUT=out
OPTIONS=(--model GTR+G4)
# This limit keeps an analysis that cannot converge from exhausting the allocation.
MAX_RESTARTS=100

# pmi2 is for the MPICH bundled with mcmcmc. For the cluster's Open MPI, load its module and use --mpi=pmix.
srun --mpi=pmi2 --kill-on-bad-exit "${MCMCMC[@]}" run "$DATA" -o "$OUT" "${OPTIONS[@]}"
status=$?
if ((status == 75 && ${SLURM_RESTART_COUNT:-0} < MAX_RESTARTS)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
