"""`likelihood`: the log likelihood of one tree under a fixed model, computed by the sampler's engine."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from mcmcmc.config.linking import require_fixed_parameters
from mcmcmc.config.loading import FilePath, load_analysis
from mcmcmc.config.resolution import resolve_analysis
from mcmcmc.formats.newick.tree_file import read_tree
from mcmcmc.sampler.evaluate import compute_log_likelihood


def likelihood(
    data: FilePath | Sequence[FilePath],
    tree: FilePath,
    model: str | None = None,
    *,
    config: FilePath | None = None,
    **options: Any,
) -> float:
    """The log likelihood of `data` on the tree in the file `tree`, with lengths in substitutions per site.

    Every parameter of `model` must be fixed. `config` and `options` are as for `run`. A partition whose rate is not
    given has the rate 1. A mixture over state counts has free weights, so `state_counts="auto"` means `"symbols"`.
    """
    if isinstance(options.get("partitions"), str | PathLike):
        options["fitted_values"] = "fixed"
    loaded = load_analysis(data, config, model=model, prior_only=False, **options)
    settings, analysis = require_fixed_parameters(loaded.settings), loaded.analysis
    if any(partition.model.class_state_counts for partition in analysis.partitions):
        settings = settings.model_copy(update={"state_counts": "symbols"})
    if any(part.length_set or part.model.multiplier or part.model.class_state_counts for part in analysis.partitions):
        analysis = resolve_analysis(loaded.alignment, settings)
    reordered_tree = read_tree(Path(tree)).reorder_taxa(analysis.alignment.taxa, Path(tree))
    for notice in loaded.notices:
        logging.getLogger("mcmcmc").warning("Notice: %s", notice)
    return compute_log_likelihood(
        replace(analysis, time=None, constraints=(), start_tree=None), reordered_tree.parents, reordered_tree.lengths
    )
