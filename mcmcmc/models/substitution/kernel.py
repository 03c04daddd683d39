"""Compute a partition's `SubstitutionMixture` from the values of its parameters.

Every model is reversible: Q[i, j] is the exchangeability of i and j times the frequency of j. An exchangeability is
a parameter's value, 1 or 0, times the site class's omega if the change is nonsynonymous.
"""

from collections.abc import Callable

import numpy as np

from mcmcmc.jit import Struct, compiled, entry
from mcmcmc.jit.arrays import Flags, Floats, Indices, Indices2
from mcmcmc.likelihood.mixture import SubstitutionMixture, make_mixture
from mcmcmc.models.parameters import ParameterLayout, Parameters, make_parameters
from mcmcmc.models.site_rates.kernel import RateCategories, make_rate_categories, update_rate_categories
from mcmcmc.models.substitution.eigensolver import Eigensolver, decompose_rate_matrix, make_eigensolver
from mcmcmc.spec.analysis import Parameter, SiteModel

_CONSTANT_ONE, _ABSENT = 0, -1
"""Special indices into `Parameters.values`, whose first element is always 1."""

# The eigenvectors are divided by the square roots of the frequencies, and an empirical frequency can be zero.
_MIN_FREQUENCY = 1e-12


class SiteModelKernel(Struct):
    """A `SiteModel` as indices into `values`, which is `Parameters.values`.

    Attributes:
        input_indices: The free values. The mixture must be recomputed when any of them changes.
        exchangeability_indices: [pair of states] `_ABSENT` stands for an exchangeability of 0.
        frequency_indices: [class, state]
        matrix_choice_index: The sampled choice among fixed matrices, or `_ABSENT`. Each level of that choice shifts
            the exchangeabilities' indices by `exchangeability_stride`, and the frequencies' by the number of states.
        class_weight_indices: [class]
        class_state_counts: [class] As in `SiteModel`, and empty if every class has all the states.
        ordered_class_count: As in `SiteModel`.
        omega_indices: [class]
        is_nonsynonymous: [pair of states]
        pinvar_index: The proportion of invariable sites, or `_ABSENT`.
        multiplier_index: The partition's rate multiplier.
        rate_scale: The expected changes of state per unit of branch length, if the multiplier's value is 1.
        fill_mixture: Computes a mixture from the present values.
    """

    values: Floats
    input_indices: Indices
    exchangeability_indices: Indices
    frequency_indices: Indices2
    matrix_choice_index: int
    exchangeability_stride: int
    class_weight_indices: Indices
    class_state_counts: Indices
    ordered_class_count: int
    omega_indices: Indices
    is_nonsynonymous: Flags
    pinvar_index: int
    multiplier_index: int
    rate_scale: float
    rate_categories: RateCategories
    solver: Eigensolver
    fill_mixture: Callable[["SiteModelKernel", SubstitutionMixture], None]


def make_site_model_kernel(
    model: SiteModel, state_count: int, parameters: Parameters, layout: ParameterLayout
) -> SiteModelKernel:
    """Return the kernel of `model`, which reads its values from `parameters` at the indices in `layout`."""

    def list_indices(*selected: Parameter | None) -> list[int]:
        return [index for parameter in selected if parameter for index in layout.values[parameter.name]]

    rate_indices, selection, site_rates = list_indices(*model.exchangeabilities), model.selection, model.site_rates
    multipliers, offset = model.multiplier or (None, 0)
    multiplier_index = layout.values[multipliers.name][offset] if multipliers else _CONSTANT_ONE
    # Of the rate multipliers, only this partition's is an input. All of them would cost O(partitions^2) a proposal.
    input_indices = list_indices(*(item for item in model.parameters if item.is_free and item is not multipliers))
    input_indices += [multiplier_index] if multipliers and multipliers.is_free else []
    multiplier_scale = multipliers.scales[offset] if multipliers and multipliers.scales else 1
    omega_indices = list_indices(*selection.omegas) if selection else [_CONSTANT_ONE] * model.class_count
    return SiteModelKernel(
        values=parameters.values,
        input_indices=np.array(input_indices, np.int32),
        # RATE_ZERO and RATE_ONE are negative, and so select the last two elements.
        exchangeability_indices=np.array([*rate_indices, _ABSENT, _CONSTANT_ONE], np.int32)[
            list(model.exchange_classes)
        ],
        frequency_indices=np.array([list_indices(model.frequencies)[:state_count]] * model.class_count, np.int32),
        matrix_choice_index=(list_indices(model.matrix_choice) or [_ABSENT])[0],
        exchangeability_stride=len(rate_indices) // len(model.matrix_choice.levels) if model.matrix_choice else 0,
        class_weight_indices=np.array(list_indices(model.class_weights) or [_CONSTANT_ONE], np.int32),
        class_state_counts=np.array(model.class_state_counts, np.int32),
        ordered_class_count=model.ordered_class_count,
        omega_indices=np.array(omega_indices, np.int32),
        is_nonsynonymous=np.array(selection.nonsynonymous if selection else [False] * len(model.exchange_classes)),
        pinvar_index=(list_indices(model.pinvar) or [_ABSENT])[0],
        multiplier_index=multiplier_index,
        rate_scale=model.changes_per_length * multiplier_scale,
        rate_categories=make_rate_categories(site_rates, list_indices(*site_rates.parameters) if site_rates else []),
        solver=make_eigensolver(state_count),
        fill_mixture=_fill_mixture,
    )


