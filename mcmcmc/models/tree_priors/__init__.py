"""Priors on time trees: one module for each name in `catalogue.py`, and the code that they share."""
