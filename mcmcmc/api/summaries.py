"""Summaries of a finished or running job."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from mcmcmc.diagnostics.verdict import Verdict
from mcmcmc.errors import InputError
from mcmcmc.files import write_atomically
from mcmcmc.postprocess.model_summary import CladeAssessment, ModelSummary
from mcmcmc.postprocess.mutations import MAX_MUTATIONS_PER_BRANCH
from mcmcmc.postprocess.notices import format_notices
from mcmcmc.postprocess.overview import build_summary_record, format_clade, format_overview
from mcmcmc.postprocess.results import get_convergence_warning
from mcmcmc.store.reader import open_store
from mcmcmc.summary import nexus, tables
from mcmcmc.summary.parameters import ParameterSummary
from mcmcmc.summary.topologies import Topologies
from mcmcmc.summary.trees import SummaryTree, collapse_branches


@dataclass(frozen=True, eq=False)
class SummaryResult:
    """The result of `summarize`. Before the first sample there is no tree, and the collections are empty.

    `text` is what the command prints, and `record` is what it prints with --json.
    """

    status: str
    taxa: tuple[str, ...]
    verdict: Verdict
    text: str
    record: dict[str, Any]
    parameters: dict[str, ParameterSummary]
    clades: tuple[CladeAssessment, ...] = ()
    topologies: Topologies | None = None
    tree: SummaryTree | None = None
    newick: str | None = None

    def to_json(self) -> str:
        return tables.format_strict_json(self.record)


def summarize(
    output: str | PathLike[str],
    *,
    tree: str | None = None,
    outgroup: str | Sequence[str] = (),
    clades: Sequence[Sequence[str]] = (),
    burn_in: float | None = None,
    tree_file: str | PathLike[str] | None = None,
    overwrite: bool = False,
    collapse: bool = False,
) -> SummaryResult:
    """Summarize the samples in the output directory `output`, without modifying it.

    `tree` is majority, strict, allcompat, map, mcc or ccd0. The default is ccd0 for time trees, and otherwise majority.
    `outgroup` names the taxa to root on. Each of `clades` is a list of taxa, or a list of one constraint's name.
    `burn_in` is the proportion of each run to discard, instead of the automatic choice. The tree is saved in
    `tree_file`, which may already exist only if `overwrite` is set. `collapse` replaces the tree's branches that have
    no mutation by polytomies.
    """
    if any(isinstance(clade, str) for clade in clades):
        raise InputError('each clade is a list of taxa, as in clades=[["Pan", "Gorilla"]].')
    tree_path = None if tree_file is None else _validate_tree_path(Path(tree_file), overwrite)
    with open_store(output) as store:
        summary = ModelSummary.from_settings(store.posterior, store.settings, store.analysis, burn_in=burn_in)
        status, taxa = store.status, summary.taxa
        overview, record = (
            format_overview(summary, status),
            build_summary_record(summary, status, store.notices),
        )
        # The overview has the warnings about dating, beside the ages.
        notices = [notice for notice in record["notices"] if notice not in overview]
        text = f"{format_notices(notices)}\n\n{overview}" if notices else overview
        parameters = {parameter.name: parameter for parameter in summary.parameters}
        if not summary.retained_count:
            return SummaryResult(status, taxa, summary.verdict, text, record, parameters)
        clade_results = tuple(summary.assess_clade(clade) for clade in clades)
        outgroup = [outgroup] if isinstance(outgroup, str) else outgroup
        summary_tree = (
            summary.tree(tree, outgroup) if outgroup else summary.get_tree_for_outgroup(store.settings.outgroup, tree)
        )

    if collapse and summary_tree.mutations is None:
        raise InputError(
            "--collapse needs the mutations on each branch, which are reconstructed only for time trees of nucleotides "
            f"that average at most {MAX_MUTATIONS_PER_BRANCH} per branch. Use --tree majority to omit uncertain clades."
        )
    summary_tree = collapse_branches(summary_tree) if collapse else summary_tree
    newick = nexus.newick(summary_tree, taxa)
    record |= {
        "tree": {"kind": summary_tree.kind, "newick": newick},
        "clades": [asdict(clade) for clade in clade_results],
    }
    quantity = "ages" if summary_tree.ages else "lengths"
    warning = get_convergence_warning(status, summary)
    tree_text = f"The {summary_tree.description}, with probabilities and median {quantity}:\n{newick}"
    sections = [text, f"{warning}\n{tree_text}".lstrip()]
    sections += (
        ["\n".join(format_clade(clade, summary.retained_count, summary.time) for clade in clade_results)]
        if clade_results
        else []
    )
    if tree_path:
        try:
            write_atomically(tree_path, nexus.format_nexus_tree(summary_tree, taxa, warning, summary.time))
        except OSError as error:
            raise InputError(f"the tree cannot be written: {error.strerror}.", tree_path) from error
        sections.append(f"The tree is saved in {tree_path}.")
    text = "\n\n".join(sections)
    return SummaryResult(
        status, taxa, summary.verdict, text, record, parameters, clade_results, summary.topologies, summary_tree, newick
    )


def _validate_tree_path(path: Path, overwrite: bool) -> Path:
    if path.suffix == ".h5" or path.is_dir():
        raise InputError("a tree cannot be saved over a store or a directory. Give a name such as tree.tre.", path)
    if path.exists() and not overwrite:
        raise InputError("this file exists. Give another name, or --overwrite to replace it.", path)
    return path
