"""Compare the posteriors of the sparse and the dense engine, in every parameter and clade.

The simulated cases are hard for the sparse engine: about one mutation a site, gamma rates, 30% of the cells missing in
blocks, and ambiguity codes. With DATA, the directory of public data, the Ebola genomes of Gire et al. are compared too.
Fails if a difference exceeds its Monte Carlo error.
"""

import argparse
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tomli_w

from analysis.benchmarks.outbreaks import make_settings
from analysis.simulation import compute_hky_transitions, simulate_coalescent_tree, simulate_tip_states
from analysis.validation.agreement import compute_distribution_z_scores, compute_mean_z_score, report_z_scores
from mcmcmc.config.loading import load_analysis
from mcmcmc.sampler.ensemble import build_ensembles
from mcmcmc.sampler.plan import make_plan
from mcmcmc.samples import Draws
from mcmcmc.spec.analysis import Analysis

_TAXON_COUNT, _SITE_COUNT, _RUN_COUNT = 14, 150, 2
_MIN_CLADE_PROBABILITY = 0.05
_ROUNDS_PER_SAMPLE = {"dense": 1, "sparse": 4}
_PRIORS = {"population_size": "lognormal(1.5,0.5)"}
_TIME = {"clock_rate": "lognormal(-4,0.7)", "priors": _PRIORS}
CASES = {
    "relaxed": {"model": "GTR+I+G4", "time": _TIME | {"tree_prior": "constant", "clock": "lognormal"}},
    "partitioned": {
        "model": "HKY+G4",
        "partitions": {"first": {"sites": "1-.\\3"}, "others": {"sites": "2-.\\3 3-.\\3"}},
        "time": _TIME | {"tree_prior": "skygrid", "intervals": 4, "cutoff": 15},
    },
}


def write_hard_alignment(path: Path, rng: np.random.Generator) -> None:
    """Write sequences with homoplasy and incomplete cells to `path`. Each name ends in `|` and a year."""
    tip_ages = rng.integers(10, size=_TAXON_COUNT)
    parents, ages = simulate_coalescent_tree(tip_ages, 5, rng)
    lengths = 0.02 * rng.lognormal(0, 0.4, len(parents)) * (ages[parents] - ages[:-1])
    columns = [
        simulate_tip_states(parents, compute_hky_transitions(6, rate * lengths), 1, rng)
        for rate in rng.gamma(0.6, 1 / 0.6, _SITE_COUNT)
    ]
    states, block_length = np.hstack(columns), _SITE_COUNT // 10
    letters = np.array(list("ACGTRYRY"))[states + 4 * (rng.random(states.shape) < 0.05)]
    letters[np.repeat(rng.random((_TAXON_COUNT, 10)) < 0.3, block_length, axis=1)] = "N"
    path.write_text("".join(f">t{tip}|{2020 - tip_ages[tip]}.0\n{''.join(row)}\n" for tip, row in enumerate(letters)))


def sample_runs(analysis: Analysis, sample_count: int) -> tuple[list[str], list[Draws]]:
    """Return the names of the continuous columns, and each run's draws."""
    plan = make_plan(analysis)
    interval = _ROUNDS_PER_SAMPLE[str(analysis.engine)] * plan.swap_interval
    ensembles = build_ensembles(analysis, dict.fromkeys(range(_RUN_COUNT), range(plan.chains)))
    runs = [ensemble.advance_to(plan.warmup + sample_count * interval, interval) for ensemble in ensembles.values()]
    return [column.name for column in plan.columns if column.kind == "continuous"], runs


def list_clades(parents: np.ndarray) -> set[int]:
    """Return the clades below the root of a tree, as bit masks of its taxa."""
    taxon_count = len(parents) // 2 + 1
    masks = [1 << taxon for taxon in range(taxon_count)] + [0] * (taxon_count - 1)
    for node, parent in enumerate(parents.tolist()):
        masks[parent] |= masks[node]
    return set(masks[taxon_count:-1])


def compare_engines(name: str, data_file: Path, config: Path, sample_count: int) -> bool:
    values, trees = [], []
    for engine in _ROUNDS_PER_SAMPLE:
        analysis = load_analysis(data_file, config, date_pattern=r"\|([^|]+)$", engine=engine, seed=1).analysis
        names, runs = sample_runs(analysis, sample_count)
        values.append(np.array([run.values.T[: len(names)] for run in runs]).swapaxes(0, 1))
        trees.append([list_clades(parents) for run in runs for parents in run.trees.parents])
    print(f"\n| {name} | Dense | Sparse | z-scores: location, spread |")
    z_scores = []
    for column, dense, sparse in zip(names, *values, strict=True):
        z_scores += compute_distribution_z_scores(dense, sparse)
        print(f"| {column} | {dense.mean():.5g} | {sparse.mean():.5g} | {z_scores[-2]:.1f}, {z_scores[-1]:.1f} |")
    counts, clade_scores, differences = Counter(clade for runs in trees for tree in runs for clade in tree), [], []
    for clade, count in counts.items():
        if _MIN_CLADE_PROBABILITY < count / (2 * len(trees[0])) < 1 - _MIN_CLADE_PROBABILITY:
            indicators = [np.reshape([clade in tree for tree in runs], (_RUN_COUNT, -1)) * 1.0 for runs in trees]
            clade_scores.append(compute_mean_z_score(*indicators))
            differences.append(abs(indicators[0].mean() - indicators[1].mean()))
    print(
        f"{len(differences)} uncertain clades differ by at most {max(differences):.3f}, and the root mean square of "
        f"their z-scores is {np.sqrt(np.mean(np.square(clade_scores))):.2f}."
    )
    return report_z_scores(z_scores + clade_scores)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", nargs="?")
    parser.add_argument("--samples", type=int, default=4000, help="for each run")


def main(arguments: argparse.Namespace) -> bool:
    is_passed, rng = True, np.random.default_rng(1)
    with TemporaryDirectory() as directory:
        data_file, config = Path(directory, "simulated.fasta"), Path(directory, "settings.toml")
        for name, settings in CASES.items():
            write_hard_alignment(data_file, rng)
            config.write_text(tomli_w.dumps(settings))
            is_passed &= compare_engines(name, data_file, config, arguments.samples)
        if arguments.data:
            config.write_text(tomli_w.dumps(make_settings("gire")))
            is_passed &= compare_engines(
                "gire", arguments.data / "outbreaks/gire.maple", config, arguments.samples // 2
            )
    return is_passed
