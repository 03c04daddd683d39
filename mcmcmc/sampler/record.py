"""Record samples of the cold chain: the tree, and the outputs that the density terms declare."""

from collections.abc import Sequence

import numpy as np

from mcmcmc.jit import Struct, compiled
from mcmcmc.jit.arrays import Floats2, Indices, Indices2, Integers, Singles3
from mcmcmc.models.state import State
from mcmcmc.models.time.time_tree import get_root
from mcmcmc.sampler.plan import Plan
from mcmcmc.samples import Draws, Trees, concatenate_draws, get_length_set_name
from mcmcmc.spec.analysis import Analysis
from mcmcmc.tree.parents import write_parents

_SAMPLE_FIELDS = ("generations", "values", "trees", "branch_attributes")
"""The fields of `SampleBuffer` that have a row for each sample."""


class SampleBuffer(Struct):
    """The first `sample_count` rows hold the samples of one batch, taken every `interval` generations.

    `values` is [sample, column], `trees` is [sample, branch] of parent nodes, and `branch_attributes` is
    [sample, attribute, branch], including the lengths. `parents` and `parent_half_edges` are a workspace for one tree.
    """

    interval: int = 1
    sample_count: int = 0
    generations: Integers
    values: Floats2
    trees: Indices2
    branch_attributes: Singles3
    parents: Indices
    parent_half_edges: Indices


class Recorder:
    """Allocates the `buffer` that compiled code records into, and converts its rows to `Draws`."""

    def __init__(self, analysis: Analysis, plan: Plan) -> None:
        self._attribute_names = [name for spec in plan.term_specs for name in spec.branch_attributes]
        # The node numbers of a time tree include its two dummy taxa.
        node_count = plan.branch_count + (3 if analysis.time else 1)
        self.buffer = SampleBuffer(
            generations=np.zeros(0, np.int64),
            values=np.zeros((0, len(plan.columns))),
            trees=np.zeros((0, plan.branch_count), np.int32),
            branch_attributes=np.zeros((0, len(self._attribute_names), plan.branch_count), np.float32),
            parents=np.zeros(node_count - 1, np.int32),
            parent_half_edges=np.zeros(node_count, np.int32),
        )

    def reset_buffer(self, max_sample_count: int, interval: int) -> None:
        """Allocate rows for `max_sample_count` samples, to be taken every `interval` generations."""
        self.buffer.sample_count, self.buffer.interval = 0, interval
        for field in _SAMPLE_FIELDS:
            rows = getattr(self.buffer, field)
            setattr(self.buffer, field, np.zeros((max_sample_count, *rows.shape[1:]), rows.dtype))

    def get_draws(self) -> Draws:
        """The samples that this process has recorded since `reset_buffer`."""
        generations, values, parents, branch_values = (
            getattr(self.buffer, field)[: self.buffer.sample_count] for field in _SAMPLE_FIELDS
        )
        attributes = {name: branch_values[:, index] for index, name in enumerate(self._attribute_names)}
        lengths = attributes.pop(get_length_set_name(0))
        return Draws(generations, values, Trees(parents, lengths, attributes))


def merge_draws(batches: Sequence[Draws]) -> Draws:
    """Merge the `batches` that a run's processes recorded while they had the cold chain, in order of generation."""
    draws = concatenate_draws(batches)
    return draws.select_rows(np.argsort(draws.generations))


@compiled
def _write_values(buffer: SampleBuffer, state: State) -> None:
    """Write one row of values, in the order of `Plan.columns`."""
    row, column = buffer.values[buffer.sample_count], 2
    row[0], row[1] = state.log_likelihood, state.log_prior
    for term in state.terms:
        for statistic in term.statistics:
            row[column] = statistic
            column += 1
    for term in state.terms:
        for component in term.log_components:
            row[column] = component
            column += 1


@compiled
def _write_tree(buffer: SampleBuffer, state: State) -> None:
    """Write an unrooted tree from the neighbor of taxon 0, or a time tree from its root without its dummy taxa."""
    root_half_edge, dummy_count, sample = 1, 0, buffer.sample_count
    buffer.parents[0], buffer.parent_half_edges[0] = len(buffer.parents), 0
    for time_tree in state.time_trees:
        root_half_edge, dummy_count = 2 * get_root(time_tree), 2
    write_parents(state.tree, root_half_edge, buffer.parents, buffer.parent_half_edges)
    for branch in range(buffer.trees.shape[1]):
        node = branch if branch < state.tree.taxon_count - dummy_count else branch + dummy_count
        buffer.trees[sample, branch] = buffer.parents[node] - dummy_count
        edge, attribute = buffer.parent_half_edges[node] >> 1, 0
        for term in state.terms:
            for row in range(len(term.branch_attributes)):
                buffer.branch_attributes[sample, attribute, branch] = term.branch_attributes[row, edge]
                attribute += 1


@compiled
def record_sample(buffer: SampleBuffer, state: State, generation: int) -> None:
    """Append `state` to `buffer` as the sample of `generation`."""
    for term in state.terms:
        term.fill_sample(term)
    _write_tree(buffer, state)
    _write_values(buffer, state)
    buffer.generations[buffer.sample_count] = generation
    buffer.sample_count += 1
