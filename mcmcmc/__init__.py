"""Bayesian phylogenetics by Metropolis-coupled MCMC. The Python interface is `mcmcmc.api`."""

__version__ = "0.5.0"
