"""Build a partition's parameters and its `SiteModel` from a parsed model string."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mcmcmc.characters.alignment import Patterns
from mcmcmc.config.model_string import EMPIRICAL_FREQUENCY_MODES, ParsedModel
from mcmcmc.config.parameters import apply_fixed_values, apply_start_values
from mcmcmc.config.settings import PartitionSettings
from mcmcmc.config.state_count_mixture import NO_MIXTURE, MixtureClasses
from mcmcmc.models.substitution.amino_acids import load_matrices
from mcmcmc.models.substitution.codons import CODON_MODELS, build_site_classes
from mcmcmc.models.substitution.parameters import STATE_COUNT_WEIGHTS
from mcmcmc.spec.analysis import Distribution, Parameter, SiteModel, SiteRates


def build_partition_parameters(
    model: ParsedModel, partition: PartitionSettings, states: Sequence[str], empirical_frequencies: Sequence[float] = ()
) -> dict[str, Parameter]:
    """Return all parameters of `model` by name, with the priors and starting values of `partition`.

    `empirical_frequencies` has a value for each of `states`, and is needed only if `model` uses them.
    """
    parameters = model.build_parameters(partition.priors, states)
    for name, parameter in parameters.items():
        if name in partition.start and parameter.is_free:
            parameters[name] = apply_start_values(parameter, partition.start[name])
    frequencies = model.make_default_parameter("frequencies", states)
    if model.family.data_types == ("protein",) and "rates" not in parameters:
        matrix_names = parameters["matrix"].levels if "matrix" in parameters else (model.family.name,)
        matrices = [load_matrices()[name] for name in matrix_names]
        rates = model.make_default_parameter("rates", states)
        parameters["rates"] = _concatenate_fixed_values(rates, [matrix.rates for matrix in matrices])
        if model.frequency_mode == "matrix":
            frequency_sets = [matrix.frequencies for matrix in matrices]
            parameters["frequencies"] = _concatenate_fixed_values(frequencies, frequency_sets)
    if "frequencies" not in parameters:
        values = [1 / len(states)] * len(states) if model.frequency_mode == "equal" else empirical_frequencies
        parameters["frequencies"] = apply_fixed_values(frequencies, values)
    return parameters


def _concatenate_fixed_values(parameter: Parameter, value_sets: Sequence[tuple[float, ...]]) -> Parameter:
    """Return `parameter` fixed at the concatenated `value_sets`. With several sets, the labels are numbered."""
    values = tuple(value for value_set in value_sets for value in value_set)
    suffixes = [f"_{index + 1}" for index in range(len(value_sets))] if len(value_sets) > 1 else [""]
    labels = tuple(label + suffix for suffix in suffixes for label in parameter.labels)
    return replace(parameter, labels=labels, prior=Distribution("fixed", values))


def estimate_empirical_frequencies(frequency_mode: str, pattern_sets: Sequence[Patterns]) -> list[float]:
    """Return the state frequencies of the pooled `pattern_sets`, or none if `frequency_mode` is not empirical."""
    if frequency_mode not in EMPIRICAL_FREQUENCY_MODES:
        return []
    cell_counts = [max(1, patterns.count_known_sites().sum()) for patterns in pattern_sets]
    frequency_sets = [patterns.estimate_frequencies() for patterns in pattern_sets]
    frequencies = np.average(frequency_sets, axis=0, weights=cell_counts)
    if frequency_mode != "empirical":
        codons = pattern_sets[0].alphabet.states
        # [codon, position, base]
        has_base = np.array([[[letter == base for base in "ACGT"] for letter in codon] for codon in codons])
        base_frequencies = np.tensordot(frequencies, has_base, 1)
        if frequency_mode == "F1X4":
            base_frequencies = base_frequencies.mean(axis=0)
        frequencies = (has_base * base_frequencies).sum(axis=2).prod(axis=1)
    return list((frequencies / frequencies.sum()).tolist())


def build_site_model(
    model: ParsedModel,
    parameters: Mapping[str, Parameter],
    states: Sequence[str],
    *,
    genetic_code: str = "universal",
    is_ordered: bool = False,
    multiplier: tuple[Parameter, int] | None = None,
    classes: MixtureClasses = NO_MIXTURE,
) -> SiteModel:
    """Return the site model of `model`, whose `parameters` are keyed by their names without partition suffixes.

    As in MrBayes, branch lengths are in substitutions per nucleotide, so a codon has three changes per unit length.
    """
    exchange_names = ("rates",) if "rates" in parameters else model.family.exchange_names
    selection, class_weights, site_rates = None, parameters.get(STATE_COUNT_WEIGHTS), None
    if model.unit in CODON_MODELS:
        selection, class_weights = build_site_classes(model.unit, parameters, genetic_code)
    if term := model.site_rates:
        rate_parameters = tuple(parameters[name] for name in term.model.parameter_names)
        site_rates = SiteRates(term.model.term, term.category_count, rate_parameters)
    return SiteModel(
        exchangeabilities=tuple(parameters[name] for name in exchange_names),
        exchange_classes=model.family.assign_exchange_classes(states, is_ordered),
        frequencies=parameters["frequencies"],
        site_rates=site_rates,
        pinvar=parameters.get("pinvar"),
        selection=selection,
        class_weights=class_weights,
        matrix_choice=parameters.get("matrix"),
        multiplier=multiplier,
        changes_per_length=float(len(states[0])),
        has_site_table=model.has_site_table,
        class_state_counts=classes.state_counts,
        ordered_class_count=len(classes.ordered),
    )
