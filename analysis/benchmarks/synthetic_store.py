"""Write stores with more samples than a benchmark has time to draw."""

from pathlib import Path

import numpy as np

from mcmcmc.store.reader import Store
from mcmcmc.store.writer import StoreWriter


def create_empty_copy(store: Store, directory: Path) -> StoreWriter:
    """Create a store in the new `directory` with the data and settings of `store`, and return its writer."""
    directory.mkdir()
    writer = StoreWriter(directory, store.origin, store.alignment, store.taxa, store.columns, store.settings)
    writer.create_store(store.progress)
    return writer


def swap_tips(parents: np.ndarray, rows: np.ndarray, first_tips: np.ndarray, second_tips: np.ndarray) -> None:
    """In the trees `rows` of `parents` [tree, node], exchange the tips `first_tips` and `second_tips`, in place."""
    parents[rows, first_tips], parents[rows, second_tips] = parents[rows, second_tips], parents[rows, first_tips]
