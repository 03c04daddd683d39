"""The assignment of runs, chains and sites to ranks. It affects time and memory, but never the samples."""

import itertools
import math
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from mcmcmc.errors import InputError
from mcmcmc.run.memory import PROCESS_BYTES, estimate_chain_bytes

if TYPE_CHECKING:
    from mcmcmc.sampler.plan import Plan

_MIN_SPEEDUP = 1.1
"""Additional ranks are recommended only if they make the job faster by this factor."""


class Host(NamedTuple):
    """The machine on which a rank runs.

    `memory_bytes` is the limit for all of the job's ranks on the host `name`, and `process_memory` is the limit for
    this rank, in bytes. `toolchain_id` is from `jit.get_toolchain_id`.
    """

    name: str
    memory_bytes: int
    toolchain_id: bytes = b""
    process_memory: int = sys.maxsize


@dataclass(frozen=True)
class RankAssignment:
    """The work of one rank: site shard `shard_index` of `shard_count`, for the `chains` of each of the `runs`."""

    runs: range
    chains: range
    shard_index: int
    shard_count: int


@dataclass(frozen=True)
class Placement:
    """A division of a job among ranks.

    The runs are divided into `run_group_count` groups, each run's chains into `chain_group_count` groups, and each
    chain's sites into `shard_count` shards. There is one rank for each combination.
    """

    run_group_count: int
    chain_group_count: int
    shard_count: int

    @property
    def rank_count(self) -> int:
        return self.run_group_count * self.chain_group_count * self.shard_count

    def assign_ranks(self, run_count: int, chain_count: int) -> list[RankAssignment]:
        """Return each rank's assignment, for `run_count` runs of `chain_count` chains.

        The shards of a chain communicate most often, so they get adjacent ranks. Rank 0 also coordinates, so it gets
        the smallest groups.
        """
        combinations = itertools.product(
            _divide_range(run_count, self.run_group_count),
            _divide_range(chain_count, self.chain_group_count),
            range(self.shard_count),
        )
        return [RankAssignment(*combination, self.shard_count) for combination in combinations]

    def estimate_seconds(self, plan: "Plan", run_count: int) -> float:
        """Return the modeled seconds per generation on the busiest rank, for `run_count` runs of `plan`.

        If the heated chains' period is adapted, they are assumed to run in half of the rounds.
        """
        chain_count = math.ceil(plan.chains / self.chain_group_count)
        active_chain_count = (1 + chain_count) / 2 if plan.adapts_heated_chain_period else chain_count
        return (
            math.ceil(run_count / self.run_group_count)
            * active_chain_count
            * plan.estimate_step_seconds(self.shard_count)
        )

    def describe_division(self) -> str:
        group_counts = {
            "the runs": self.run_group_count,
            "each run's chains": self.chain_group_count,
            "each chain's sites": self.shard_count,
        }
        return " and ".join(f"{name} in {count}" for name, count in group_counts.items() if count > 1) or "nothing"


