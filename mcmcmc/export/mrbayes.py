"""MrBayes' sample files, and the tables that its `sump` and `sumt` make of them, in the layouts of version 3.2.7."""

import logging
import re
import zlib
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from mcmcmc.diagnostics.series import compute_psrf_and_ess
from mcmcmc.export.destination import FileWriter, make_text_writer
from mcmcmc.export.mrbayes_columns import encode_levels, translate_column_names
from mcmcmc.export.sample_selection import TIME_LENGTH_FORMAT, SampleSelection
from mcmcmc.formats.newick.tree import format_newick, format_newick_trees, quote_name
from mcmcmc.summary.ages import DatedTrees

# MrBayes lists every topology. Those beyond this limit were sampled about once, and are in the `.t` files.
_MAX_TOPOLOGIES, _MAX_TOPOLOGY_TIPS = 10_000, 10_000_000
_TOPOLOGIES_PER_BLOCK = 256
_MIN_SPLIT_FREQUENCY = 0.10
_UNQUOTED_NAME_PATTERN = re.compile(r"\w[\w.+-]*", re.ASCII)


def make_writers(selection: SampleSelection) -> dict[str, FileWriter]:
    """The writer of each file of `selection`, by file name."""
    names = _format_taxon_names(selection.posterior.taxa)
    formatters = {}
    for run in selection.run_indices:
        formatters[f"run{run + 1}.p"] = partial(_format_parameter_samples, selection, run)
        for prefix, set_selection in selection.split_by_length_set().items():
            formatters[f"{prefix}run{run + 1}.t"] = partial(_format_trees, set_selection, names, run)
    formatters |= {
        "pstat": partial(_format_parameter_table, selection),
        "parts": partial(_format_bipartitions, selection),
        "tstat": partial(_format_split_table, selection),
        "vstat": partial(_format_branch_table, selection),
        "trprobs": partial(_format_topologies, selection, names),
        "con.tre": partial(_format_consensus, selection, names),
    }
    # MrBayes measures a clock tree's branches in substitutions, and our summaries in time.
    if selection.summary.time:
        del formatters["vstat"]
    return {f"{selection.file_stem}.{suffix}": make_text_writer(formatter) for suffix, formatter in formatters.items()}


def _format_taxon_names(taxa: Sequence[str]) -> list[str]:
    """The names of `taxa` as NEXUS tokens.

    MrBayes cannot read quoted names, so spaces become underscores unless that would make two names equal.
    """
    underscored_names = [name.replace(" ", "_") for name in taxa]
    if len(set(underscored_names)) < len(underscored_names):
        underscored_names = list(taxa)
    names = [
        underscored if _UNQUOTED_NAME_PATTERN.fullmatch(underscored) else quote_name(name)
        for underscored, name in zip(underscored_names, taxa, strict=True)
    ]
    if quoted_names := [name for name in names if name.startswith("'")]:
        logging.getLogger(__name__).warning(
            f"MrBayes itself cannot read a taxon's name such as {quoted_names[0]}. Other NEXUS readers can."
        )
    return names


def _format_id_line(selection: SampleSelection) -> str:
    """The comment by which MrBayes checks that files belong to one analysis."""
    return f"[ID: {zlib.crc32(selection.identity.encode()):010d}]\n"


def _format_row(*cells: object) -> str:
    texts = (("NA" if np.isnan(cell) else f"{cell:.6e}") if isinstance(cell, float) else str(cell) for cell in cells)
    return "\t".join(texts) + "\n"


def _format_parameter_samples(selection: SampleSelection, run: int) -> Iterator[str]:
    """Yield the lines of the `.p` file of the run with index `run`."""
    pairs = zip(selection.posterior.columns, selection.get_values(run).T, strict=True)
    names = translate_column_names(selection.analysis, selection.posterior.columns)
    columns = {names[column.name]: encode_levels(column, values) for column, values in pairs if column.kind != "term"}
    if time := selection.summary.time:
        rate = columns["clockrate"] if time.clock_rate.is_free else time.clock_rate.prior.arguments[0]
        leading_columns = {name: columns[name] for name in ("LnL", "LnPr")}
        columns = leading_columns | {"TH": rate * columns["root_age"], "TL": rate * columns["tree_length"]} | columns
    yield _format_id_line(selection)
    yield _format_row("Gen", *columns)
    # MrBayes' seven digits would round a large alignment's log likelihood to whole numbers.
    yield from selection.format_rows(run, np.column_stack(list(columns.values())), "\t", "%.9e")


def _format_translate_block(names: Sequence[str]) -> str:
    rows = ",\n".join(f"{number:8} {name}" for number, name in enumerate(names, 1))
    return f"begin trees;\n   translate\n{rows};\n"