def compute_mixture(model: SiteModel) -> SubstitutionMixture:
    """Return the mixture of a `model` whose parameters are all fixed, and which has no `matrix_choice`."""
    state_count = len(model.frequencies.prior.arguments)
    parameters, layout = make_parameters(model.parameters), ParameterLayout(model.parameters)
    mixture = make_mixture(state_count, model.class_count * model.category_count, model.class_count)
    _call_fill_mixture(make_site_model_kernel(model, state_count, parameters, layout), mixture)
    return mixture


@entry
def _call_fill_mixture(model: SiteModelKernel, mixture: SubstitutionMixture) -> None:
    """Call through the function pointer, so that Python reuses the machine code that the sampler compiled."""
    model.fill_mixture(model, mixture)


@compiled
def _fill_exchangeabilities(model: SiteModelKernel, state_count: int, level: int, omega: float) -> None:
    """Fill the solver's upper triangle, for the matrix choice `level` and a site class with ratio `omega`."""
    pair, shift = 0, level * model.exchangeability_stride
    for row in range(state_count):
        for column in range(row + 1, state_count):
            index = model.exchangeability_indices[pair]
            rate = 0.0 if index == _ABSENT else 1.0 if index == _CONSTANT_ONE else model.values[index + shift]
            model.solver.exchangeabilities[row, column] = rate * omega if model.is_nonsynonymous[pair] else rate
            pair += 1


@entry
def _fill_mixture(model: SiteModelKernel, mixture: SubstitutionMixture) -> None:
    """Fill `mixture`. The site classes are normalized together, so a class with a higher omega evolves faster.

    Classes that differ in their number of states are instead normalized separately, so that they evolve equally fast.
    """
    values, (class_count, state_count) = model.values, mixture.frequencies.shape
    level = 0 if model.matrix_choice_index == _ABSENT else int(values[model.matrix_choice_index])
    mean_rate, has_state_counts = 0.0, len(model.class_state_counts) > 0
    for site_class in range(class_count):
        for state in range(state_count):
            frequency = values[model.frequency_indices[site_class, state] + level * state_count]
            if has_state_counts:
                frequency = (state < model.class_state_counts[site_class]) / model.class_state_counts[site_class]
            mixture.frequencies[site_class, state] = max(frequency, _MIN_FREQUENCY)
        _fill_exchangeabilities(model, state_count, level, values[model.omega_indices[site_class]])
        if site_class >= class_count - model.ordered_class_count:
            for state in range(state_count):
                for other_state in range(state + 2, state_count):
                    model.solver.exchangeabilities[state, other_state] = 0.0
        class_rate = decompose_rate_matrix(model.solver, mixture, site_class)
        if has_state_counts:
            for mode in range(state_count):
                mixture.eigenvalues[site_class, mode] /= class_rate
            class_rate = 1.0
        mean_rate += values[model.class_weight_indices[site_class]] * class_rate

    categories = model.rate_categories
    mixture.invariant_proportion = 0.0 if model.pinvar_index == _ABSENT else values[model.pinvar_index]
    update_rate_categories(categories, values, mixture.invariant_proportion)
    scale = model.rate_scale * values[model.multiplier_index] / mean_rate
    for category in range(len(mixture.rates)):
        rate_category = category % len(categories.rates)
        class_weight = values[model.class_weight_indices[mixture.matrix_index[category]]]
        mixture.rates[category] = categories.rates[rate_category] * scale
        mixture.weights[category] = categories.weights[rate_category] * class_weight
