"""Readers of other programs' parameter logs and tree logs."""
