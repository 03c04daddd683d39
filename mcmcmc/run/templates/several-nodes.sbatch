#!/bin/bash
# One analysis across nodes. The data, the output and mcmcmc itself must be on a shared file system.
# Submit it with sbatch. If it exits with status 75, it reached the time limit: submit it again to continue.
#SBATCH --job-name=mcmcmc
#SBATCH --nodes=2
# One task per rank (process). `mcmcmc check` lists useful rank counts and their memory requirements.
#SBATCH --ntasks=8
#SBATCH --mem-per-cpu=1000M
#SBATCH --time=24:00:00
# The ranks receive USR1 this many seconds before the time limit, save a checkpoint and exit with status 75.
#SBATCH --signal=USR1@300
#SBATCH --output=%x-%j.log

MCMCMC=(mcmcmc)
DATA=genes.fasta
OUT=out
OPTIONS=(--model GTR+G4)

# pmi2 is for the MPICH bundled with mcmcmc. For the cluster's Open MPI, load its module and use --mpi=pmix.
srun --mpi=pmi2 --kill-on-bad-exit "${MCMCMC[@]}" run "$DATA" -o "$OUT" "${OPTIONS[@]}"
