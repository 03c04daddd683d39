"""Analyses whose priors can be sampled directly, for the invariance test. `outbreaks.py` has the sparse engine's."""

from scenarios import partitions, scaled_priors, tree_priors, unrooted

SCENARIOS = [*unrooted.SCENARIOS, *tree_priors.SCENARIOS, *scaled_priors.SCENARIOS, *partitions.SCENARIOS]
