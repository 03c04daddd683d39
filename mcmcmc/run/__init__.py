"""Execution of a job: the driver loop, its ranks (MPI processes), checkpoints and the output directory."""
