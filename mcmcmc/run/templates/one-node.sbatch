#!/bin/bash
# One analysis on one node. mcmcmc starts its ranks (processes) itself, and does not use the cluster's MPI.
# Submit it with sbatch. If it exits with status 75, it reached the time limit: submit it again to continue.
#SBATCH --job-name=mcmcmc
#SBATCH --nodes=1
#SBATCH --ntasks=1
# One core per rank. `mcmcmc check` lists useful rank counts and their memory requirements.
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=1000M
#SBATCH --time=24:00:00
# USR1 arrives this many seconds before the time limit, and mcmcmc saves a checkpoint and exits.
# "B:" sends the signal to the batch shell, which exec replaces with mcmcmc.
#SBATCH --signal=B:USR1@300
#SBATCH --output=%x-%j.log

MCMCMC=(mcmcmc)
DATA=genes.fasta
OUT=out
OPTIONS=(--model GTR+G4)

exec "${MCMCMC[@]}" run "$DATA" -o "$OUT" "${OPTIONS[@]}"