def _iter_placements(plan: "Plan", run_count: int, rank_count: int) -> Iterator[Placement]:
    """Yield candidate placements of `run_count` runs on at most `rank_count` ranks.

    For each division of runs and chains, the shard counts are the largest possible and the powers of 2 below it.
    """
    for run_group_count, chain_group_count in itertools.product(
        range(1, min(run_count, rank_count) + 1), range(1, min(plan.chains, rank_count) + 1)
    ):
        max_shard_count = min(rank_count // (run_group_count * chain_group_count), plan.max_shard_count)
        shard_counts = {max_shard_count, *(1 << power for power in range(max_shard_count.bit_length()))} - {0}
        yield from (Placement(run_group_count, chain_group_count, shard_count) for shard_count in sorted(shard_counts))


def estimate_rank_bytes(plan: "Plan", assignment: RankAssignment | None, generations: int | None = None) -> int:
    """Return the peak memory of a rank with `assignment`, or of an idle rank if that is None.

    `generations` is the job's generation limit, if it has one.
    """
    if assignment is None:
        return PROCESS_BYTES
    return PROCESS_BYTES + estimate_chain_bytes(
        plan, len(assignment.runs), len(assignment.chains), assignment.shard_index, assignment.shard_count, generations
    )


def _estimate_memory_load(
    plan: "Plan", run_count: int, hosts: Sequence[Host], placement: Placement
) -> tuple[float, int, int, str]:
    """Return (required / available, required bytes, available bytes, location) at `placement`'s tightest limit."""
    required_bytes, demands = Counter[str](), []
    for host, assignment in itertools.zip_longest(hosts, placement.assign_ranks(run_count, plan.chains)):
        demands.append(
            (estimate_rank_bytes(plan, assignment), host.process_memory, f"in one process on {host.name} (ulimit)")
        )
        required_bytes[host.name] += demands[-1][0]
    demands += [(required_bytes[host.name], host.memory_bytes, f"on {host.name}") for host in hosts]
    return max((demand / limit, demand, limit, location) for demand, limit, location in demands)


def _sort_placements(plan: "Plan", run_count: int, rank_count: int) -> list[Placement]:
    """Return the candidate placements, fastest first.

    Ties go to fewer ranks, and then to undivided runs, whose chains swap without messages.
    """
    return sorted(
        _iter_placements(plan, run_count, rank_count),
        key=lambda candidate: (
            candidate.estimate_seconds(plan, run_count),
            candidate.rank_count,
            -candidate.run_group_count,
        ),
    )


def find_fastest_placement(plan: "Plan", run_count: int, rank_count: int) -> Placement:
    """Return the fastest placement of `run_count` runs on at most `rank_count` ranks, ignoring memory limits."""
    return _sort_placements(plan, run_count, rank_count)[0]


def choose_placement(plan: "Plan", run_count: int, hosts: Sequence[Host]) -> Placement:
    """Return the fastest placement that fits in the memory of `hosts`, which has one entry per rank.

    Ranks beyond the placement's `rank_count` are idle. The shards of a chain must make bit-identical proposals and
    decisions, so sites are divided only if all hosts have the same toolchain.
    """
    memory_loads, has_uniform_toolchain = [], len({host.toolchain_id for host in hosts}) == 1
    for placement in (
        candidate
        for candidate in _sort_placements(plan, run_count, len(hosts))
        if has_uniform_toolchain or candidate.shard_count == 1
    ):
        memory_loads.append(_estimate_memory_load(plan, run_count, hosts, placement))
        if memory_loads[-1][0] <= 1:
            return placement
    _, required_bytes, available_bytes, location = min(memory_loads)
    raise InputError(
        f"This analysis needs {required_bytes / 1e9:.1f} GB of memory {location}, where it may use "
        f"{available_bytes / 1e9:.1f} GB. Use fewer --runs, --chains or --ranks, more memory, or more nodes."
    )


def recommend_placement(plan: "Plan", run_count: int, core_count: int) -> Placement:
    """Return the placement with the fewest ranks that is within `_MIN_SPEEDUP` of the fastest on `core_count` cores."""
    placements = _sort_placements(plan, run_count, core_count)
    max_seconds = _MIN_SPEEDUP * placements[0].estimate_seconds(plan, run_count)
    return min(
        (candidate for candidate in placements if candidate.estimate_seconds(plan, run_count) <= max_seconds),
        key=lambda candidate: candidate.rank_count,
    )


def _divide_range(item_count: int, part_count: int) -> list[range]:
    """Divide range(`item_count`) into `part_count` nearly equal ranges, the shorter ones first."""
    min_length, remainder = divmod(item_count, part_count)
    starts = [
        part_index * min_length + max(0, part_index - (part_count - remainder)) for part_index in range(part_count + 1)
    ]
    return list(map(range, starts, starts[1:]))
