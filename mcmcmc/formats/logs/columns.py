"""Canonical names and kinds of the columns in other programs' parameter logs."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mcmcmc.samples import Column

MAX_LEVELS = 32
"""The maximum number of distinct values of an integer or text column that is treated as a discrete parameter."""

MRBAYES_NAMES = {
    "log_likelihood": "LnL",
    "log_prior": "LnPr",
    "tree_length": "TL",
    "gamma_shape": "alpha",
    "kappa": "kappa",
    "pinvar": "pinvar",
    **{f"rate_{a}{b}".lower(): f"r({a}<->{b})" for a, b in ("AC", "AG", "AT", "CG", "CT", "GT")},
    **{f"freq_{base}".lower(): f"pi({base})" for base in "ACGT"},
}

PHYLOBAYES_COUNTERS = ("time", "topo", "suffstat", "#treegen")
"""Columns of a PhyloBayes trace that report timings and acceptance rates, and are not samples from the posterior."""

_CANONICAL_NAMES = {
    **{mrbayes_name.lower(): name for name, mrbayes_name in MRBAYES_NAMES.items()},
    **dict.fromkeys(("posterior", "joint"), "log_posterior"),
    **dict.fromkeys(("treelength", "tree.treelength", "tree.length"), "tree_length"),
    **dict.fromkeys(("th", "treemodel.rootheight", "rootheight", "tree.height", "treeheight"), "root_age"),
    **dict.fromkeys(("clockrate", "clock.rate"), "clock_rate"),
    **dict.fromkeys(("pinv", "p_inv", "proportioninvariant"), "pinvar"),
    **dict.fromkeys(("likelihood", "loglik"), "log_likelihood"),
    "prior": "log_prior",
    "gammashape": "gamma_shape",
}
_PARTITION_SUFFIX = re.compile(r"\{[^}]*\}")
_BRANCH_COLUMN = re.compile(
    r"(bl|br_lens|branch_lengths|branch_rates|rateCategories|branchRates\.categories)\b.*\d\]?|.*\.categories\d+"
    r"|(?i:br_\w+|(\w+_)?branch(?!ing)\w*)(\[\d+\])+"
)
_MODEL_INDEX = re.compile(r"(gtrsubmodel|aamodel)", re.IGNORECASE)


def is_branch_column(name: str) -> bool:
    """Return whether the column `name` is a per-branch value, whose index changes meaning with the topology."""
    return _BRANCH_COLUMN.fullmatch(name) is not None


def normalize_column_names(names: Sequence[str]) -> list[str]:
    """Return the canonical name of each of `names` that has one.

    Partition suffixes stay where needed for uniqueness.
    """
    canonical_names = [_CANONICAL_NAMES.get(_PARTITION_SUFFIX.sub("", name).lower()) for name in names]
    if "log_likelihood" not in canonical_names:
        canonical_names = [
            "log_likelihood" if name == "treeLikelihood" else new_name
            for name, new_name in zip(names, canonical_names, strict=True)
        ]
    if "loglik" in map(str.lower, names):
        canonical_names = [
            "tree_length" if name.lower() == "length" else new_name
            for name, new_name in zip(names, canonical_names, strict=True)
        ]
    name_counts = Counter(canonical_names)
    new_names = [
        name
        if new_name is None
        else new_name
        if name_counts[new_name] == 1
        else new_name + "".join(_PARTITION_SUFFIX.findall(name))
        for name, new_name in zip(names, canonical_names, strict=True)
    ]
    name_counts = Counter(new_names)
    return [new_name if name_counts[new_name] == 1 else name for name, new_name in zip(names, new_names, strict=True)]


def classify_column(name: str, values: NDArray[np.float64]) -> Column:
    """Return the column `name` as discrete or continuous, according to its `values` in all runs."""
    is_integer = bool(np.all(values == np.round(values)))
    if is_integer and (_MODEL_INDEX.match(name) or 1 < len(np.unique(values)) <= MAX_LEVELS):
        return Column(name, "discrete")
    return Column(name)
