"""The list of density terms. The log prior is summed, and sample columns are laid out, in its order."""

from collections.abc import Callable

from mcmcmc.models.branch_prior import declare_branch_prior
from mcmcmc.models.site_rates.rate_columns import declare_rate_columns
from mcmcmc.models.terms.parameter_priors import declare_parameter_priors
from mcmcmc.models.terms.term import TermSpec
from mcmcmc.models.terms.time_tree_prior import declare_time_tree_prior
from mcmcmc.spec.analysis import Analysis

TERM_CATALOGUE: list[Callable[[Analysis], list[TermSpec]]] = [
    declare_branch_prior,
    declare_time_tree_prior,
    declare_parameter_priors,
    declare_rate_columns,
]
"""Each function returns the terms of its kind that an analysis has, which may be none.

A term that reads a time tree's branch lengths must follow `declare_time_tree_prior`, which sets them.
"""


def list_term_specs(analysis: Analysis) -> list[TermSpec]:
    """The terms of the log prior of `analysis`."""
    return [spec for declare_terms in TERM_CATALOGUE for spec in declare_terms(analysis)]