def _format_trees(selection: SampleSelection, names: Sequence[str], run: int) -> Iterator[str]:
    """Yield the lines of the `.t` file of the run with index `run`, for taxa with these `names`."""
    yield f"#NEXUS\n{_format_id_line(selection)}[Param: tree]\n{selection.warning_comment}"
    yield _format_translate_block(names)
    if selection.summary.time:
        lines = selection.format_dated_trees(run, partial(_format_clock_trees, _make_numeric_labels(names)))
    else:
        lines = (
            (generation, f"= [&U] {newick}")
            for generation, newick in selection.format_newicks(run, _make_numeric_labels(names))
        )
    yield from (f"   tree gen.{generation} {text}\n" for generation, text in lines)
    yield "end;\n"


def _format_clock_trees(labels: Sequence[str], block: DatedTrees) -> list[str]:
    """The text that follows the name of each time tree in `block`, with tip `labels`.

    Branch lengths are durations times the clock rate. A relaxed clock adds each branch's expected substitutions.
    """
    rates, durations = block.values["clock_rate"], block.trees.lengths
    lengths, length_format, heading = durations * rates[:, None], TIME_LENGTH_FORMAT, "= [&R]"
    if block.rates is not None:
        lengths = np.dstack([lengths, durations * block.rates])
        length_format, heading = f"{TIME_LENGTH_FORMAT}[&B RelaxedBrlens %.6e]", "[&B RelaxedBrlens] = [&R]"
    newicks = format_newick_trees(labels, block.trees.parents, lengths, length_format)
    return [f"{heading} [&clockrate={rate:.8e}] {newick}" for rate, newick in zip(rates, newicks, strict=True)]


def _format_parameter_table(selection: SampleSelection) -> Iterator[str]:
    """Yield the lines of the `.pstat` file."""
    summary, has_several_runs = selection.summary, len(selection.run_indices) > 1
    names = translate_column_names(selection.analysis, selection.posterior.columns)
    retained_values = [run.values[start:] for run, start in zip(selection.posterior.runs, summary.burn_in, strict=True)]
    ess = dict(
        zip(
            selection.column_names,
            np.transpose([compute_psrf_and_ess(run.T[:, None])[1] for run in retained_values]),
            strict=True,
        )
    )
    yield _format_id_line(selection)
    diagnostic_names = ("minESS", "avgESS", "PSRF") if has_several_runs else ("ESS",)
    yield _format_row("Parameter", "Mean", "Variance", "Lower", "Upper", "Median", *diagnostic_names)
    for row in summary.parameters:
        if row.kind == "continuous" and row.name not in ("log_likelihood", "log_prior"):
            diagnostics = (ess[row.name].min(), ess[row.name].mean(), row.psrf)[: len(diagnostic_names)]
            yield _format_row(names[row.name], row.mean, row.variance, *row.hpd95, row.median, *diagnostics)


def _enumerate_frequent_splits(selection: SampleSelection) -> Iterator[tuple[int, int]]:
    """The MrBayes ID and the row index of each split that reaches `_MIN_SPLIT_FREQUENCY` in some run.

    The terminal branches have the first IDs.
    """
    rows = np.flatnonzero(selection.summary.splits.by_run.max(axis=0, initial=0) >= _MIN_SPLIT_FREQUENCY)
    return enumerate(rows.tolist(), len(selection.posterior.taxa) + 1)


def _format_bipartitions(selection: SampleSelection) -> Iterator[str]:
    """Yield the lines of the `.parts` file."""
    taxon_count = len(selection.posterior.taxa)
    rooted, splits = selection.posterior.rooted, selection.summary.splits
    first_row = _format_row(0, "*" * taxon_count) if rooted else _format_row(1, "." + "*" * (taxon_count - 1))
    yield _format_id_line(selection) + _format_row("ID", "Partition") + first_row
    for taxon in range(not rooted, taxon_count):
        yield _format_row(taxon + 1, "." * taxon + "*" + "." * (taxon_count - taxon - 1))
    for split_id, row in _enumerate_frequent_splits(selection):
        members = splits.table.unpack_members(splits.ids[[row]])
        yield _format_row(split_id, np.where(members, b"*", b".").tobytes().decode())


def _format_split_table(selection: SampleSelection) -> Iterator[str]:
    """Yield the lines of the `.tstat` file."""
    splits, has_several_runs = selection.summary.splits, len(selection.run_indices) > 1
    yield _format_id_line(selection)
    yield _format_row(
        "ID", "#obs", "Probability(=s)", *(("Stddev(s)", "Min(s)", "Max(s)", "Nruns") if has_several_runs else ())
    )
    for split_id, row in _enumerate_frequent_splits(selection):
        by_run = splits.by_run[:, row]
        spread = (by_run.std(ddof=1), by_run.min(), by_run.max(), np.count_nonzero(by_run)) if has_several_runs else ()
        yield _format_row(split_id, "", splits.counts[:, row].sum(), splits.probability[row], *spread)


