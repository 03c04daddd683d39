"""Simulation-based calibration (Talts et al. 2018) of a dated coalescent analysis with a relaxed clock.

Each replicate draws parameters, a tree, branch rates and sequences from the model, with none of mcmcmc's code. If the
sampler is correct, the rank of each true value among its posterior draws is uniform. Fails if a rank is not.
`--misspecify` simulates coalescences at the rate 1 / 2N in place of 1 / N, which must make the check fail.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import special, stats

from analysis.simulation import (
    BASE_FREQUENCIES,
    compute_hky_transitions,
    simulate_coalescent_tree,
    simulate_tip_states,
    write_fasta,
)
from mcmcmc.config.loading import load_analysis
from mcmcmc.diagnostics.series import compute_psrf_and_ess
from mcmcmc.sampler.ensemble import build_ensembles
from mcmcmc.sampler.plan import make_plan

TIP_AGES = (0, 0, 1, 2, 4, 5, 8, 12)
TAXON_COUNT, SITE_COUNT = len(TIP_AGES), 200
DRAW_COUNT, ROUNDS_PER_DRAW = 49, 20
SIGNIFICANCE_LEVEL = 0.01
SETTINGS = f"""
model = "HKY+F{{{",".join(map(str, BASE_FREQUENCIES))}}}"
priors.kappa = "lognormal(1,0.7)"
[time]
tree_prior = "constant"
clock = "lognormal"
clock_rate = "lognormal(-5,0.7)"
priors = {{population_size = "lognormal(2,0.6)", clock_deviation = "gamma(3,6)"}}
ages = {{{", ".join(f"t{taxon} = {age}" for taxon, age in enumerate(TIP_AGES))}}}
"""


def compute_log_likelihood(parents: np.ndarray, transitions: np.ndarray, states: np.ndarray) -> float:
    """Prune the tip `states` [tip, site] with `transitions` [branch, from, to]."""
    partials = np.concatenate([np.eye(4)[states], np.ones((TAXON_COUNT - 1, SITE_COUNT, 4))])
    for node, parent in enumerate(parents):
        partials[parent] *= partials[node] @ transitions[node].T
    return float(np.log(partials[-1] @ BASE_FREQUENCIES).sum())


def compute_tree_quantities(parents: np.ndarray, durations: np.ndarray, rates: np.ndarray) -> dict[str, float]:
    """Return test quantities that are not sample columns. `durations` and relative `rates` are by branch."""
    first_node, second_node, age, branch_count = 0, 1, 0.0, 0
    while first_node != second_node:
        if first_node < second_node:
            first_node, age = parents[first_node], age + durations[first_node]
        else:
            second_node = parents[second_node]
        branch_count += 1
    return {
        "age of the ancestor of t0 and t1": age,
        "branches between t0 and t1": branch_count,
        "duration above t7": durations[TAXON_COUNT - 1],
        "rate above t7": rates[TAXON_COUNT - 1],
    }


def simulate_replicate(path: Path, size_factor: float, rng: np.random.Generator) -> dict[str, float]:
    """Write an alignment to `path`, and return its true values. `size_factor` scales the simulated population size."""
    kappa, clock_rate, population_size = rng.lognormal((1, -5, 2), (0.7, 0.7, 0.6))
    deviation = rng.gamma(3, 1 / 6)
    parents, ages = simulate_coalescent_tree(TIP_AGES, size_factor * population_size, rng)
    durations, rates = ages[parents] - ages[:-1], rng.lognormal(-(deviation**2) / 2, deviation, len(parents))
    transitions = compute_hky_transitions(kappa, clock_rate * rates * durations)
    states = simulate_tip_states(parents, transitions, SITE_COUNT, rng)
    write_fasta(path, [f"t{taxon}" for taxon in range(TAXON_COUNT)], states)
    return compute_tree_quantities(parents, durations, rates) | {
        "log_likelihood": compute_log_likelihood(parents, transitions, states),
        "kappa": kappa,
        "clock_rate": clock_rate,
        "population_size": population_size,
        "clock_deviation": deviation,
        "root_age": ages[-1],
        "tree_length": durations.sum(),
        "mean_rate": clock_rate * np.average(rates, weights=durations),
    }


def sample_posterior(path: Path, config: Path, seed: int, engine: str) -> dict[str, np.ndarray]:
    """Return `DRAW_COUNT` posterior draws of each quantity, for the alignment at `path`."""
    analysis = load_analysis(path, config, seed=seed, engine=engine, chains=2 if engine == "dense" else 1).analysis
    sampler_plan = make_plan(analysis)
    interval = ROUNDS_PER_DRAW * sampler_plan.swap_interval
    draws = build_ensembles(analysis, {0: range(sampler_plan.chains)})[0].advance_to(
        sampler_plan.warmup + DRAW_COUNT * interval, interval
    )
    trees = list(
        map(compute_tree_quantities, draws.trees.parents, draws.trees.lengths, draws.trees.branch_attributes["rate"])
    )
    columns = {column.name: values for column, values in zip(sampler_plan.columns, draws.values.T, strict=True)}
    return columns | {name: np.array([tree[name] for tree in trees]) for name in trees[0]}


def compute_uniformity_p_value(scaled_ranks: np.ndarray) -> float:
    """Return the p-value of Neyman's smooth test. Its four Legendre terms detect bias, scale, skew and kurtosis."""
    degrees = np.arange(1, 5)
    means = special.eval_legendre(degrees[:, None], 2 * scaled_ranks - 1).mean(axis=1)
    return float(stats.chi2.sf(len(scaled_ranks) * (2 * degrees + 1) @ means**2, len(degrees)))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--replicates", type=int, default=300)
    parser.add_argument("--engine", choices=("dense", "sparse"), default="dense")
    parser.add_argument("--misspecify", action="store_true")


def main(arguments: argparse.Namespace) -> bool:
    rng, scaled_ranks, ess_values = np.random.default_rng(1), [], []
    with TemporaryDirectory() as directory:
        path, config = Path(directory, "simulated.fasta"), Path(directory, "settings.toml")
        config.write_text(SETTINGS)
        for seed in range(arguments.replicates):
            truth, posterior = (
                simulate_replicate(path, 2 if arguments.misspecify else 1, rng),
                sample_posterior(path, config, seed, arguments.engine),
            )
            draws, values = np.array([posterior[name] for name in truth], float), np.array([*truth.values()])[:, None]
            # Uniform jitter over a rank's unit interval and its ties makes the rank continuous and exactly uniform.
            ranks = (draws < values).sum(axis=1) + rng.random(len(truth)) * (1 + (draws == values).sum(axis=1))
            scaled_ranks.append(ranks / (DRAW_COUNT + 1))
            ess_values.append(compute_psrf_and_ess(draws[:, np.newaxis])[1])
    print(f"| Quantity | Ranks in each quintile | In the central 90% | Median ESS of {DRAW_COUNT} | p |")
    p_values = []
    for name, ranks, ess in zip(truth, np.transpose(scaled_ranks), np.nanmedian(ess_values, axis=0), strict=True):
        p_values.append(compute_uniformity_p_value(ranks))
        histogram = " ".join(map(str, np.histogram(ranks, 5, (0, 1))[0]))
        print(f"| {name} | {histogram} | {np.mean(abs(ranks - 0.5) < 0.45):.0%} | {ess:.0f} | {p_values[-1]:.2g} |")
    limit = SIGNIFICANCE_LEVEL / len(p_values)
    print(f"The smallest p is {min(p_values):.2g}. The limit is {limit:.2g}.")
    return min(p_values) >= limit
