"""The direction of time that the sequences support, from root-to-tip regressions in both directions.

Each regression chooses its own root, so a ladder-like tree, or two clades sampled at different times, fit both
directions well. The signal is conclusive only if one direction fits and the other does not.
`python -m analysis date-direction` measures the error rate of the thresholds.
"""

import math
from collections.abc import Mapping

import numpy as np

from mcmcmc.characters.alignment import Alignment
from mcmcmc.config.time.divergence import RootToTipRegression, compute_distances, fit_root_to_tip, subsample_tips
from mcmcmc.formats.dates.headings import Direction

MIN_SUPPORTED_CORRELATION = 0.55
MAX_REVERSED_CORRELATION = 0.2
MIN_Z_SCORE = 5.0
"""The threshold for the difference of the two correlations after Fisher's transformation, in standard errors."""
MIN_DISTINCT_TIMES = 5
MIN_TIP_COUNT = 20


def infer_direction_from_sequences(alignment: Alignment, numbers: Mapping[str, float]) -> Direction | None:
    """Return the direction in which `numbers`, by taxon name, run, or None if `alignment` is inconclusive."""
    indices = np.array([index for index, taxon in enumerate(alignment.taxa) if taxon in numbers], np.intp)
    values = np.array([numbers[alignment.taxa[index]] for index in indices])
    if len(values) < MIN_TIP_COUNT or len(set(values)) < MIN_DISTINCT_TIMES:
        return None
    # Morphological distances say little about time.
    if any(part.alphabet.name == "standard" for part in alignment.segments):
        return None
    sample = subsample_tips(values)
    tips, values = indices[sample], values[sample]
    matrix = compute_distances(alignment, tips)
    forward, backward = (fit_root_to_tip(matrix, tips, ages) for ages in (-values, values))
    rejected, supported = sorted((forward, backward), key=lambda regression: regression.correlation)
    weaker, stronger = max(rejected.correlation, 0.0), supported.correlation
    if _compute_residual_variance(supported) > _compute_residual_variance(rejected):
        return None
    if stronger < MIN_SUPPORTED_CORRELATION or weaker > MAX_REVERSED_CORRELATION:
        return None
    if (math.atanh(min(stronger, 0.999)) - math.atanh(weaker)) * math.sqrt(len(tips) - 3) < MIN_Z_SCORE:
        return None
    if supported is backward:
        return "backward"
    # Post-mortem damage makes ancient DNA diverge with age, so numbers that start at 0 may still be ages.
    return None if values.min() == 0 and values.max() > 1000 else "forward"


def _compute_residual_variance(regression: RootToTipRegression) -> float:
    return float(regression.distances.var()) * (1 - regression.correlation**2)
