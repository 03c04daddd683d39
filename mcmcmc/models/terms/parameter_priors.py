"""The density term for the priors of the free parameters. Its columns are the parameters' values."""

from collections.abc import Mapping

import numpy as np

from mcmcmc.jit import entry
from mcmcmc.jit.arrays import Floats, Indices
from mcmcmc.models.parameters import ParameterLayout, Parameters
from mcmcmc.models.terms.term import DensityTerm, TermSpec
from mcmcmc.samples import Column
from mcmcmc.spec.analysis import Analysis, Parameter
from mcmcmc.tree.tree import Tree


class ParameterPriors(DensityTerm):
    """Column i is `parameters.values[value_indices[i]] * value_scales[i]`.

    `log_components` is `parameters.log_priors`, which `apply_coordinates` keeps up to date.
    """

    parameters: Parameters
    value_indices: Indices
    value_scales: Floats


def declare_parameter_priors(analysis: Analysis) -> list[TermSpec]:
    free_parameters, layout = analysis.free_parameters, ParameterLayout(analysis.parameters)
    value_indices = [index for parameter in free_parameters for index in layout.values[parameter.name]]
    value_scales = [scale for parameter in free_parameters for scale in parameter.scales or [1] * len(parameter.labels)]

    def make_term(tree: Tree, parameters: Parameters, variables: Mapping[str, np.ndarray]) -> ParameterPriors:
        return ParameterPriors(
            parameters=parameters,
            value_indices=np.array(value_indices, np.int32),
            value_scales=np.array(value_scales, float),
            statistics=np.zeros(len(value_indices)),
            log_components=parameters.log_priors,
            branch_attributes=np.zeros((0, tree.edge_count)),
            evaluate=_add_log_priors,
            fill_sample=_fill_sample,
        )

    columns = tuple(column for parameter in free_parameters for column in _list_columns(parameter))
    return [TermSpec(make_term, columns, tuple(parameter.name for parameter in free_parameters))]


def _list_columns(parameter: Parameter) -> list[Column]:
    """One column for each label. The last value of a `choice` or `grouped` parameter is an index into its levels."""
    *labels, last_label = parameter.labels
    is_discrete = parameter.support in ("choice", "grouped")
    last_column = Column(last_label, "discrete", parameter.levels) if is_discrete else Column(last_label)
    return [*map(Column, labels), last_column]


@entry
def _add_log_priors(term: ParameterPriors, log_prior: float, from_scratch: bool) -> float:
    for component in term.log_components:
        log_prior += component
    return log_prior


@entry
def _fill_sample(term: ParameterPriors) -> None:
    for column, index in enumerate(term.value_indices):
        term.statistics[column] = term.parameters.values[index] * term.value_scales[column]
