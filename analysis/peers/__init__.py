"""Drivers for the programs that mcmcmc is compared with."""
