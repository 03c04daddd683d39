"""The samples to export, and their formatting as lines of text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from mcmcmc.formats.newick.tree import format_newick_trees
from mcmcmc.postprocess.model_summary import ModelSummary
from mcmcmc.postprocess.results import get_convergence_warning
from mcmcmc.samples import Posterior, Trees, get_length_set_name
from mcmcmc.spec.analysis import Analysis
from mcmcmc.summary.ages import DatedTrees, iter_dated_blocks

TIME_LENGTH_FORMAT = "%.8e"
"""Enough digits that tips of equal age are equidistant from the root, for programs that check this."""
_ROWS_PER_BLOCK = 4096


@dataclass(frozen=True)
class SampleSelection:
    """The samples of `posterior` to export: those after the burn-in, or all with `keep_burn_in`.

    `file_stem` begins each file's name. `identity` and `status` are those of the store. `length_set` selects one set of
    unlinked branch lengths. `summary` always excludes the burn-in.
    """

    posterior: Posterior
    summary: ModelSummary
    file_stem: str
    identity: str
    status: str
    keep_burn_in: bool
    length_set: int = 0

    @property
    def analysis(self) -> Analysis:
        assert self.summary.analysis is not None
        return self.summary.analysis

    @property
    def convergence_warning(self) -> str:
        """The warning that accompanies the trees, which is empty if they have converged."""
        return get_convergence_warning(self.status, self.summary)

    @property
    def warning_comment(self) -> str:
        """`convergence_warning` as a line of a NEXUS file, or nothing."""
        return self.convergence_warning and f"[{self.convergence_warning}]\n"

    def split_by_length_set(self) -> dict[str, "SampleSelection"]:
        """A selection for each set of unlinked branch lengths, by the prefix of its files' suffixes."""
        return {
            f"tree{index + 1}." * bool(index): replace(self, length_set=index)
            for index in range(self.analysis.length_set_count)
        }

    @property
    def run_indices(self) -> range:
        return range(len(self.posterior.runs))

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.posterior.columns]

    def get_start_index(self, run: int) -> int:
        return 0 if self.keep_burn_in else int(self.summary.burn_in[run])

    def get_generations(self, run: int) -> NDArray[np.int64]:
        return self.posterior.runs[run].generations[self.get_start_index(run) :]

    def get_values(self, run: int) -> NDArray[np.float64]:
        return self.posterior.runs[run].values[self.get_start_index(run) :]

    def format_rows(
        self, run: int, values: NDArray[np.float64], separator: str, number_format: str = "%r"
    ) -> Iterator[str]:
        """Yield a line for each sample of `run`: its generation and its row of `values` [sample, column]."""
        template = separator.join(["%d", *[number_format] * values.shape[1]]) + "\n"
        generations = self.get_generations(run)
        for start in range(0, len(values), _ROWS_PER_BLOCK):
            block = slice(start, start + _ROWS_PER_BLOCK)
            for generation, row in zip(generations[block].tolist(), values[block].tolist(), strict=True):
                yield template % (generation, *row)

    def format_newicks(
        self, run: int, labels: Sequence[str], rooted: bool = False, annotated: bool = False
    ) -> Iterator[tuple[int, str]]:
        """Each sample's generation and tree.

        With `rooted`, an unrooted tree gets a root. With `annotated`, branch attributes are written as `[&name=value]`.
        """
        blocks = map(self._select_length_set, self.posterior.runs[run].trees(self.get_start_index(run)))
        if rooted and not self.posterior.rooted:
            blocks = map(_root_on_first_taxon, blocks)
        length_format = TIME_LENGTH_FORMAT if self.posterior.rooted else "%.6e"
        texts = (
            text
            for trees in blocks
            for text in format_annotated_trees(
                labels, trees, trees.branch_attributes if annotated else {}, length_format
            )
        )
        return zip(self.get_generations(run).tolist(), texts, strict=True)

    def _select_length_set(self, trees: Trees) -> Trees:
        """`trees` with the lengths of `length_set`, and with the branch attributes that are not lengths."""
        length_names = set(map(get_length_set_name, range(self.analysis.length_set_count)))
        attributes = {name: values for name, values in trees.branch_attributes.items() if name not in length_names}
        return Trees(trees.parents, trees.get_lengths(self.length_set), attributes)

    def format_dated_trees(
        self, run: int, format_block: Callable[[DatedTrees], list[str]]
    ) -> Iterator[tuple[int, str]]:
        """Each sample's generation in `run`, with the text that `format_block` returns for its time tree."""
        blocks = iter_dated_blocks(self.posterior, run, self.get_start_index(run), self.summary.time)
        return zip(self.get_generations(run).tolist(), chain.from_iterable(map(format_block, blocks)), strict=True)


def format_annotated_trees(
    labels: Sequence[str], trees: Trees, annotations: Mapping[str, NDArray[np.floating]], length_format: str
) -> list[str]:
    """The Newick of each of `trees`, with the `annotations`, [tree, branch] by name, in BEAST's comment syntax."""
    comment = f"[&{','.join(f'{name}=%.6e' for name in annotations)}]" if annotations else ""
    values = np.dstack([*annotations.values(), trees.lengths])
    return format_newick_trees(labels, trees.parents, values, comment + length_format)


def _root_on_first_taxon(trees: Trees) -> Trees:
    """Unrooted `trees`, rooted at the midpoint of the first taxon's branch."""
    tree_count, old_root = trees.parents.shape
    child = np.arange(tree_count), np.argmax(trees.parents == old_root, axis=1)
    parents = np.column_stack([trees.parents, np.full(tree_count, old_root + 1, np.int32)])
    lengths = np.column_stack([trees.lengths, trees.lengths[child] / 2])
    parents[child], lengths[child] = old_root + 1, lengths[:, -1]
    attributes = {name: np.column_stack([values, values[child]]) for name, values in trees.branch_attributes.items()}
    return Trees(parents, lengths, attributes)