def _format_branch_table(selection: SampleSelection) -> Iterator[str]:
    """Yield the lines of the `.vstat` file."""
    summary, taxon_count, has_several_runs = (
        selection.summary,
        len(selection.posterior.taxa),
        len(selection.run_indices) > 1,
    )
    branches = summary.branches
    run_counts = np.append(
        np.full(taxon_count, len(selection.run_indices)), np.count_nonzero(summary.splits.by_run, axis=0)
    )
    yield _format_id_line(selection)
    diagnostic_names = ("PSRF", "Nruns") if has_several_runs else ()
    yield _format_row("Parameter", "Mean", "Variance", "CredInt_Lower", "CredInt_Upper", "Median", *diagnostic_names)
    for split_id, row in [
        *enumerate(range(taxon_count), 1),
        *((split_id, taxon_count + row) for split_id, row in _enumerate_frequent_splits(selection)),
    ]:
        cells = map(float, (branches.mean[row], branches.variance[row], *branches.hpd95[row], branches.median[row]))
        yield _format_row(
            f"length[{split_id}]", *cells, *(float(branches.psrf[row]), run_counts[row])[: len(diagnostic_names)]
        )


def _format_topologies(selection: SampleSelection, names: Sequence[str]) -> Iterator[str]:
    """Yield the lines of the `.trprobs` file, for taxa with these `names`."""
    probability = selection.summary.topologies.probability
    parents = selection.summary.read_top_topologies(min(_MAX_TOPOLOGIES, _MAX_TOPOLOGY_TIPS // len(names)))
    yield f"#NEXUS\n{_format_id_line(selection)}{selection.warning_comment}"
    yield f"[The {len(parents)} most probable of {len(probability)} sampled topologies.\n"
    yield f"p is a topology's probability, and P the sum of p so far.]\n\n{_format_translate_block(names)}"
    labels, cumulative = _make_numeric_labels(names), np.cumsum(probability)
    for start in range(0, len(parents), _TOPOLOGIES_PER_BLOCK):
        block = np.array(parents[start : start + _TOPOLOGIES_PER_BLOCK])
        for rank, newick in enumerate(format_newick_trees(labels, block), start):
            weight = probability[rank]
            comment = f"[p = {weight:.3f}, P = {cumulative[rank]:.3f}]"
            yield f"   tree tree_{rank + 1} {comment} = [&W {weight:.6f}] {newick}\n"
    yield "end;\n"


def _format_consensus(selection: SampleSelection, names: Sequence[str]) -> Iterator[str]:
    """Yield the lines of the `.con.tre` file, for taxa with these `names`."""
    tree = selection.summary.tree("majority")
    deviations = tree.by_run.std(axis=0, ddof=int(len(selection.run_indices) > 1))
    supports = [
        f"[&prob={p:.8e},prob_stddev={sd:.8e},prob_range={{{runs.min():.8e},{runs.max():.8e}}},"
        f'prob(percent)="{100 * p:.0f}",prob+-sd="{100 * p:.0f}+-{100 * sd:.0f}"]'
        for p, sd, runs in zip(tree.support, deviations, tree.by_run.T, strict=True)
    ]
    lengths = [
        f"[&length_mean={mean:.8e},length_median={median:.8e},length_95%HPD={{{low:.8e},{high:.8e}}}]"
        for mean, median, (low, high) in zip(tree.mean, tree.lengths, tree.hpd95, strict=True)
    ]
    if tree.ages:
        supports = [
            f"{support[:-1]},age_mean={mean:.8e},age_median={median:.8e},age_95%HPD={{{low:.8e},{high:.8e}}}]"
            for support, mean, median, (low, high) in zip(
                [*supports, "[&prob=1]"], tree.ages.mean, tree.ages.median, tree.ages.hpd95, strict=True
            )
        ]
        lengths = []
    yield f"#NEXUS\n{_format_id_line(selection)}{selection.warning_comment}"
    yield f"begin taxa;\n\tdimensions ntax={len(names)};\n\ttaxlabels\n"
    yield from (f"\t\t{name}\n" for name in names)
    yield f"\t\t;\nend;\n{_format_translate_block(names)}"
    newick = format_newick(_make_numeric_labels(names), tree.parents, tree.lengths, supports, lengths)
    yield f"   tree con_50_majrule = [&{'R' if tree.rooted else 'U'}] {newick}\nend;\n"


def _make_numeric_labels(names: Sequence[str]) -> list[str]:
    return [str(number) for number in range(1, len(names) + 1)]
