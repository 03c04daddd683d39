"""Generalized stepping-stone sampling."""
