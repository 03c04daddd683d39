"""Molecular clocks: one module for each name in `catalogue.py`. Their compiled densities are in `densities.py`."""
