"""The benchmark's tables of efficiency and of agreement, and its figure."""

from dataclasses import dataclass
from html import escape
from pathlib import Path

import numpy as np
from scipy import stats

from analysis.benchmarks.cases import Case
from analysis.benchmarks.replicates import (
    AGREEMENT_HEADER,
    Replicate,
    compute_min_ess_rate,
    compute_tree_ess_rates,
    format_agreement,
    hash_splits,
)
from analysis.validation.agreement import read_reference_splits


@dataclass(frozen=True)
class CaseResult:
    """`replicates` and `tree_ess_rates` each have three items: mcmcmc, MrBayes with one chain, and with four.

    A sampler's rates are as `compute_tree_ess_rates` returns them: the estimate, then its bootstrap values.
    """

    case: Case
    replicates: list[list[Replicate]]
    tree_ess_rates: list[np.ndarray]

    @property
    def speedups(self) -> np.ndarray:
        """mcmcmc's `tree_ess_rates` over those of the better configuration of MrBayes."""
        return self.tree_ess_rates[0] / max(self.tree_ess_rates[1:], key=lambda rates: rates[0])

    @property
    def min_ess_rates(self) -> tuple[float, float]:
        """The smallest parameter ESS per CPU second of mcmcmc, and of the better configuration of MrBayes."""
        mcmcmc_rate, *mrbayes_rates = map(compute_min_ess_rate, self.replicates)
        return mcmcmc_rate, max(mrbayes_rates)


def make_case_result(case: Case, replicates: list[list[Replicate]], data_directory: Path) -> CaseResult:
    reference_file = case.get_reference_file(data_directory)
    reference = hash_splits(*read_reference_splits(reference_file)) if reference_file else None
    return CaseResult(case, replicates, [compute_tree_ess_rates(group, reference) for group in replicates])


def _format_speedup(speedups: np.ndarray) -> str:
    return "{:.3g} ({:.3g} to {:.3g})".format(speedups[0], *np.quantile(speedups, (0.05, 0.95)))


def _format_efficiency_row(result: CaseResult) -> str:
    mcmcmc_rate, mrbayes_rate = result.min_ess_rates
    stored_per_effective = [
        group[0].tree_count / rates[0] / group[0].cpu_seconds
        for group, rates in zip(result.replicates, result.tree_ess_rates, strict=True)
    ]
    return (
        f"| {result.case.name} | {' | '.join(f'{rates[0]:.3g}' for rates in result.tree_ess_rates)} | "
        f"{_format_speedup(result.speedups)} | {mcmcmc_rate:.3g} | {mrbayes_rate:.3g} | "
        f"{mcmcmc_rate / mrbayes_rate:.3g} | {stored_per_effective[0]:.1f}, {min(stored_per_effective[1:]):.1f} |"
    )


def _select_stationary(one_chain: list[Replicate], four_chains: list[Replicate]) -> list[Replicate]:
    """Pool MrBayes' replicates, without `four_chains` if their likelihood is still below that of `one_chain`."""
    likelihoods = ([replicate.means["log_likelihood"] for replicate in group] for group in (four_chains, one_chain))
    is_in_burn_in = stats.ttest_ind(*likelihoods, equal_var=False, alternative="less").pvalue < 0.05
    return one_chain if is_in_burn_in else one_chain + four_chains


def print_tables(results: list[CaseResult]) -> None:
    print(
        "\n| Analysis | Trees/s | MrBayes, 1 chain | 4 chains | Ratio (90% interval) | Smallest ESS/s | MrBayes | Ratio"
        " | Stored over effective trees: mcmcmc, MrBayes |",
        *map(_format_efficiency_row, results),
        sep="\n",
    )
    if comparable := [result for result in results if not result.case.burn_in_seconds]:
        tree_speedups = stats.gmean([result.speedups for result in comparable])
        parameter_speedup = stats.gmean([np.divide(*result.min_ess_rates) for result in comparable])
        print(
            f"Geometric means of {len(comparable)}: {_format_speedup(tree_speedups)} for trees, "
            f"{parameter_speedup:.3g} for parameters."
        )
    print(f"\n| Analysis | {AGREEMENT_HEADER} |")
    for result in comparable:
        mcmcmc_replicates, *mrbayes_groups = result.replicates
        print(f"| {result.case.name} | {format_agreement(mcmcmc_replicates, _select_stationary(*mrbayes_groups))} |")


def write_figure(results: list[CaseResult], path: Path) -> None:
    """Write an SVG of each speedup with its 90% interval, on a logarithmic axis from 1 to 3,000."""

    def format_x(speedup: float) -> str:
        return f"{170 + 130 * np.log10(speedup):.0f}"

    comparable = [result for result in results if not result.case.burn_in_seconds]
    bottom, elements = 22 * len(comparable) + 40, []
    for tick in (1, 10, 100, 1000):
        elements.append(f'<path d="M{format_x(tick)} 34V{bottom}" stroke="#ccc"/>')
        elements.append(f'<text x="{format_x(tick)}" y="{bottom + 16}" text-anchor="middle">{tick:,}</text>')
    for row, result in enumerate(comparable):
        y, color = 48 + 22 * row, "#0b62a4" if result.case.group == "dna" else "#c05a00"
        low, high = map(format_x, np.quantile(result.speedups, (0.05, 0.95)))
        elements.append(f'<text x="160" y="{y + 4}" text-anchor="end">{escape(result.case.name)}</text>')
        elements.append(f'<path d="M{low} {y}H{high}" stroke="{color}" stroke-width="2"/>')
        elements.append(f'<circle cx="{format_x(result.speedups[0])}" cy="{y}" r="4" fill="{color}"/>')
    title = '<text x="10" y="20">Effective trees per CPU second, as a multiple of MrBayes\' (90% intervals)</text>'
    size = f'width="660" height="{bottom + 26}"'
    header = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    path.write_text("\n".join([header, '<rect width="100%" height="100%" fill="#fff"/>', title, *elements, "</svg>\n"]))
