"""A family of substitution models: which exchangeabilities it has, and which of them are equal."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from mcmcmc.spec.analysis import RATE_ONE, RATE_ZERO

BASE_PAIRS = tuple(map("".join, combinations("ACGT", 2)))


class ModelFamily(NamedTuple):
    """The part of a model string before the first `+`.

    Attributes:
        name: The canonical name.
        data_types: The types of data that it applies to.
        frequency_mode: The default source of its frequencies: "sampled", "equal" or "matrix".
        equal_frequency_name: Its name when the frequencies are equal, if it has one: K80 for HKY.
        exchange_names: The parameters that hold its exchangeabilities.
        exchange_classes: For DNA, the class of each of `BASE_PAIRS`, as in `SiteModel.exchange_classes`.
        aliases: Other programs' names for `name`, in upper case and separated by spaces.
        equal_frequency_aliases: Likewise for `equal_frequency_name`.
    """

    name: str
    data_types: tuple[str, ...]
    frequency_mode: str = "sampled"
    equal_frequency_name: str = ""
    exchange_names: tuple[str, ...] = ()
    exchange_classes: tuple[int, ...] = ()
    aliases: str = ""
    equal_frequency_aliases: str = ""

    def make_rate_labels(self, states: Sequence[str]) -> tuple[str, ...]:
        """Return the labels of the parameter `rates`, each of which names the pairs of `states` that have that rate."""
        if self.exchange_classes:
            class_by_pair = dict(zip(BASE_PAIRS, self.exchange_classes, strict=True))
            class_count = max(self.exchange_classes) + 1
            groups = [[pair for pair in BASE_PAIRS if class_by_pair[pair] == index] for index in range(class_count)]
        else:
            groups = [[first + second] for first, second in combinations(states, 2)]
        return tuple("_".join(["rate", *pairs]).lower() for pairs in groups)

    def assign_exchange_classes(self, states: Sequence[str], is_ordered: bool) -> tuple[int, ...]:
        """Return `SiteModel.exchange_classes` for `states`. If `is_ordered`, only adjacent states exchange."""
        pairs = list(combinations(range(len(states)), 2))
        if self.data_types == ("protein",):
            return tuple(range(len(pairs)))
        if not self.exchange_classes:
            return tuple(RATE_ZERO if is_ordered and second - first > 1 else RATE_ONE for first, second in pairs)
        # A codon or a doublet changes one base at a time, at the rate of that pair of bases.
        class_by_pair = dict(zip(BASE_PAIRS, self.exchange_classes, strict=True))
        changes = (
            "".join(old + new for old, new in zip(first, second, strict=True) if old != new)
            for first, second in combinations(states, 2)
        )
        return tuple(class_by_pair.get(change, RATE_ZERO) for change in changes)
