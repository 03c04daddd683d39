"""Moves on model parameters."""
