"""Measure the power and the false positives of prior sensitivity, the posterior predictive checks and `compare`.

Each simulated data set has 8 taxa and 600 sites, and takes eight short runs. Runs already in WORK are reused.
"""

import argparse
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from mcmcmc import api
from mcmcmc.formats.alignment.writer import format_alignment
from mcmcmc.postprocess.adequacy import COMPOSITION, assess_model_adequacy
from mcmcmc.postprocess.sensitivity import POWERS, assess_prior_sensitivity, estimate_weighted_mean
from mcmcmc.postprocess.top_level_priors import TREE_LENGTH
from mcmcmc.store.reader import open_store
from mcmcmc.summary.summary import Summary

TRUE_MODEL = "HKY{4}+F{0.4,0.1,0.1,0.4}"
TIGHT_PRIOR, MODERATE_PRIOR = "exponential(100)", "gamma-dirichlet(30,40,1,1)"


def simulate_alignment(directory: Path, seed: int, is_heterogeneous: bool = False) -> Path:
    """Write an alignment with missing cells to `directory`, and return its path.

    If `is_heterogeneous`, two taxa evolve further toward 90% G and C, by Felsenstein's (1981) process.
    """
    alignment = api.simulate(model=TRUE_MODEL, taxa=8, sites=600, seed=seed).alignment
    rng, codes = np.random.default_rng([seed, 1]), alignment.codes.copy()
    for row in codes[:2] if is_heterogeneous else ():
        is_redrawn = rng.random(len(row)) < 0.3
        row[is_redrawn] = rng.choice(4, is_redrawn.sum(), p=[0.05, 0.45, 0.45, 0.05])
    codes[rng.random(codes.shape) < 0.05] = codes[-1, :300] = alignment.alphabet.missing_code
    path = directory / f"{'heterogeneous' if is_heterogeneous else 'data'}-{seed}.fasta"
    path.write_text("".join(format_alignment(replace(alignment, matrix=codes), "fasta")))
    return path


def run_analysis(data_file: Path, label: str, seed: int, **settings) -> Path:
    """Run a short job, and return its output directory, which is named after `data_file` and `label`."""
    output_directory = data_file.with_name(f"{data_file.stem}-{label}")
    settings = {"model": "HKY", "runs": 2, "chains": 1, "generations": 120_000, "auto_stop": False} | settings
    api.run(data_file, output_directory, seed=seed, ranks=1, quiet=True, **settings)
    return output_directory


def assess_length_prior(output_directory: Path):
    """Return the power-scaling result of the tree-length prior, and the sampled lengths that its weights apply to."""
    with open_store(output_directory) as store:
        sensitivity = assess_prior_sensitivity(Summary(store.posterior), store.analysis)
    scaling = next(scaled for scaled in sensitivity.results if scaled.prior.name == TREE_LENGTH)
    return scaling, sensitivity.columns["tree_length"]


def compute_reweighting_z_scores(data_file: Path, seed: int) -> list[tuple[float, float]]:
    """Rerun the analysis under each power of the prior whose importance weights are reliable.

    Return for each the z-scores of the first run's mean tree length against the rerun's: (unweighted, reweighted).
    """
    scaling, lengths = assess_length_prior(run_analysis(data_file, "moderate", seed, branch_prior=MODERATE_PRIOR))
    z_scores, equal_weights = [], np.full(len(lengths), 1 / len(lengths))
    for number, (power, weights) in enumerate(zip(POWERS, scaling.weights, strict=True), 1):
        if weights.is_reliable:
            scaled_prior = str(scaling.prior.raise_to_power(power))
            rerun_directory = run_analysis(data_file, f"power-{power}", seed + 1000 * number, branch_prior=scaled_prior)
            rerun = api.summarize(rerun_directory).parameters["tree_length"]
            estimates = (estimate_weighted_mean(lengths, values) for values in (equal_weights, weights.values))
            z_scores.append(
                tuple(
                    (estimate.mean - rerun.mean) / math.sqrt(estimate.error**2 + rerun.variance / rerun.ess_bulk)
                    for estimate in estimates
                )
            )
    return z_scores


def find_failed_checks(output_directory: Path) -> list[str]:
    """Return the statistics whose posterior predictive checks fail."""
    with open_store(output_directory) as store:
        (adequacy,) = assess_model_adequacy(Summary(store.posterior), store.analysis, store.settings)
    assert len(adequacy.checks) == 4
    return [check.statistic for check in adequacy.checks if check.outcome == "fails"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--sets", type=int, default=10, help="the number of data sets")


def main(arguments: argparse.Namespace) -> bool:
    arguments.work.mkdir(parents=True, exist_ok=True)
    detections, false_positives, reweighting_scores, seed_scores = Counter(), Counter(), [], []
    for seed in range(1, arguments.sets + 1):
        data_file = simulate_alignment(arguments.work, seed)
        default = run_analysis(data_file, "default", seed)
        tight = run_analysis(data_file, "tight", seed, branch_prior=TIGHT_PRIOR)
        heterogeneous = run_analysis(simulate_alignment(arguments.work, seed, is_heterogeneous=True), "default", seed)
        jukes_cantor = run_analysis(data_file, "jc", seed, model="JC")
        detections["The tight prior is flagged"] += bool(assess_length_prior(tight)[0].sensitive_quantities)
        detections["Composition that differs among taxa fails"] += COMPOSITION in find_failed_checks(heterogeneous)
        detections["Unequal frequencies fail under JC"] += bool(find_failed_checks(jukes_cantor))
        detections["The tight and the default prior differ"] += bool(api.compare([default, tight]).differences)
        false_positives["The default prior is flagged"] += bool(assess_length_prior(default)[0].sensitive_quantities)
        false_positives["Data from the model fail a check"] += bool(find_failed_checks(default))
        comparison = api.compare([default, run_analysis(data_file, "second-seed", seed + 500)])
        false_positives["Two seeds differ"] += bool(comparison.differences)
        seed_scores += [(row.values[1] - row.values[0]) / row.error for row in comparison.tested if row.error]
        reweighting_scores += compute_reweighting_z_scores(data_file, seed)
    for description, count in (*detections.items(), *false_positives.items()):
        print(f"{description}: {count} of {arguments.sets}")
    seed_rms = np.sqrt(np.mean(np.square(seed_scores)))
    print(f"{len(seed_scores)} differences between seeds, root mean square in standard errors: {seed_rms:.2f}")
    unweighted_rms, reweighted_rms = np.sqrt(np.mean(np.square(reweighting_scores), axis=0))
    max_score = np.abs(reweighting_scores)[:, 1].max()
    print(f"Mean tree length against {len(reweighting_scores)} reruns, root mean square in standard errors: ", end="")
    print(f"{reweighted_rms:.2f} reweighted (largest {max_score:.2f}), {unweighted_rms:.1f} unweighted")
    max_false_positives = 0.05 * arguments.sets + 3 * math.sqrt(0.05 * arguments.sets)
    has_full_power = min(detections.values()) == arguments.sets
    return has_full_power and max(false_positives.values()) <= max_false_positives and max_score <= 4
