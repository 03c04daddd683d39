"""What to do about a verdict. Each remedy names only the models and options that the analysis has."""

from collections.abc import Iterator
from dataclasses import dataclass

from mcmcmc.diagnostics.failures import ConvergenceFailure
from mcmcmc.diagnostics.verdict import Verdict
from mcmcmc.spec.analysis import Analysis

_SLOW_MIXING_SHORTFALL = 5
_HEATING_BY_PROGRAM = {
    "MrBayes": "raise `nchains` or `temp`",
    "ExaBayes": "raise `numCoupledChains` or `heatFactor`",
}
_GTR_RATE_COUNT = 6


@dataclass(frozen=True)
class AdviceContext:
    """The origin of the samples: a job of mcmcmc, with its `analysis` if that is at hand, or an `external_program`.

    `external_program` is None for a job of mcmcmc, and empty for another program that was not recognized.
    """

    analysis: Analysis | None = None
    external_program: str | None = None


def iter_advice(verdict: Verdict, failures: list[ConvergenceFailure], context: AdviceContext) -> Iterator[str]:
    """Yield the remedies for `verdict`, whose `failures` are those that hold back its target."""
    if verdict.is_target_met:
        if not verdict.converged:
            is_job = context.external_program is None
            yield "If you need the tree, " + ("repeat the command with --stop-on all." if is_job else "run longer.")
        return
    if failures:
        yield from dict.fromkeys(_format_failure_remedy(failure.kind, context) for failure in failures)
    else:
        yield _format_length_advice(verdict.shortfall, context)
        yield from _iter_slow_mixing_remedies(verdict, context)
    if verdict.parameters_converged:
        yield f"If you need only the {verdict.parameter_part_name}, repeat the command with --stop-on parameters."


def _format_length_advice(shortfall: float | None, context: AdviceContext) -> str:
    """Say how long to run. `shortfall` is the factor by which the runs must be extended, or None if unknown."""
    continuation = " `mcmc append=yes` continues a run." * (context.external_program == "MrBayes")
    if shortfall is None:
        return f"Run longer.{continuation}"
    factor = f"{max(shortfall, 1.1):.1f}" if shortfall < 10 else f"{shortfall:,.0f}"
    return f"Run longer: about {factor} times the present length in all.{continuation}"


def _format_heating_advice(program: str) -> str:
    remedy = _HEATING_BY_PROGRAM.get(program, "use heated chains (Metropolis coupling), if the program offers them")
    return f"To help the chains cross between peaks, start again and {remedy}."


def _format_failure_remedy(kind: str, context: AdviceContext) -> str:
    """Return the remedy for a `ConvergenceFailure` of this `kind`."""
    analysis, program = context.analysis, context.external_program
    if kind == "drifting":
        return "Run longer, to several times the present length."
    if kind == "not-finite":
        damage = ", or for a damaged log file" * (program is not None)
        return f"Look for a prior or a fixed value that makes the data impossible{damage}."
    if kind == "frozen":
        precision = " and with `float_bits = 64` in the --config file" * bool(analysis and analysis.float_bits != 64)
        weights = " Check the `move_weights` that you set." * bool(analysis and analysis.move_weights)
        return f"Running longer seldom frees a frozen chain. Start again with another seed{precision}.{weights}"
    if program is not None:
        return _format_heating_advice(program)
    return "Let the job continue. It acts by itself when its runs stay on different peaks."


def _iter_slow_mixing_remedies(verdict: Verdict, context: AdviceContext) -> Iterator[str]:
    """Yield the alternatives to running longer, if the runs would have to be many times longer."""
    failed_criteria = {criterion.name: criterion for criterion in verdict.required_criteria if not criterion.passed}
    if "samples" in failed_criteria or (verdict.shortfall or _SLOW_MIXING_SHORTFALL) < _SLOW_MIXING_SHORTFALL:
        return
    if context.external_program is not None and any(criterion.is_topological for criterion in failed_criteria.values()):
        yield _format_heating_advice(context.external_program)
    if failed_criteria.keys() & {"asdsf", "split_error"}:
        yield "Check the data of the taxa in these splits. One with little data can be unstable and slow the mixing."
    if context.analysis:
        columns = [failed_criteria[name].detail for name in ("psrf", "ess_bulk", "ess_tail") if name in failed_criteria]
        for column in dict.fromkeys(columns):
            if remedy := _find_parameter_remedy(column, context.analysis):
                yield f"If {column} still mixes slowly, {remedy}"


def _find_parameter_remedy(column: str, analysis: Analysis) -> str | None:
    """Return a change to `analysis` that would help the `column` of this name to mix, or None if there is none."""
    time = analysis.time
    if time and time.clock_rate.is_free and column in ("root_age", "tree_length", "clock_rate", "mean_rate"):
        return (
            "the data may not separate the rate from the ages. "
            "Give --clock-rate a narrower prior, if other evidence supports one."
        )
    parameter = next((parameter for parameter in analysis.free_parameters if column in parameter.labels), None)
    if parameter is None or analysis.prior_only:
        return None
    for partition in analysis.partitions:
        model = partition.model
        if model.pinvar and model.pinvar.is_free and model.site_rates:
            confounded_parameters = (model.pinvar, *model.site_rates.parameters)
            if parameter in confounded_parameters:
                return "drop +I from its model: invariable sites are confounded with the slowest rate category."
        is_gtr = partition.patterns.alphabet.name == "dna" and len(parameter.labels) == _GTR_RATE_COUNT
        if is_gtr and parameter in model.exchangeabilities:
            return "the data may be too few for six exchange rates. Try HKY for its model."
    return f"the data may say little about it. Give {parameter.name} a narrower prior, if other evidence supports one."
