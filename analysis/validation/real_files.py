"""Load and sample every published file and MrBayes' examples, and print the table of analysis/real_files.md.

    python -m analysis real-files DATA/real-files /usr/share/doc/mrbayes/examples > analysis/real_files.md

Each file is loaded as `mcmcmc check` loads it. Its dimensions are compared with the manifest's, or for an example with
its DIMENSIONS command. One chain then runs, and its likelihood is recomputed from scratch. Fails on wrong dimensions,
a failed chain, or the refusal of a valid file whose model is supported.
"""

import argparse
import csv
import math
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mcmcmc import api
from mcmcmc.errors import InputError, RunError
from mcmcmc.sampler.ensemble import build_ensembles
from mcmcmc.sampler.plan import make_plan

DATE_PATTERNS = {
    "rbouckaert__RSV2.nex": r"s(\d+)$",
    "beast-dev__InfluenzaA_NewYork_HA_2000-2003.nex": r"_([0-9.]+)$",
    "Taming-the-BEAST__InfluenzaAH3N2_HAgene_2009_California_heterochronous.nexus": r"(\d{4}/\d\d/\d\d)",
}
UNSUPPORTED_FILES = {"finch.nex": "a multispecies coalescent", "dates_shift.nex": "a part of another script"}


class Case(NamedTuple):
    """`dimensions` are the expected (taxa, sites). `refusal_reason` is set if the file ought to be refused."""

    name: str
    data: Path
    options: dict
    dimensions: tuple[int, int] | None
    refusal_reason: str = ""


def list_published_cases(directory: Path) -> list[Case]:
    with (directory / "MANIFEST.tsv").open() as manifest:
        rows = list(csv.DictReader(manifest, delimiter="\t"))
    cases = []
    for row in rows:
        path, options, alignment_row = directory / row["file"], {}, row
        if path.parent.name == "partitions":
            options = {"partitions": path}
            alignment_row = next(
                candidate
                for candidate in rows
                if candidate["source_repository"] == row["source_repository"]
                and candidate["file"].startswith("alignments/")
            )
        elif path.parent.name == "dated":
            options = {"tree_prior": "constant", "date_pattern": DATE_PATTERNS.get(path.name)}
        dimensions = (
            None if alignment_row["taxa"] == "NA" else (int(alignment_row["taxa"]), int(alignment_row["sites"]))
        )
        refusal_reason = "invalid" if "faulty as published" in row["notes"] else UNSUPPORTED_FILES.get(path.name, "")
        cases.append(Case(row["file"], directory / alignment_row["file"], options, dimensions, refusal_reason))
    return cases


def list_example_cases(directory: Path) -> list[Case]:
    cases = []
    for path in sorted(directory.glob("*.nex")):
        text = path.read_text()
        text += "".join(
            (directory / name).read_text() for name in re.findall(r"^\s*execute (\S+);", text, re.MULTILINE)
        )
        taxon_count, site_count = (
            int(re.search(rf"{keyword}\s*=\s*(\d+)", text, re.IGNORECASE)[1]) for keyword in ("ntax", "nchar")
        )
        cases.append(
            Case(f"examples/{path.name}", path, {}, (taxon_count, site_count), UNSUPPORTED_FILES.get(path.name, ""))
        )
    return cases


def run_chain(analysis, generation_count: int, past_warm_up: bool) -> None:
    analysis = replace(analysis, run_count=1, chain_count=1, seed=1)
    sampler_plan = make_plan(analysis)
    (ensemble,) = build_ensembles(analysis, {0: range(1)}).values()
    ensemble.advance_to(sampler_plan.warmup * past_warm_up + generation_count, sampler_plan.swap_interval)
    (chain,) = ensemble.chains
    chain.verify_state()
    if not math.isfinite(chain.state.log_likelihood + chain.state.log_prior):
        raise RunError("the posterior density is not finite.")


def evaluate_case(case: Case, arguments: argparse.Namespace) -> tuple[str, list[str]]:
    """Return the outcome of `case`, in capitals if it is a failure, and the table cells that describe it."""
    try:
        checked = api.check(case.data, **case.options)
    except InputError as error:
        message = re.sub(r"/\S*/", "", str(error))
        return f"refused: {case.refusal_reason}" if case.refusal_reason else "REFUSED", ["", "", message]
    description, time_model = checked.to_dict(), checked.analysis.time
    models = Counter(partition["model"] for partition in description["partitions"])
    model = ", ".join(f"{count} x {name}".removeprefix("1 x ") for name, count in models.items())
    model += f"; {time_model.tree_prior.kind}, {time_model.clock} clock" if time_model else ""
    dimensions = (description["taxa"], description["sites"])
    cells = ["{} x {}".format(*dimensions) + " (unlisted)" * (case.dimensions is None), model]
    if case.dimensions not in (None, dimensions):
        return "WRONG SIZE", [*cells, "expected {} x {}".format(*case.dimensions)]
    try:
        run_chain(checked.analysis, arguments.generations, arguments.past_warm_up)
    except (InputError, RunError) as error:
        return "FAILED", [*cells, str(error)]
    return "samples", [*cells, ""]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("real_files", type=Path)
    parser.add_argument("examples", type=Path)
    parser.add_argument("--generations", type=int, default=500)
    parser.add_argument("--past-warm-up", action="store_true", help="count the generations from the end of warm-up")
    parser.add_argument("--only", default="", help="a regular expression that selects files by name")


def main(arguments: argparse.Namespace) -> bool:
    cases = list_published_cases(arguments.real_files) + list_example_cases(arguments.examples)
    run_length = f"{arguments.generations:,} generations{' after warm-up' * arguments.past_warm_up}"
    print("# Real files\n")
    print(f"Made by `python -m analysis real-files`, with {run_length} of one chain for each file.\n")
    print("| File | Outcome | Taxa x sites | Model | Message |\n|---|---|---|---|---|")
    outcome_counts = Counter()
    for case in (case for case in cases if re.search(arguments.only, case.name)):
        outcome, cells = evaluate_case(case, arguments)
        outcome_counts[outcome.partition(":")[0]] += 1
        print(f"| `{case.name}` | {outcome} | {' | '.join(cell.replace('|', '/') for cell in cells)} |", flush=True)
    totals = "; ".join(f"{outcome}, {count}" for outcome, count in outcome_counts.items())
    print(f"\nOf {outcome_counts.total()} files: {totals}.")
    return not any(map(str.isupper, outcome_counts))
