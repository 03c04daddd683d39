"""Convergence diagnostics from samples alone: PSRF, ESS, split frequencies and the stopping rule."""
