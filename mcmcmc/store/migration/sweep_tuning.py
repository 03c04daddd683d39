"""Tune `partition-sweep` for a checkpoint of release 0.3.0 or earlier, which had no such move."""

import numpy as np

from mcmcmc.jit.arrays import Floats3
from mcmcmc.models.parameters import ParameterLayout
from mcmcmc.spec.analysis import Analysis
from mcmcmc.store.records import Checkpoint

_ROUND_COUNT = 1000
_DEFAULT_DEVIATION = 0.05


def simulate_trace(checkpoint: Checkpoint, stored_tuning: dict[str, Checkpoint], analysis: Analysis) -> Floats3:
    """Return a trace of one cold chain, as `fit_blocks` takes it, that follows the stored fits of `parameter-walk`.

    Warm-up may be over, and without a fit the sweep would hardly move. `stored_tuning` is as `unpack_tuning` gives it.
    A continuous coordinate without a stored fit varies around its value in the first chain of `checkpoint`.
    """
    layout, generator = ParameterLayout(analysis.parameters), np.random.default_rng(0)
    last_row = [*checkpoint["chain.coordinates"][0], np.log(checkpoint["chain.length"][0, 0].sum()), 1]
    trace = np.tile(last_row, (_ROUND_COUNT, 1))
    trace[:, -2] += generator.normal(0, _DEFAULT_DEVIATION, _ROUND_COUNT)
    for name, indices in layout.continuous.items():
        deviates = generator.standard_normal((_ROUND_COUNT, len(indices)))
        if fit := stored_tuning.get(f"parameter-walk {name}"):
            trace[:, indices] = fit["mean"][0] + deviates @ fit["factor"][0].T
        else:
            trace[:, indices] += _DEFAULT_DEVIATION * deviates
    return trace[:, np.newaxis]
