"""Substitution models: the catalogue of families, their parameters, and their compiled rate matrices."""
