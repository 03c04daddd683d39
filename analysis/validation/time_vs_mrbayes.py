"""Run the same dated NEXUS file with mcmcmc and MrBayes. Fails if the posteriors disagree.

The simulated data are small, so that the priors matter. Finished jobs are cached in WORK. Delete the directories named
`mcmcmc` there to measure a changed sampler.

No case has both sampled ancestors and a relaxed clock. There MrBayes 3.2.7 gives a new tip its parent's rate, with no
density for that choice in the Hastings ratio, and so does not sample its own model. Its move ExtSprClock is off where
there are sampled ancestors: with it, MrBayes gives other clade probabilities than with its other moves.
"""

import argparse
import re
import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from analysis.measurement import load_or_compute, measure_command
from analysis.paths import MCMCMC
from analysis.peers import mrbayes
from analysis.validation.agreement import (
    compute_bulk_ess,
    compute_distribution_z_scores,
    compute_mean_z_score,
    compute_node_depths,
    report_z_scores,
)
from mcmcmc.formats.logs.reader import read_logs
from mcmcmc.formats.newick.tree import parse_newick
from mcmcmc.samples import Posterior
from mcmcmc.store.reader import open_store
from mcmcmc.tree.constraints import compute_taxon_masks

EXTANT_TREE = "(((A:8,B:8):17,(C:15,D:15):10):25,((E:12,F:12):23,G:35):15);"
FOSSIL_TREE = "((((A:8,B:8):10,V:0):12,((C:15,D:15):9,W:4):6):20,(((E:22,X:12):10,Y:1):8,Z:5):10);"
NODE_DATES = """constraint left = A B C D; constraint pair = E F; prset topologypr=constraints(left,pair);
calibrate left=offsetexponential(20,28) pair=uniform(8,16); lset nst=2;"""
CALIBRATED_CLADES = {"ABCD": "left", "EF": "pair"}
TIP_DATES = "calibrate V=uniform(15,21) W=fixed(20) X=uniform(6,14) Y=uniform(28,34) Z=fixed(35); lset coding=all;"
FOSSILIZED = f"{TIP_DATES} prset brlenspr=clock:fossilization speciationpr=exp(10) fossilizationpr=beta(2,2);"
COMMON_PRIORS = "prset nodeagepr=calibrated clockratepr=lognormal(-5,0.7) treeagepr=offsetexponential(30,55);"
IGR, TK02 = "prset clockvarpr=igr igrvarpr=exp(30);", "prset clockvarpr=tk02 tk02varpr=exp(1);"
MRBAYES_GENERATION_COUNT, MCMCMC_GENERATION_COUNT, RUN_COUNT, BURN_IN_PROPORTION = 3_000_000, 1_000_000, 2, 0.1
MIN_CLADE_FREQUENCY = 0.02


@dataclass(frozen=True)
class Case:
    """`site_count` sites of `data_type` are simulated on the Newick `tree`. `model` is in MrBayes commands."""

    tree: str
    data_type: str
    site_count: int
    model: str

    @property
    def has_sampled_ancestors(self) -> bool:
        return "fossilization" in self.model and "fossiltip" not in self.model


CASES = {
    "calibrated": Case(
        EXTANT_TREE,
        "dna",
        200,
        f"{NODE_DATES} prset brlenspr=clock:birthdeath speciationpr=exp(10) sampleprob=0.3; {IGR}",
    ),
    "uniform": Case(EXTANT_TREE, "dna", 200, f"{NODE_DATES} prset brlenspr=clock:uniform; {TK02}"),
    "fossils": Case(FOSSIL_TREE, "restriction", 80, f"{FOSSILIZED} prset sampleprob=0.5;"),
    "fossil-tips": Case(FOSSIL_TREE, "restriction", 80, f"{FOSSILIZED} prset samplestrat=fossiltip; {TK02}"),
    "shifts": Case(FOSSIL_TREE, "restriction", 80, f"{FOSSILIZED} prset sampleprob=0.2 samplestrat=diversity 1: 25;"),
}


