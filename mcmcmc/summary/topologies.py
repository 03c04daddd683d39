"""Complete topologies: their probabilities, credible sets and representative sampled trees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mcmcmc.diagnostics.sample_statistics import SampleStatistics
from mcmcmc.diagnostics.series import FloatArray
from mcmcmc.diagnostics.split_table import ABSENT
from mcmcmc.samples import Posterior
from mcmcmc.summary.branches import iter_retained_trees


@dataclass(frozen=True, eq=False)
class Topologies:
    """The `counts` and `probability` of the distinct topologies, most probable first. `by_run` is [run, topology].

    `first_indices` has the index of each topology's first occurrence in the concatenated samples after burn-in.
    """

    counts: NDArray[np.int64]
    probability: FloatArray
    by_run: FloatArray
    first_indices: NDArray[np.int64]

    def credible_set(self, level: float) -> int:
        """Return the size of the smallest set of topologies whose total probability is at least `level`."""
        return int(np.searchsorted(np.cumsum(self.counts), level * self.counts.sum() * (1 - 1e-12))) + 1

    @property
    def singleton_fraction(self) -> float:
        """The proportion of trees whose topology occurs once, which estimates the probability of all unsampled ones."""
        return float(self.probability[self.counts == 1].sum())


def count_topologies(statistics: SampleStatistics) -> Topologies:
    """Count the distinct topologies among the trees after burn-in."""
    runs = statistics.topology_keys
    _, first_indices, topology_indices, counts = np.unique(np.concatenate(runs), True, True, True)
    order = np.lexsort((first_indices, -counts))
    indices_by_run = np.split(topology_indices, np.cumsum([len(run) for run in runs])[:-1])
    by_run = np.array(
        [np.bincount(indices, minlength=len(counts))[order] / max(1, len(indices)) for indices in indices_by_run]
    )
    return Topologies(counts[order], counts[order] / counts.sum(), by_run, first_indices[order])


def find_mcc_index(posterior: Posterior, statistics: SampleStatistics) -> int:
    """Return the index, among the samples after burn-in, of the tree with the largest product of split frequencies."""
    counts = statistics.count_table_splits()
    scores = np.log(np.append(np.maximum(counts, 1), 1) / sum(map(len, statistics.retained_values)))
    taxon_count = len(statistics.taxa)
    scores[:taxon_count] = 0
    # The last item scores ABSENT: an omitted split counts as sampled once, and a merged branch counts as nothing.
    scores[ABSENT] *= statistics.history.omits_rare_splits
    totals = [
        scores[batch.splits[:, taxon_count:]].sum(axis=1) for _, batch in iter_retained_trees(posterior, statistics)
    ]
    return int(np.concatenate(totals).argmax())


def read_parent_arrays(
    posterior: Posterior, statistics: SampleStatistics, indices: Sequence[int]
) -> list[NDArray[np.int32]]:
    """Return the parent arrays of the trees at `indices` in the concatenated samples after burn-in.

    Each run is read only from its first requested tree to its last.
    """
    parents_by_index: dict[int, NDArray[np.int32]] = {}
    unique_indices, offset = np.unique(indices), 0
    for run, start, values in zip(posterior.runs, statistics.burn_in, statistics.retained_values, strict=True):
        run_indices = unique_indices[(unique_indices >= offset) & (unique_indices < offset + len(values))]
        if len(run_indices):
            position = int(run_indices[0])
            for trees in run.trees(start + position - offset):
                end = position + len(trees.parents)
                block_indices = run_indices[(run_indices >= position) & (run_indices < end)]
                parents_by_index.update(
                    zip(block_indices.tolist(), trees.parents[block_indices - position], strict=True)
                )
                if (position := end) > run_indices[-1]:
                    break
        offset += len(values)
    return [parents_by_index[position] for position in indices]
