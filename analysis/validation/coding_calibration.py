"""Coverage of the 95% interval of tree length on matrices of variable characters, with missing cells.

Each replicate draws the branch lengths of a 12-taxon tree from the prior, simulates 500 recordable characters, and
samples the posterior on the true topology. The simulator shares no code with mcmcmc. `--uncorrected` conditions as if
no cell were missing.
"""

import argparse
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcmcmc import api

TAXON_COUNT, CHARACTER_COUNT, GENERATION_COUNT = 12, 500, 40_000


@dataclass(frozen=True)
class Scenario:
    """`missing_rates` are those of the even and the odd taxa. A character's number of states is one of `state_counts`.

    With `is_renumbered`, the states that a character shows become 0, 1, ..., as a coder would number them. With
    `is_ordered`, a character changes only to an adjacent state, and renumbering keeps the differences between states,
    unless `is_consecutive`. A character can also be ordered by having one of the `ordered_counts`, which are then drawn
    along with `state_counts`. Like a coder, that scenario declares an order only if it sees more than two states.
    Branch lengths have the prior `branch_rate`.
    """

    missing_rates: tuple[float, float] = (0, 0)
    state_counts: tuple[int, ...] = (2,)
    is_informative: bool = False
    is_renumbered: bool = False
    is_ordered: bool = False
    is_consecutive: bool = False
    ordered_counts: tuple[int, ...] = ()
    branch_rate: float = 20


SCENARIOS = {
    "complete": Scenario(),
    "missing-30": Scenario((0.3, 0.3)),
    "missing-60": Scenario((0.6, 0.6)),
    "fossils": Scenario((0, 0.8)),
    "four-states": Scenario(state_counts=(4,)),
    "four-states-missing-30": Scenario((0.3, 0.3), (4,)),
    "informative-missing-30": Scenario((0.3, 0.3), is_informative=True),
    "four-states-renumbered": Scenario(state_counts=(4,), is_renumbered=True),
    "mixed-states-renumbered": Scenario((0.3, 0.3), (2, 2, 2, 3, 4), is_renumbered=True),
    "mixed-states": Scenario((0.3, 0.3), (2, 2, 2, 3, 4)),
    "informative-renumbered": Scenario((0.3, 0.3), (2, 2, 2, 3, 4), is_informative=True, is_renumbered=True),
    "ordered-renumbered": Scenario(state_counts=(4,), is_renumbered=True, is_ordered=True),
    "ordered": Scenario(state_counts=(4,), is_ordered=True),
    "ordered-consecutive": Scenario((0.3, 0.3), (4,), is_renumbered=True, is_ordered=True, is_consecutive=True),
    "ordered-long": Scenario(state_counts=(3, 4, 5), is_renumbered=True, is_ordered=True, branch_rate=4),
    "both-kinds": Scenario((0.3, 0.3), (2, 2, 3), ordered_counts=(3, 4), branch_rate=8),
    "both-kinds-consecutive": Scenario(
        (0.3, 0.3), (2, 2, 3), is_renumbered=True, is_consecutive=True, ordered_counts=(3, 4), branch_rate=8
    ),
    "both-kinds-informative": Scenario(
        state_counts=(2, 2, 3), is_informative=True, is_renumbered=True, ordered_counts=(3, 4), branch_rate=8
    ),
}


def draw_tree(branch_rate, rng):
    """An unrooted tree as nested lists of (subtree or taxon index, branch length), and its total length."""
    subtrees, lengths = list(range(TAXON_COUNT)), rng.exponential(1 / branch_rate, 2 * TAXON_COUNT - 3)
    unused_lengths = lengths.tolist()
    while len(subtrees) > 3:
        subtrees.append([(subtrees.pop(rng.integers(len(subtrees))), unused_lengths.pop()) for _ in range(2)])
    return list(zip(subtrees, unused_lengths, strict=True)), lengths.sum()


def format_topology(tree):
    return f"t{tree}" if isinstance(tree, int) else f"({','.join(format_topology(child) for child, _ in tree)})"


def evolve_unordered(state, state_count, length, rng):
    """The state at the end of a branch of `length`, after a Poisson number of changes."""
    return (state + sum(rng.integers(1, state_count) for _ in range(rng.poisson(length)))) % state_count


def evolve_ordered(state, state_count, length, rng):
    """Like `evolve_unordered`, by steps of 1. One step in `state_count` leaves the range of states and is void."""
    for step in rng.choice([-1, 1], rng.poisson(length * state_count / (state_count - 1))):
        state = min(max(state + step, 0), state_count - 1)
    return state


