"""Adaptation during warm-up."""
