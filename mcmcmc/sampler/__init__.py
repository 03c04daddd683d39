"""Chains built from an analysis: the step, swaps and tuning."""