def evolve_character(tree, state, state_count, evolve_branch, tip_states, rng):
    """Fill `tip_states` from `state` at the root of `tree`, by calling `evolve_branch` for each branch."""
    if isinstance(tree, int):
        tip_states[tree] = state
        return
    for child, length in tree:
        child_state = evolve_branch(state, state_count, length, rng)
        evolve_character(child, child_state, state_count, evolve_branch, tip_states, rng)


def simulate_matrix(tree, scenario, rng):
    """The rows of CHARACTER_COUNT recordable characters, as text, and the numbers of those declared ordered."""
    columns, ordered_sites, missing_rates = [], [], np.resize(scenario.missing_rates, TAXON_COUNT)
    state_counts = scenario.state_counts + scenario.ordered_counts
    while len(columns) < CHARACTER_COUNT:
        index, states = rng.choice(len(state_counts)), np.zeros(TAXON_COUNT, int)
        state_count, is_ordered = state_counts[index], scenario.is_ordered or index >= len(scenario.state_counts)
        evolve_branch = evolve_ordered if is_ordered else evolve_unordered
        evolve_character(tree, rng.integers(state_count), state_count, evolve_branch, states, rng)
        is_scored = rng.random(TAXON_COUNT) >= missing_rates
        shown_states, counts = np.unique(states[is_scored], return_counts=True)
        # An ordered character is informative if some threshold has two or more taxa on each side.
        group_sizes = [(size, counts.sum() - size) for size in counts.cumsum()] if is_ordered else [counts]
        if any((np.array(sizes) > scenario.is_informative).sum() > 1 for sizes in group_sizes):
            keeps_differences = is_ordered and not scenario.is_consecutive
            renumbered = states - shown_states[0] if keeps_differences else np.searchsorted(shown_states, states)
            symbols = renumbered if scenario.is_renumbered else states
            columns.append(np.where(is_scored, symbols.astype(str), "?"))
            if scenario.is_ordered or (is_ordered and len(shown_states) > 2):
                ordered_sites.append(len(columns))
    return ["".join(row) for row in np.transpose(columns)], ordered_sites


def run_replicate(scenario, seed, settings):
    """The true tree length, and its posterior summary under `settings`."""
    rng = np.random.default_rng(seed)
    tree, true_length = draw_tree(scenario.branch_rate, rng)
    rows, ordered_sites = simulate_matrix(tree, scenario, rng)
    with tempfile.TemporaryDirectory() as directory:
        data, output = Path(directory, "matrix.fasta"), Path(directory, "output")
        data.write_text("".join(f">t{index}\n{row}\n" for index, row in enumerate(rows)))
        api.run(
            data,
            output,
            data_type="standard",
            model="MK+ASC_INF" if scenario.is_informative else "MK+ASC",
            ordered=" ".join(map(str, ordered_sites)),
            fixed_topology=format_topology(tree) + ";",
            branch_prior=f"exponential({scenario.branch_rate})",
            runs=2,
            chains=1,
            generations=GENERATION_COUNT,
            auto_stop=False,
            seed=seed,
            ranks=1,
            quiet=True,
            **settings,
        )
        return true_length, json.loads((output / "summary.json").read_text())["parameters"]["tree_length"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--uncorrected", action="store_true")
    parser.add_argument("--state-counts", default="auto", help="the setting state_counts")


def main(arguments: argparse.Namespace) -> bool:
    settings = {"coding_taxa": "all" if arguments.uncorrected else "scored", "state_counts": arguments.state_counts}
    print("| Scenario | Covered | Estimate / truth | Smallest ESS |\n|---|--:|--:|--:|")
    for name in arguments.scenarios or SCENARIOS:
        first_seed = 10_000 * list(SCENARIOS).index(name)
        results = [
            run_replicate(SCENARIOS[name], first_seed + index, settings) for index in range(arguments.replicates)
        ]
        covered_count = sum(summary["hpd95"][0] <= truth <= summary["hpd95"][1] for truth, summary in results)
        ratios = np.array([summary["mean"] / truth for truth, summary in results])
        error, min_ess = ratios.std(ddof=1) / len(ratios) ** 0.5, min(summary["ess_bulk"] for _, summary in results)
        print(
            f"| {name} | {covered_count} of {len(results)} | {ratios.mean():.2f} ± {error:.2f} | {min_ess:.0f} |",
            flush=True,
        )
    return True
