"""Readers and writers of alignment formats."""
