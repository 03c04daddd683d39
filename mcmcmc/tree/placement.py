"""A parsimony tree of nearly identical sequences, by stepwise placement on a tree of mutations.

Each inner node is a genotype, and its branch lists its mutations, as in UShER (Turakhia et al. 2021). A taxon can gain
only on a branch with a mutation to a state that it has, so an index of the mutations gives its few candidate branches.
The time per taxon follows its differences from the reference and their homoplasy, and not the size of the tree.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.alphabet import DNA
from mcmcmc.characters.sparse_matrix import Codes, SparseMatrix
from mcmcmc.tree.polytomies import Children

_Mutation = tuple[int, int, int]
"""A column, the state before and the state after."""

_STATE_COUNT = len(DNA.states)
_ORDER_NOISE = 0.5
"""The sigma of the lognormal noise on each taxon's amount of missing data, which orders the taxa."""


def place_taxa(matrix: SparseMatrix, weights: NDArray[np.int64], rng: np.random.Generator) -> tuple[Children, int]:
    """Return a tree of the rows of the DNA `matrix`, whose columns have `weights`, and its root, the reference.

    The taxa are added in random order, but those with less missing data tend to come first. Ambiguous cells count as
    missing.
    """
    taxon_count, is_missing = len(matrix), matrix.codes >= _STATE_COUNT
    missing_counts = np.bincount(matrix.rows, (matrix.stops - matrix.starts) * is_missing, taxon_count)
    order = np.argsort((missing_counts + 1) * rng.lognormal(0, _ORDER_NOISE, taxon_count))
    tree = _MutationTree(matrix.reference, weights)
    children: Children = defaultdict(list)
    for taxon, row in zip(order.tolist(), matrix[order], strict=True):
        children[taxon_count + tree.add_sequence(row)].append((taxon, 0))
    for node in range(1, len(tree.parents)):
        mutation_count = sum(tree.weights[column] for column, _, _ in tree.mutations[node])
        children[taxon_count + tree.parents[node]].append((taxon_count + node, mutation_count))
    return dict(children), taxon_count


class _MutationTree:
    """Genotypes, each with its parent and the `mutations` on its branch. Node 0 is the `reference`."""

    def __init__(self, reference: Codes, weights: NDArray[np.int64]) -> None:
        self.reference, self.weights = reference, weights.tolist()
        self.parents = [-1]
        self.mutations: list[list[_Mutation]] = [[]]
        self._reference_states = reference.tobytes()
        self._nodes_by_change: dict[tuple[int, int], list[int]] = defaultdict(list)

    def add_sequence(self, row: Codes) -> int:
        """Insert the sequence `row` where it needs the fewest new mutations, and return its node."""
        states = row.tobytes()
        columns = np.flatnonzero((row != self.reference) & (row < _STATE_COUNT)).tolist()
        gains = {0: 0}
        best = self._find_best_branch(columns, states, gains, (0, True, 0))
        # A branch that reverts a mutation is not found from the differences, but from the conflicts at the best branch.
        conflicts = [column for column, _, _ in self._list_differences(-best[-1], columns, states)]
        node = -self._find_best_branch(conflicts, states, gains, best)[-1]
        if unshared := [mutation for mutation in self.mutations[node] if _contradicts(states, mutation)]:
            node = self._split_branch(node, unshared)
        mutations = self._list_differences(node, columns, states)
        return self._add_node(node, mutations) if mutations else node

    def _find_best_branch(
        self, columns: Iterable[int], states: bytes, gains: dict[int, int], best: tuple[int, int, int]
    ) -> tuple[int, int, int]:
        """Return the greatest of `best` and the branches that change one of `columns` to its state in `states`.

        A result is (gain, whether the sequence contradicts none of the branch's mutations, -node). The gain is the
        number of mutations that the sequence needs at the reference and not on the branch. `gains` caches it by node.
        """
        for node in {node for column in columns for node in self._nodes_by_change.get((column, states[column]), ())}:
            mutations = self.mutations[node]
            gain = self._compute_gain(self.parents[node], states, gains)
            gain += sum(self.weights[column] for column, _, state in mutations if states[column] == state)
            if gain >= best[0]:
                best = max(best, (gain, not any(_contradicts(states, mutation) for mutation in mutations), -node))
        return best

    def _compute_gain(self, node: int, states: bytes, gains: dict[int, int]) -> int:
        path = []
        while node not in gains:
            path.append(node)
            node = self.parents[node]
        gain = gains[node]
        for node in reversed(path):
            for column, old_state, new_state in self.mutations[node]:
                gain += self.weights[column] * ((states[column] == new_state) - (states[column] == old_state))
            gains[node] = gain
        return gain

    def _list_differences(self, node: int, columns: list[int], states: bytes) -> list[_Mutation]:
        """Return the mutations from `node` to `states`, which differ from the reference at `columns`."""
        genotype: dict[int, int] = {}
        while node:
            for column, _, state in self.mutations[node]:
                genotype.setdefault(column, state)
            node = self.parents[node]
        genotype = {column: self._reference_states[column] for column in columns} | genotype
        return [
            (column, state, states[column])
            for column, state in genotype.items()
            if state != states[column] < _STATE_COUNT
        ]

    def _split_branch(self, node: int, lower_mutations: list[_Mutation]) -> int:
        """Insert and return a parent of `node` that takes all the mutations of its branch but `lower_mutations`."""
        upper_mutations = sorted(set(self.mutations[node]) - set(lower_mutations))
        for column, _, state in upper_mutations:
            self._nodes_by_change[column, state].remove(node)
        self.parents[node] = self._add_node(self.parents[node], upper_mutations)
        self.mutations[node] = lower_mutations
        return self.parents[node]

    def _add_node(self, parent: int, mutations: list[_Mutation]) -> int:
        for column, _, state in mutations:
            self._nodes_by_change[column, state].append(len(self.parents))
        self.parents.append(parent)
        self.mutations.append(mutations)
        return len(self.parents) - 1


def _contradicts(states: bytes, mutation: _Mutation) -> bool:
    """Return whether `states` has a known state other than the result of `mutation`."""
    column, _, state = mutation
    return state != states[column] < _STATE_COUNT
