"""The effective prior of each calibrated age.

A calibration density multiplies the tree prior, and is truncated by the ages of the adjacent nodes. The resulting prior
has no closed form, so it is sampled by a short run without the data.
"""

from dataclasses import replace

import numpy as np

from mcmcmc.diagnostics.series import FloatArray
from mcmcmc.errors import RunError
from mcmcmc.samples import Column, Draws
from mcmcmc.spec.analysis import Analysis, Distribution

_SAMPLE_COUNT = 4000
_PROPOSALS_PER_TAXON = 40_000
_MAX_PROPOSALS = 3_000_000


def get_calibration_priors(analysis: Analysis) -> dict[str, Distribution]:
    """Return the prior of each calibrated age that is not fixed, by the name of its column."""
    assert analysis.time is not None
    ages = {
        "root_age": analysis.time.root_age,
        **{f"age.{clade.name}": clade.age for clade in analysis.constraints},
        **{f"age.{name}": age for name, age in zip(analysis.alignment.taxa, analysis.time.tip_ages, strict=True)},
    }
    return {name: age for name, age in ages.items() if age is not None and age.family != "fixed" and not age.scaling}


def sample_effective_priors(analysis: Analysis) -> dict[str, FloatArray]:
    """Return consecutive prior draws of every column, by name. The result is empty if the prior cannot be sampled."""
    if not (prior_run := run_prior_chain(analysis)):
        return {}
    columns, values = prior_run[0], prior_run[1].values
    return dict(zip((column.name for column in columns), np.transpose(values[len(values) // 10 :]), strict=True))


def run_prior_chain(analysis: Analysis) -> tuple[tuple[Column, ...], Draws] | None:
    """Return the columns and draws of a short run of `analysis` without the data.

    The result is None if the prior is improper, if the warm-up would be too long, or if the run fails.
    """
    from mcmcmc.sampler.ensemble import build_ensembles
    from mcmcmc.sampler.plan import make_plan

    if any(parameter.prior.family == "one-over-x" for parameter in analysis.parameters):
        return None
    prior_analysis = replace(analysis, prior_only=True, run_count=1, chain_count=1, heat=None)
    plan = make_plan(prior_analysis)
    if plan.warmup > _MAX_PROPOSALS:
        return None
    proposal_count = min(_PROPOSALS_PER_TAXON * len(analysis.alignment.taxa), _MAX_PROPOSALS // 2)
    interval = plan.swap_interval * max(1, proposal_count // (_SAMPLE_COUNT * plan.swap_interval))
    try:
        return plan.columns, build_ensembles(prior_analysis, {0: range(1)})[0].advance_to(
            plan.warmup + proposal_count, interval
        )
    except RunError:
        # Without data, wide priors can reach values that overflow. The report must still be written.
        return None
