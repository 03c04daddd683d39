"""Resolve sites that a MrBayes partition lists in more than one part."""

from collections.abc import Sequence

import numpy as np

from mcmcmc.characters.alignment import Sites
from mcmcmc.characters.names import quote_text
from mcmcmc.formats.ranges import format_sites

NamedParts = list[tuple[str, Sites]]


def assign_overlapping_sites(
    parts: NamedParts, numbered_sites: Sequence[Sites], site_count: int
) -> tuple[NamedParts, str]:
    """Assign each site to the last of `parts` that lists it, as MrBayes does. Return the parts and a notice, or "".

    `numbered_sites` holds the sites that each part lists by number rather than through a charset. MrBayes rejects a
    partition if one of these is in an earlier part, or if a part becomes empty. In those cases `parts` is returned
    unchanged, and `list_active_divisions` reports the overlap.
    """
    part_indices = np.full(site_count, -1)
    is_shared = np.zeros(site_count, np.bool_)
    for index, ((_, sites), numbered) in enumerate(zip(parts, numbered_sites, strict=True)):
        if (part_indices[numbered] >= 0).any():
            return parts, ""
        is_shared[sites] |= part_indices[sites] >= 0
        part_indices[sites] = index
    disjoint_parts = [(name, sites[part_indices[sites] == index]) for index, (name, sites) in enumerate(parts)]
    if not is_shared.any() or not all(len(sites) for _, sites in disjoint_parts):
        return parts, ""
    shared_sites = np.flatnonzero(is_shared)
    return disjoint_parts, (
        f"the partition's charsets overlap at {len(shared_sites):,} of the sites: "
        f"{quote_text(format_sites(shared_sites))}. As in MrBayes, each belongs to the last part that lists it, "
        f"so site {shared_sites[0] + 1:,} is in {parts[part_indices[shared_sites[0]]][0]}."
    )
