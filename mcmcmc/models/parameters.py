"""The model's parameters, as one vector of values and one of unconstrained coordinates.

Moves edit the coordinates, so a proposal never leaves a parameter's support.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from mcmcmc.jit import Struct, compiled
from mcmcmc.jit.arrays import Floats, Indices, Indices2
from mcmcmc.models.densities import Density, get_typical_value, make_density
from mcmcmc.models.supports import FreeParameter, get_support, make_free_parameter
from mcmcmc.spec.analysis import Parameter
from mcmcmc.spec.groupings import GROUPINGS

_MAX_COORDINATE = 250.0
"""The bound on a coordinate's absolute value, at which its exponential is still far from overflow."""


class HierarchicalPrior(Struct):
    """The prior `density` of the free parameter with `parameter_index`, some of whose arguments are parameters.

    Each row of `links` is an index into `density.arguments`, and the index of the value that supplies that argument.
    """

    parameter_index: int
    density: Density
    links: Indices2


class Parameters(Struct):
    """`values[0]` is the constant 1. `log_priors` and `log_jacobians` have an element for each of the `free` ones.

    Those three vectors and `coordinates` are views of `buffer`, so that one copy commits or rolls back all of them.
    """

    buffer: Floats
    stored_buffer: Floats
    values: Floats
    stored_values: Floats
    coordinates: Floats
    log_priors: Floats
    log_jacobians: Floats
    free: list[FreeParameter]
    hierarchical_priors: list[HierarchicalPrior]
    is_edited: int = 0


class ParameterLayout:
    """The indices of each parameter's `values` and `coordinates`, by name. `continuous` omits a discrete coordinate."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.values: dict[str, range] = {}
        self.coordinates: dict[str, range] = {}
        self.continuous: dict[str, range] = {}
        self.value_count, self.coordinate_count = 1, 0
        for parameter in parameters:
            size = len(parameter.labels if parameter.is_free else parameter.prior.arguments)
            self.values[parameter.name] = range(self.value_count, self.value_count + size)
            self.value_count += size
            if parameter.is_free:
                size -= parameter.support in ("simplex", "grouped")
                span = self.coordinates[parameter.name] = range(self.coordinate_count, self.coordinate_count + size)
                self.continuous[parameter.name] = span[: size - get_support(parameter).is_discrete]
                self.coordinate_count += size

    def get_level_coordinate(self, parameter: Parameter) -> int | None:
        """The index of the discrete coordinate of the free `parameter`, or None if it has none."""
        return self.coordinates[parameter.name][-1] if get_support(parameter).is_discrete else None


def choose_starting_coordinates(parameter: Parameter, guess: ArrayLike = math.nan) -> Floats:
    """The coordinates of the first of these within the support: `parameter.start`, `guess`, or a typical value."""
    typical_values = np.full(len(parameter.labels), get_typical_value(parameter.prior, parameter.support), float)
    if parameter.support == "ascending":
        typical_values = typical_values.cumsum()
    elif parameter.support == "grouped":
        typical_values[-1] = len(GROUPINGS) - 1
    unconstrain = get_support(parameter).unconstrain
    with np.errstate(all="ignore"):
        candidates = (
            unconstrain(np.broadcast_to(values, typical_values.shape))
            for values in (parameter.start or math.nan, guess, typical_values)
        )
        return next(coordinates for coordinates in candidates if np.isfinite(coordinates).all())


def make_parameters(parameters: Sequence[Parameter]) -> Parameters:
    """The struct for `parameters` at their starting coordinates. Call `apply_coordinates` to compute the rest."""
    layout = ParameterLayout(parameters)
    ends = np.cumsum([layout.value_count, layout.coordinate_count, *[len(layout.coordinates)] * 2])
    buffer, stored_buffer = np.zeros(ends[-1]), np.full(ends[-1], np.nan)
    values, coordinates, log_priors, log_jacobians = np.split(buffer, ends[:-1])
    stored_values, stored_coordinates, *_ = np.split(stored_buffer, ends[:-1])
    values[0] = 1
    free_parameters: list[FreeParameter] = []
    hierarchical_priors = []
    for parameter in parameters:
        indices = layout.values[parameter.name]
        parameter_values = values[indices.start : indices.stop]
        if not parameter.is_free:
            parameter_values[:] = parameter.prior.arguments
            continue
        if parameter.hyperparameters:
            hierarchical_priors.append(
                _make_hierarchical_prior(parameter, parameter_values, len(free_parameters), layout)
            )
        indices = layout.coordinates[parameter.name]
        span = slice(indices.start, indices.stop)
        coordinates[span] = choose_starting_coordinates(parameter)
        prior = make_density(parameter.prior, parameter_values, parameter.support)
        free_parameters.append(make_free_parameter(parameter, prior, coordinates[span], stored_coordinates[span]))
    return Parameters(
        buffer=buffer,
        stored_buffer=stored_buffer,
        values=values,
        stored_values=stored_values,
        coordinates=coordinates,
        log_priors=log_priors,
        log_jacobians=log_jacobians,
        free=free_parameters,
        hierarchical_priors=hierarchical_priors,
        is_edited=1,
    )


def _make_hierarchical_prior(
    parameter: Parameter, values: Floats, parameter_index: int, layout: ParameterLayout
) -> HierarchicalPrior:
    """The prior of `parameter`, whose `values` are a view of the value vector, with its hyperparameters linked."""
    if parameter.prior.family == "uniform" or parameter.prior.scaling:
        raise ValueError(f"{parameter.name} cannot have hyperparameters, since its prior is uniform or scaled")
    links = [(argument, layout.values[source.name][0]) for argument, source in parameter.hyperparameters]
    return HierarchicalPrior(
        parameter_index=parameter_index,
        density=make_density(parameter.prior, values, parameter.support),
        links=np.array(links, np.int32),
    )


@compiled
def has_changed_values(parameters: Parameters, indices: Indices) -> bool:
    """Whether the recorded edits change any of the values with these `indices`."""
    is_changed = False
    if parameters.is_edited:
        for index in indices:
            is_changed |= parameters.values[index] != parameters.stored_values[index]
    return is_changed


@compiled
def apply_coordinates(parameters: Parameters) -> float:
    """Update the values and log priors after an edit of the coordinates, and return the change in log Jacobian."""
    parameters.is_edited = 1
    log_jacobian_change = 0.0
    for index, parameter in enumerate(parameters.free):
        is_changed, is_in_bounds = False, True
        for offset, coordinate in enumerate(parameter.coordinates):
            is_changed |= coordinate != parameter.stored_coordinates[offset]
            is_in_bounds &= abs(coordinate) < _MAX_COORDINATE
        if is_changed:
            log_jacobian_change -= parameters.log_jacobians[index]
            parameters.log_jacobians[index] = parameter.constrain(parameter) if is_in_bounds else -math.inf
            log_jacobian_change += parameters.log_jacobians[index]
            parameters.log_priors[index] = parameter.prior.log_density(parameter.prior)
    for prior in parameters.hierarchical_priors:
        for link in prior.links:
            prior.density.arguments[link[0]] = parameters.values[link[1]]
        parameters.log_priors[prior.parameter_index] = prior.density.log_density(prior.density)
    return log_jacobian_change


@compiled
def finalize_parameters(parameters: Parameters, accepted: bool) -> None:
    """Commit the recorded edits if `accepted`, and otherwise roll them back."""
    if parameters.is_edited:
        for index in range(len(parameters.buffer)):
            if accepted:
                parameters.stored_buffer[index] = parameters.buffer[index]
            else:
                parameters.buffer[index] = parameters.stored_buffer[index]
        parameters.is_edited = 0