def simulate_matrix(case: Case) -> str:
    """Return NEXUS matrix rows, simulated with equal rates at 0.007 substitutions per site per unit of time."""
    tree, rng = parse_newick(case.tree), np.random.default_rng(1)
    symbols = np.array(list("ACGT" if case.data_type == "dna" else "01"))
    states = rng.integers(len(symbols), size=(len(tree.parents) + 1, case.site_count))
    for node in reversed(range(len(tree.parents))):
        is_inherited = rng.random(case.site_count) < np.exp(-0.007 * tree.lengths[node] / (1 - 1 / len(symbols)))
        states[node, is_inherited] = states[tree.parents[node], is_inherited]
    return "\n".join(f"{name} {''.join(symbols[row])}" for name, row in zip(tree.taxa, states, strict=False))


def format_input(case: Case, generation_count: int, seed: int) -> str:
    matrix = simulate_matrix(case)
    return f"""#NEXUS
begin data; dimensions ntax={len(matrix.splitlines())} nchar={case.site_count}; format datatype={case.data_type};
matrix
{matrix}
; end;
begin mrbayes;
set autoclose=yes nowarnings=yes usebeagle=no seed={seed} swapseed={seed};
{case.model}
{COMMON_PRIORS}
{"propset ExtSprClock(Tau,V)$prob=0;" * case.has_sampled_ancestors}
mcmc nruns={RUN_COUNT} nchains=1 ngen={generation_count} samplefreq=300
  printfreq=100000000 diagnfreq=100000000 checkpoint=no;
end;
"""


def load_or_run_job(program: str, case: Case, directory: Path, scale: float, seed: int) -> float:
    """Run `program` unless it has finished in `directory`, and return its CPU seconds. `scale` scales the length."""

    def run_job() -> float:
        shutil.rmtree(directory / "out", ignore_errors=True)
        (directory / "input.nex").write_text(format_input(case, round(MRBAYES_GENERATION_COUNT * scale), seed))
        if program == "mrbayes":
            return measure_command(mrbayes.COMMAND, directory).cpu_seconds
        command = [*MCMCMC, "run", "input.nex", "-o", "out", "--ranks", 1, "--runs", RUN_COUNT, "--no-auto-stop"]
        return measure_command(
            [*command, "--generations", round(MCMCMC_GENERATION_COUNT * scale)], directory, (0, 3)
        ).cpu_seconds

    return load_or_compute(directory / "cpu", run_job)


def compute_tree_features(taxa: tuple[str, ...], parents: np.ndarray, lengths: np.ndarray, depths: np.ndarray) -> dict:
    """Return indicators of a tree's clades and sampled ancestors, and the heights of its taxa and calibrated nodes.

    Heights are relative to the root's. `depths` are the nodes' distances from the root.
    """
    features = {"root fossil": float((lengths[parents == len(parents)] == 0).any())}
    for node, taxon_mask in enumerate(compute_taxon_masks(parents)[:-1]):
        name = "".join(sorted(taxon for index, taxon in enumerate(taxa) if taxon_mask >> index & 1))
        if node < len(taxa) or name in CALIBRATED_CLADES:
            features[f"height {CALIBRATED_CLADES.get(name, name)}"] = 1 - depths[node] / depths.max()
        features |= {f"ancestor {name}": lengths[node] == 0} if node < len(taxa) else {f"clade {name}": 1}
    return features


def compute_tree_traces(posterior: Posterior) -> dict[str, np.ndarray]:
    """Return an array [run, draw] for each feature of `compute_tree_features`."""
    traces = defaultdict(lambda: np.zeros((len(posterior.runs), len(posterior.runs[0].generations))))
    for run_index, samples in enumerate(posterior.runs):
        trees = (
            tree
            for block in samples.trees()
            for tree in zip(
                block.parents, block.lengths, compute_node_depths(block.parents, block.lengths), strict=True
            )
        )
        for draw_index, tree in enumerate(trees):
            for name, value in compute_tree_features(posterior.taxa, *tree).items():
                traces[name][run_index, draw_index] = value
    return dict(traces)


def read_mcmcmc_traces(directory: Path) -> dict[str, np.ndarray]:
    with open_store(directory / "out") as store:
        values = np.array([samples.values for samples in store.posterior.runs])
        names = [column.name for column in store.posterior.columns]
        return dict(zip(names, values.transpose(2, 0, 1), strict=True)) | compute_tree_traces(store.posterior)


