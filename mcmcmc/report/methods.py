"""The report's methods paragraph, for use in a paper. It claims convergence only if the verdict does."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mcmcmc import __version__
from mcmcmc.characters.names import format_name_list
from mcmcmc.config.parameters import PARAMETER_DEFINITIONS
from mcmcmc.config.time.ages import FIXED_ZERO
from mcmcmc.config.time.description import describe_tip_ages, describe_tree_prior
from mcmcmc.config.time.values import get_parameter_specs
from mcmcmc.models.clocks.catalogue import get_clock
from mcmcmc.models.site_rates.catalogue import describe_site_rates
from mcmcmc.spec.analysis import Analysis, Distribution, Parameter, TimeModel
from mcmcmc.summary.summary import Summary

if TYPE_CHECKING:
    from mcmcmc.store.reader import Store

_MAX_LISTED_VALUES = 6
_PARAMETER_PHRASES = {
    **{name: definition.phrase for name, definition in PARAMETER_DEFINITIONS.items()},
    "rate_multipliers": "the rate multipliers",
    "clock_rate": "the clock rate",
    **{name: spec.phrase for name, spec in get_parameter_specs().items()},
}
_PRIOR_TEMPLATES = {
    "exponential": "exponential (rate {0})",
    "truncated-exponential": "exponential (rate {0}) truncated at 1",
    "gamma": "gamma (shape {0}, rate {1})",
    "lognormal": "lognormal (mean {0} and standard deviation {1} on the log scale)",
    "uniform": "uniform from {0} to {1}",
    "normal": "normal (mean {0}, standard deviation {1})",
    "laplace": "Laplace (mean {0}, scale {1})",
    "one-over-x": "improper and proportional to 1/x",
    "ordered-ratios": "ordered ratios of exponential variables",
    "categorical": "categorical ({arguments})",
    "beta": "Beta({arguments})",
    "beta-prime": "beta-prime({arguments})",
    "dirichlet": "Dirichlet({arguments})",
    "gamma-dirichlet": "compound Dirichlet (tree length gamma with shape {0} and rate {1}; alpha {2}, c {3})",
    "fixed": "{arguments}",
}
_CRITERION_PHRASES = {
    "asdsf": "the average standard deviation of split frequencies",
    "split_error": "the largest Monte Carlo standard error of a split's probability",
    "topological_ess": "the topological (Fréchet correlation) effective sample size",
    "psrf": "the largest rank-normalized split potential scale reduction factor",
    "ess_bulk": "the smallest bulk effective sample size of a parameter",
    "ess_tail": "the smallest tail effective sample size",
}


def describe_model(store: "Store") -> list[str]:
    """Sentences on the tree, the priors and the fixed values of `store`. Those that do not apply are empty."""
    analysis = store.analysis
    priors = _describe_tree_priors(store) + _describe_parameter_priors(analysis.free_parameters, "{prior} on {subject}")
    # Published matrices and Mk's equal frequencies are implied by the model's name, and are not listed.
    fixed_parameters = [
        parameter
        for parameter in analysis.parameters
        if not parameter.is_free and len(parameter.labels) <= _MAX_LISTED_VALUES and "_states" not in parameter.name
    ]
    fixed = _describe_parameter_priors(fixed_parameters, "{subject} at {prior}")
    site_rates = describe_site_rates(analysis)
    return [
        f"Rates among sites followed {' or '.join(site_rates)}." * bool(site_rates),
        *(_describe_time_model(analysis, analysis.time) if analysis.time else ()),
        f"The partitions had {analysis.length_set_count} unlinked sets of branch lengths."
        * (analysis.length_set_count > 1),
        "The ascertainment correction of each character was based on the taxa scored for it."
        * any(
            partition.excluded is not None and not partition.excluded.masks.all() for partition in analysis.partitions
        ),
        "The number of possible states of the morphological characters was averaged over, with sampled weights."
        * any(partition.model.class_state_counts != () for partition in analysis.partitions),
        _describe_constraints(store),
        f"The priors were {_join_phrases(priors, '; ')}." if priors else "",
        f"We fixed {_join_phrases(fixed, '; ')}." if fixed else "",
    ]


def describe_methods(store: "Store", summary: Summary) -> str:
    """The methods paragraph for the job in `store`, with the diagnostics of `summary`."""
    analysis, provenance = store.analysis, store.provenance
    alignment, chain_count = analysis.alignment, provenance["chains"]
    site_count = sum(partition.columns.size for partition in analysis.partitions if partition.columns is not None)
    data = f"an alignment of {len(alignment.taxa):,} taxa and {site_count or alignment.site_count:,} sites"
    if alignment.constant_sites:
        data += f", with counts of {sum(alignment.constant_sites):,} further constant sites,"
    opening = (
        "We sampled from the prior, ignoring the data, for" if analysis.prior_only else "We inferred the phylogeny of"
    )
    method = "Metropolis-coupled Markov chain Monte Carlo" if chain_count > 1 else "Markov chain Monte Carlo"
    runs = "one run" if analysis.run_count == 1 else f"{analysis.run_count} independent runs"
    heated = f", with one cold and {format_count(chain_count - 1, 'heated chain')}"
    heated += " in each" * (analysis.run_count > 1)
    sentences = [
        f"{opening} {data} by {method} in mcmcmc {provenance['version']}, under the {store.settings.model_text} model.",
        *describe_model(store),
        "Mutations were sampled explicitly, by data augmentation, which leaves the posterior distribution unchanged."
        * (analysis.engine == "sparse"),
        f"We performed {runs} of {store.generation:,} generations (seed {analysis.seed}){heated * (chain_count > 1)}.",
        f"After a warm-up of {provenance['warmup']:,} generations, which tuned the proposals, we sampled every "
        f"{provenance['interval']:,} generations."
        if summary.retained_count
        else "",
        *_describe_convergence(summary, store.status == "converged"),
    ]
    return " ".join(filter(None, sentences))


def _describe_tree_priors(store: "Store") -> list[str]:
    analysis = store.analysis
    if analysis.time:
        ages = {"the root": analysis.time.root_age} | {clade.name: clade.age for clade in analysis.constraints}
        return [
            f"{_describe_prior(age)} on the age of {name}"
            for name, age in ages.items()
            if age and age.family != "fixed"
        ]
    lengths = [f"{_describe_prior(analysis.branch_prior)} on the branch lengths"] * (
        analysis.branch_prior.family != "fixed"
    )
    return ["uniform on unrooted topologies"] * (not store.settings.fixed_topology) + lengths


def _describe_parameter_priors(parameters: Sequence[Parameter], template: str) -> list[str]:
    """A phrase for each distinct prior of `parameters`, from a `template` with the fields `prior` and `subject`.

    Partitions are named only where they differ in their priors, or where values are fixed.
    """
    kinds: dict[str, dict[str, list[str]]] = {}
    for parameter in parameters:
        kind, _, partition_names = parameter.name.partition(".")
        prior_text = _describe_prior(parameter.prior) + " within each submodel" * (parameter.support == "grouped")
        kinds.setdefault(kind, {}).setdefault(prior_text, []).append(partition_names)
    phrases = []
    for kind, priors in kinds.items():
        role, _, epoch = kind.rpartition("_")
        subject = (
            f"{_PARAMETER_PHRASES[role]} of epoch {epoch}" if epoch.isdigit() else _PARAMETER_PHRASES.get(kind, kind)
        )
        for prior_text, names in priors.items():
            is_partial = len(priors) > 1 or (any(names) and not parameters[0].is_free)
            qualifier = (
                f" of {format_name_list(names)}" if is_partial else ", unlinked among partitions" * (len(names) > 1)
            )
            phrases.append(template.format(prior=prior_text, subject=subject + qualifier))
    return phrases


def _describe_time_model(analysis: Analysis, time: TimeModel) -> list[str]:
    ages = {"the root": time.root_age} | {clade.name: clade.age for clade in analysis.constraints}
    fixed = [f"{name} at {_describe_prior(age)}" for name, age in ages.items() if age and age.family == "fixed"]
    return [
        f"The tree was rooted and measured in {time.unit}, under the {get_clock(time.clock).description}.",
        f"Its prior was the {describe_tree_prior(time)}.",
        f"The tips were {describe_tip_ages(time)}." if any(age != FIXED_ZERO for age in time.tip_ages) else "",
        f"We fixed the age of {_join_phrases(fixed, ', ')}." if fixed else "",
        "The calibrations' densities multiplied the tree prior." * any(clade.age for clade in analysis.constraints),
    ]


def _describe_constraints(store: "Store") -> str:
    if store.settings.fixed_topology:
        lengths = " and its branch lengths" * (store.analysis.branch_prior.family == "fixed")
        return f"We fixed the topology{lengths}, to the extent that the input tree was resolved."
    names = [clade.name for clade in store.analysis.constraints]
    return (
        f"We constrained {format_count(len(names), 'group')} to be monophyletic ({format_name_list(names, 8)})."
        if names
        else ""
    )


def describe_external_methods(program: str | None, summary: Summary) -> str:
    """The methods paragraph for `diagnose`, on runs of `program` that `summary` describes."""
    runs = format_count(len(summary.burn_in), "run") + (f" of {program}" if program else "")
    opening = f"We assessed the convergence of {runs} with mcmcmc {__version__}."
    return " ".join([opening, *_describe_convergence(summary, summary.verdict.is_target_met)])


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _describe_convergence(summary: Summary, converged: bool) -> list[str]:
    if not summary.retained_count:
        return []
    burn_in_count = sum(summary.burn_in)
    burn_in_fraction = burn_in_count / (burn_in_count + summary.retained_count)
    measured = [
        criterion
        for criterion in summary.verdict.criteria
        if criterion.name in _CRITERION_PHRASES and criterion.value is not None
    ]
    measures = [f"{_CRITERION_PHRASES[criterion.name]} was {criterion.formatted_value}" for criterion in measured]
    outcome = "All criteria of convergence were met"
    if not (converged and summary.verdict.is_target_met):
        outcome = "CONVERGENCE WAS NOT ESTABLISHED"
    elif not summary.verdict.converged:
        outcome = (
            f"The criteria of convergence were met for the {summary.verdict.parameter_part_name}, "
            "but THE TREE TOPOLOGY HAD NOT CONVERGED"
        )
    sentences = [
        f"We discarded the first {burn_in_fraction:.0%} of the samples as burn-in, a fraction chosen from the "
        f"traces, which left {summary.retained_count:,}."
        if burn_in_count
        else f"The traces showed no need for a burn-in, so we retained all {summary.retained_count:,} samples.",
        f"{outcome}: {_join_phrases(measures, ', ')}." if measures else f"{outcome}.",
    ]
    if summary.posterior.rooted:
        ages = ", with each node at the median age of its taxa's most recent common ancestor" * bool(
            summary.dated_trees
        )
        sentences.append(f"We summarized the trees as the CCD0-MAP tree{ages}.")
    elif summary.has_trees:
        sentences.append("We summarized the trees as a majority-rule consensus, with median branch lengths.")
    return sentences


def _describe_prior(prior: Distribution) -> str:
    numbers = [f"{argument:.6g}" for argument in prior.arguments]
    is_long = len(numbers) > _MAX_LISTED_VALUES
    argument_text = f"{numbers[0]} for each" if is_long and len(set(numbers)) == 1 else ", ".join(numbers)
    offset = f" {'above' if prior.family == 'normal' else 'with an offset of'} {prior.offset:g}" * bool(prior.offset)
    return (
        _PRIOR_TEMPLATES[prior.family].format(*numbers, arguments=argument_text)
        + offset
        + f" times {prior.scaling}" * bool(prior.scaling)
    )


def _join_phrases(items: list[str], separator: str) -> str:
    return separator.join([*items[:-1], f"and {items[-1]}"]) if len(items) > 2 else " and ".join(items)
