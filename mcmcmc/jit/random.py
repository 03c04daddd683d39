"""Random number streams that are shared by numpy and compiled code."""

import math
from collections.abc import Callable

import numpy as np

from mcmcmc.jit import Struct, compiled
from mcmcmc.jit.arrays import Floats, Words
from mcmcmc.jit.foreign import wrap_ctypes_function


class Random(Struct):
    """A numpy bit generator as compiled code sees it: `next_double(state_address)` draws from [0, 1)."""

    next_double: Callable[[int], float]
    state_address: int


class RandomStream:
    """A random stream that is independent for each `seed` and `key`.

    Python draws from `generator` and compiled code from `random`; both advance the same state.
    """

    def __init__(self, seed: int, *key: int) -> None:
        self._bit_generator = np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key))
        self.generator = np.random.Generator(self._bit_generator)
        interface = self._bit_generator.ctypes
        self.random = Random(
            next_double=wrap_ctypes_function(interface.next_double, self._bit_generator),
            state_address=interface.state_address,
        )

    @property
    def state(self) -> Words:
        """The bit generator's state, shape (4,). Assigning it resumes the stream exactly."""
        return np.array(self._bit_generator.state["state"]["state"], np.uint64)

    @state.setter
    def state(self, state: Words) -> None:
        self._bit_generator.state = {
            "bit_generator": "SFC64",
            "state": {"state": state},
            "has_uint32": 0,
            "uinteger": 0,
        }


@compiled
def draw_uniform(random: Random) -> float:
    """Draw uniformly from [0, 1)."""
    return random.next_double(random.state_address)


@compiled
def draw_index(random: Random, count: int) -> int:
    """Draw an integer uniformly from 0 to `count` - 1."""
    return int(draw_uniform(random) * count)


@compiled
def draw_boolean(random: Random) -> bool:
    return draw_uniform(random) < 0.5


@compiled
def draw_normal(random: Random) -> float:
    """Draw from the standard normal distribution by the Box-Muller transform."""
    return math.sqrt(-2 * math.log(1 - draw_uniform(random))) * math.cos(2 * math.pi * draw_uniform(random))


@compiled
def draw_bactrian(random: Random) -> float:
    """Draw from a Bactrian distribution: symmetric, of variance near 1, with triangular modes at -0.95 and 0.95.

    It avoids very small steps, which makes a proposal about 50% more efficient than a normal one (Yang and Rodríguez
    2013).
    """
    mode = 0.95 if draw_boolean(random) else -0.95
    return mode + 0.75 * (draw_uniform(random) - draw_uniform(random))


@compiled
def should_accept(random: Random, log_ratio: float) -> bool:
    """Return True with probability min(1, exp(`log_ratio`)), and False if `log_ratio` is NaN."""
    return log_ratio >= 0 or draw_uniform(random) < math.exp(log_ratio)


@compiled
def draw_weighted_index(random: Random, weights: Floats, total: float) -> int:
    """Draw an index in proportion to `weights`, among the leading ones whose sum, taken in order, is `total` > 0."""
    threshold, index, cumulative_weight = draw_uniform(random) * total, 0, weights[0]
    while cumulative_weight <= threshold and cumulative_weight < total:
        index += 1
        cumulative_weight += weights[index]
    return index


@compiled
def draw_binomial(random: Random, count: int, probability: float) -> int:
    """Draw the number of successes in `count` trials, by inversion outward from the mode."""
    if not 0 < probability < 1:
        return count if probability >= 1 else 0
    low = high = mode = min(int((count + 1) * probability), count)
    log_mass = math.lgamma(count + 1.0) - math.lgamma(mode + 1.0) - math.lgamma(count - mode + 1.0)
    low_mass = high_mass = math.exp(log_mass + mode * math.log(probability) + (count - mode) * math.log1p(-probability))
    remainder, odds = draw_uniform(random) - low_mass, probability / (1 - probability)
    while remainder >= 0 and low_mass + high_mass > 0:
        high_mass, high = high_mass * odds * (count - high) / (high + 1), high + 1
        low_mass, low = low_mass * low / (odds * (count - low + 1)), low - 1
        remainder -= high_mass + low_mass
        if remainder < 0:
            return high if remainder + low_mass < 0 else low
    return mode