def read_mrbayes_traces(directory: Path) -> dict[str, np.ndarray]:
    """Return traces under mcmcmc's names. MrBayes logs heights in substitutions, and epochs from the oldest."""
    logs = sorted(directory.glob("*.p"))
    names = re.sub(r"\{[^}]*\}", "", logs[0].read_text().splitlines()[1]).split()
    table = dict(zip(names, np.array([np.loadtxt(log, skiprows=2) for log in logs]).transpose(2, 0, 1), strict=True))
    mcmcmc_names = {
        "LnL": "log_likelihood",
        "kappa": "kappa",
        "clockrate": "clock_rate",
        "igrvar": "clock_variance",
        "tk02var": "clock_variance",
        "net_speciation": "diversification",
        "relative_extinction": "turnover",
        "relative_fossilization": "fossilization",
        "relative_fossilization_1": "fossilization_2",
        "relative_fossilization_2": "fossilization_1",
    }
    traces = {
        mcmcmc_name: table[mrbayes_name] for mrbayes_name, mcmcmc_name in mcmcmc_names.items() if mrbayes_name in table
    }
    traces |= compute_tree_traces(read_logs(sorted(directory.glob("*.t"))).posterior)
    ancestor_counts = sum(trace for name, trace in traces.items() if name.startswith("ancestor "))
    root_age = table["TH"] / table["clockrate"]
    traces |= {f"age.{name[7:]}": root_age * traces.pop(name) for name in list(traces) if name.startswith("height")}
    return drop_root_fossils(traces | {"root_age": root_age, "sampled_ancestors": ancestor_counts})


def drop_root_fossils(traces: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Condition `traces` [run, draw] on a split at the root, as mcmcmc's prior does. Runs are cut to one length."""
    draw_indices = [np.flatnonzero(run == 0) for run in traces["root fossil"]]
    indices = np.array([draws[: min(map(len, draw_indices))] for draws in draw_indices])
    return {name: np.take_along_axis(trace, indices, axis=1) for name, trace in traces.items()}


def report_agreement(
    case_name: str, mcmcmc_traces: dict[str, np.ndarray], mrbayes_traces: dict[str, np.ndarray]
) -> bool:
    """Print a table of the quantities that vary, and return whether the two programs agree on them."""
    print(f"\n| {case_name} | mcmcmc: mean (standard deviation) | ESS | MrBayes | ESS | z-scores |")
    all_z_scores = []
    for name in dict.fromkeys([*mrbayes_traces, *(name for name in mcmcmc_traces if name.startswith("clade"))]):
        # A clade that a program never sampled has a trace of zeros.
        full_traces = (traces.get(name, 0 * traces["root_age"]) for traces in (mcmcmc_traces, mrbayes_traces))
        draw_pair = [trace[:, round(BURN_IN_PROPORTION * trace.shape[1]) :] for trace in full_traces]
        is_indicator, mean = name.startswith(("clade", "ancestor")), np.mean([draws.mean() for draws in draw_pair])
        if is_indicator and not MIN_CLADE_FREQUENCY < mean < 1 - MIN_CLADE_FREQUENCY:
            continue
        if (name not in mcmcmc_traces and not name.startswith("clade")) or not any(map(np.ptp, draw_pair)):
            continue
        z_scores = [compute_mean_z_score(*draw_pair)] if is_indicator else compute_distribution_z_scores(*draw_pair)
        all_z_scores += z_scores
        cells = (f"{draws.mean():.4g} ({draws.std():.3g}) | {compute_bulk_ess(draws):.0f}" for draws in draw_pair)
        print(f"| {name} | {' | '.join(cells)} | {', '.join(f'{score:.1f}' for score in z_scores)} |")
    return report_z_scores(all_z_scores)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies both programs' generations")
    parser.add_argument("--seed", type=int, default=1)


def main(arguments: argparse.Namespace) -> bool:
    is_passed = True
    for name in arguments.only:
        directory = arguments.work / name
        cpu_seconds = [
            load_or_run_job(program, CASES[name], directory / program, arguments.scale, arguments.seed)
            for program in ("mcmcmc", "mrbayes")
        ]
        is_passed &= report_agreement(
            name, read_mcmcmc_traces(directory / "mcmcmc"), read_mrbayes_traces(directory / "mrbayes")
        )
        print("CPU seconds: mcmcmc {:.0f}, MrBayes {:.0f}.".format(*cpu_seconds))
    return is_passed
