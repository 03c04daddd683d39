"""Checks that likelihoods, posteriors and error estimates are correct."""
