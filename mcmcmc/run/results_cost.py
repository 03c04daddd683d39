"""An estimate of the time needed to write a job's results, which --max-time must reserve."""

from typing import NamedTuple

from mcmcmc.postprocess.adequacy import estimate_adequacy_seconds
from mcmcmc.postprocess.calibrations import get_calibration_priors
from mcmcmc.sampler.plan import Plan
from mcmcmc.spec.analysis import Analysis

_BASE_SECONDS = 1.0
_EFFECTIVE_PRIOR_SECONDS = 3.0
"""The time to sample the effective prior of a calibrated tree."""
_SELECTION_SECONDS_PER_BYTE = 1e-6
"""The table of positive selection takes 400 passes over one chain's partial likelihoods."""
_TIME_TREE_SECONDS_PER_TAXON, _TIME_TREE_SAMPLE_FACTOR = 2e-3, 3
"""The ages, mutations and drawing of a time tree's summary, and its additional passes over the sampled trees."""
_SAMPLE_SECONDS_PER_TAXON, _SAMPLE_SECONDS_PER_COLUMN = 1.5e-7, 5e-7
"""About twice the measured times, to allow for a slower shared file system."""


class ResultsCost(NamedTuple):
    """Writing the results takes `fixed_seconds`, plus `seconds_per_sample` for each sample of each run."""

    fixed_seconds: float
    seconds_per_sample: float


def estimate_results_cost(analysis: Analysis, plan: Plan) -> ResultsCost:
    """Return the time to summarize the samples of `analysis` under `plan`, and to write the report."""
    has_site_table = any(partition.model.has_site_table for partition in analysis.partitions)
    fixed_seconds = _BASE_SECONDS + has_site_table * _SELECTION_SECONDS_PER_BYTE * plan.bytes_per_chain
    fixed_seconds += _EFFECTIVE_PRIOR_SECONDS * bool(analysis.time and get_calibration_priors(analysis))
    fixed_seconds += 0 if plan.bridge_count else estimate_adequacy_seconds(analysis)
    fixed_seconds += _TIME_TREE_SECONDS_PER_TAXON * plan.taxon_count * bool(analysis.time)
    tree_seconds = plan.taxon_count * _SAMPLE_SECONDS_PER_TAXON * (_TIME_TREE_SAMPLE_FACTOR if analysis.time else 1)
    return ResultsCost(fixed_seconds, tree_seconds + len(plan.columns) * _SAMPLE_SECONDS_PER_COLUMN)
