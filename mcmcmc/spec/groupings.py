"""The 203 ways to divide six exchange rates into groups of equal rates (Huelsenbeck, Larget and Alfaro 2004)."""

from itertools import product

GROUPINGS = tuple(
    "".join(map(str, groups))
    for groups in product(*(range(1, index + 2) for index in range(6)))
    if all(group <= 1 + max(groups[:index], default=0) for index, group in enumerate(groups))
)
"""From 111111 to 123456: the group of each rate, with the groups numbered in order of first appearance."""
