"""Readers of tip dates."""
