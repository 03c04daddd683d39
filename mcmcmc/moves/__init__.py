"""Metropolis-Hastings proposals, with one module for each move."""
