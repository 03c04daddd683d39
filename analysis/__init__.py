"""Benchmarks and long checks of mcmcmc. `python -m analysis` lists the commands."""
