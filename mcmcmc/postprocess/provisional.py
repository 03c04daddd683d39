"""Provisional results of a job that stopped in warm-up. They show where the chains are, and are not estimates."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mcmcmc.files import write_atomically
from mcmcmc.formats.text_table import format_table
from mcmcmc.samples import Posterior
from mcmcmc.spec.analysis import TimeModel
from mcmcmc.summary.nexus import format_nexus_tree
from mcmcmc.summary.summary import Summary

PROVISIONAL_TREE_FILE = "provisional.tre"
_WARNING = "PROVISIONAL: from the latest states of an unfinished warm-up, not from the posterior. Do not report this."
_MAX_PRINTED_COLUMNS = 12


class ProvisionalResults:
    """Summarizes `warmup_samples`, in which each run has at least one sample. It gives no intervals or errors."""

    def __init__(self, warmup_samples: Posterior) -> None:
        self._samples = warmup_samples
        medians = np.array([np.median(run.values, axis=0) for run in warmup_samples.runs])
        self._medians_by_name = {
            column.name: medians[:, index].tolist()
            for index, column in enumerate(warmup_samples.columns)
            if column.kind == "continuous"
        }

    def build_record(self) -> dict[str, Any]:
        """Return the entry of summary.json, which is separate from those of estimates."""
        first, last = self._samples.runs[0].generations[[0, -1]].tolist()
        record = {"warning": _WARNING, "generations": [first, last], "medians_by_run": self._medians_by_name}
        return {"provisional": record}

    def format_text(self) -> str:
        """Return the warning, and each run's medians of the first columns."""
        rows = [["Provisional median", *(f"Run {run + 1}" for run in range(len(self._samples.runs)))]]
        rows += [[name, *(f"{median:.6g}" for median in medians)] for name, medians in self._medians_by_name.items()]
        table = format_table(rows[: 1 + _MAX_PRINTED_COLUMNS], right_aligned=range(1, len(rows[0])))
        return "\n".join([_WARNING, "", *table, "", f"The consensus of these states is in {PROVISIONAL_TREE_FILE}."])

    def write_tree(self, directory: Path, outgroup: Sequence[str], time: TimeModel | None) -> None:
        """Write the consensus tree to `directory`, rooted by `outgroup` or dated by `time`, with the warning."""
        summary = Summary(self._samples, burn_in=0, time=time)
        text = format_nexus_tree(summary.get_tree_for_outgroup(outgroup), summary.taxa, _WARNING, time)
        write_atomically(directory / PROVISIONAL_TREE_FILE, text)
