"""The CCD0-MAP tree (Berling et al. 2025): the tree of sampled clades with the largest product of probabilities.

The tree itself need not have been sampled, so it depends less on a single sample than the MCC tree does.
"""

import numpy as np
from numpy.typing import NDArray

from mcmcmc.diagnostics.series import FloatArray
from mcmcmc.diagnostics.split_table import SplitTable


def find_ccd0_map_clades(
    table: SplitTable, clades: NDArray[np.int64], log_probability: FloatArray
) -> NDArray[np.int64]:
    """Return the ids of the CCD0-MAP tree's clades, from among `clades`, whose `log_probability` is given.

    `clades` must be distinct, and include those of at least one binary tree. By dynamic programming, a clade's best
    subtree joins the best subtrees of two subclades that partition it. One contains its first taxon, and the other is
    found by its key, which is the XOR of the other two keys.
    """
    taxon_count = table.taxon_count
    ids = np.concatenate((np.arange(taxon_count), clades))
    first_taxa = np.array([*range(taxon_count), *(table.list_members(clade)[0] for clade in clades.tolist()), 0])
    size = np.append(table.side_sizes[ids], taxon_count)
    keys = np.append(table.keys[ids], np.bitwise_xor.reduce(table.keys[:taxon_count]))
    score = np.concatenate((np.zeros(taxon_count), log_probability, [0.0]))
    key_order = np.argsort(keys)
    sorted_keys = keys[key_order]

    # In this order a clade follows all its subclades, and directly follows those that contain its first taxon.
    order = np.lexsort((size, -first_taxa))
    children = np.zeros((len(keys), 2), np.intp)
    group_start = 0
    for index, clade in enumerate(order.tolist()):
        if clade < taxon_count:
            group_start = index
            continue
        left = order[group_start:index]
        complement_keys = keys[clade] ^ keys[left]
        right = key_order[np.minimum(np.searchsorted(sorted_keys, complement_keys), len(keys) - 1)]
        is_partition = (keys[right] == complement_keys) & (size[left] + size[right] == size[clade])
        totals = np.where(is_partition, score[left] + score[right], -np.inf)
        best_index = totals.argmax()
        score[clade] += totals[best_index]
        children[clade] = left[best_index], right[best_index]

    selected = [len(keys) - 1]
    for clade in selected:
        selected += [child for child in children[clade].tolist() if child >= taxon_count]
    return ids[selected[1:]]
