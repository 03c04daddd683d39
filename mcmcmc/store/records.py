"""The names of a store's files, and its metadata records. `docs/store.md` specifies the format."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mcmcmc.sampler.adaptation.stage import Stage

FORMAT = "mcmcmc samples"
FORMAT_VERSION = 4
STORE_FILE = "samples.h5"

Checkpoint = dict[str, np.ndarray]
"""One run's checkpoint, as named arrays from the sampler."""


@dataclass
class JobMetadata:
    """The metadata of a job. The field names are keys of the stored record `origin`.

    All are fixed when the job first starts, except `warmup`, the generation at which the latest warm-up ends, and
    `moves`, the names of the moves that were last tuned.

    `identity` associates segments with their store. `runs`, `chains` and `bridges` are counts, and `bridges` is 0
    unless the job estimates a marginal likelihood. `swap_interval` is in generations. `layers` are the
    names of the branch attributes. `notices` is None for a job that began in format 1. `engine` is the likelihood
    engine, which was always dense before this key existed.
    """

    identity: str
    version: str
    command: str
    data_file: str
    runs: int
    chains: int
    swap_interval: int
    warmup: int
    moves: list[str]
    rooted: bool = False
    layers: list[str] = field(default_factory=list)
    bridges: int = 0
    notices: list[str] | None = None
    engine: Literal["dense", "sparse"] = "dense"

    @property
    def sample_array_names(self) -> tuple[str, ...]:
        """The names of each run's datasets. `layers` holds the branch attributes, as [sample, attribute, branch]."""
        return ("generations", "values", "parents", "lengths", *(["layers"] if self.layers else []))


@dataclass
class Progress:
    """A job's progress. The field names are keys of the stored record `progress`.

    `interval` is the number of generations between samples. Each of `checks` is a dictionary of `generation`,
    `precision` and `verdict`. `statistics` has each run's move and swap statistics. `seconds_left` is the estimated
    time to convergence, and `seconds_to_limits` the time to each limit, by the name of its option.
    `seconds_of_warmup_left` is a lower bound. `stages` are the stages of adaptation so far, the present one included.
    """

    interval: int
    status: str = "running"
    generation: int = 0
    seconds: float = 0.0
    seconds_left: float | None = None
    seconds_to_limits: dict[str, float] = field(default_factory=dict)
    seconds_of_warmup_left: float | None = None
    checks: list[dict[str, Any]] = field(default_factory=list)
    statistics: list[dict[str, Any]] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)

    @property
    def notices(self) -> list[str]:
        """A description of each action that the job took to improve its mixing."""
        return [stage.notice for stage in self.stages if stage.notice]


def get_segment_path(store_path: Path, number: int) -> Path:
    return store_path.with_name(f"{store_path.stem}.{number:08d}.h5")


def list_segment_numbers(store_path: Path) -> list[int]:
    """Return the sorted numbers of the segments in the directory of `store_path`."""
    # The leading zero excludes a copy that is named by a date, such as samples.20240131.h5.
    pattern = re.compile(re.escape(store_path.stem) + r"\.(0\d{7})\.h5")
    return sorted(int(match[1]) for path in store_path.parent.iterdir() if (match := pattern.fullmatch(path.name)))
