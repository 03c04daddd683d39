"""The division of one chain's sites between ranks, which all take the same steps and sum their log likelihoods."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mcmcmc.jit.all_reduce import AllReduce
from mcmcmc.jit.arrays import Floats


@dataclass(frozen=True)
class SiteShard:
    """The shard with `index`, of `count` shards of the sites.

    Their ranks sum values by `sum_over_shards` in Python, and by `all_reduce` in compiled code.
    """

    index: int = 0
    count: int = 1
    sum_over_shards: Callable[[Floats], Floats] = np.asarray
    all_reduce: AllReduce | None = None
