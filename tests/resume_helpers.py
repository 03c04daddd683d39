"""The shared check that stopping a run, checkpointing it and moving its chains between ranks changes no sample."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from mcmcmc.sampler.ensemble import build_ensembles
from mcmcmc.sampler.plan import make_plan


class ThreadCommunicator:
    """A `RunCommunicator` whose ranks are threads, which share the list `items` and a `barrier`."""

    def __init__(self, index, items, barrier):
        self.index, self.items, self.barrier = index, items, barrier

    def all_gather(self, item):
        self.items[self.index] = copy.deepcopy(item)
        self.barrier.wait(60)
        gathered = list(self.items)
        self.barrier.wait(60)
        return gathered

    def all_reduce(self, values):
        values[:] = sum(self.all_gather(values.copy()))


def run_segment(analysis, chain_ranges, checkpoint, end_generation, stage=None):
    """Run from `checkpoint` to `end_generation` with one thread per chain range. Return the draws and a checkpoint.

    `stage`, if given, is the stage of adaptation that begins or continues.
    """
    items, barrier = [None] * len(chain_ranges), threading.Barrier(len(chain_ranges))
    ensembles = [
        build_ensembles(
            analysis, {0: chain_range}, ThreadCommunicator(index, items, barrier), checkpoint and {0: checkpoint}
        )[0]
        for index, chain_range in enumerate(chain_ranges)
    ]
    interval = make_plan(analysis).swap_interval

    def advance(ensemble):
        if stage:
            ensemble.set_stage(stage)
        return ensemble.advance_to(end_generation, interval), ensemble.make_checkpoint()

    with ThreadPoolExecutor(len(chain_ranges)) as threads:
        return list(threads.map(advance, ensembles))[-1]


def assert_resume_is_exact(analysis):
    """Assert that a run of `analysis` in many segments equals the same run without interruption."""
    analysis = analysis if make_plan(analysis).chains == 4 else replace(analysis, chain_count=4)
    plan = make_plan(analysis)
    end = 2 * plan.warmup + 11
    expected_draws, expected_checkpoint = run_segment(analysis, [range(4)], None, end)
    placements = [[range(4)], [range(1), range(1, 4)], [range(2), range(2, 3), range(3, 4)]]
    stop_generations = sorted(
        [
            0,
            1,
            plan.warmup,
            plan.warmup + plan.swap_interval,
            *np.random.default_rng(0).integers(end, size=12),
            end,
        ]
    )
    checkpoint, segments = None, []
    for segment_index, end_generation in enumerate(stop_generations):
        draws, checkpoint = run_segment(analysis, placements[segment_index % 3], checkpoint, int(end_generation))
        segments.append(draws)
    assert len(expected_draws.values) == plan.warmup // plan.swap_interval
    assert np.array_equal(np.concatenate([segment.values for segment in segments]), expected_draws.values)
    assert np.array_equal(np.concatenate([segment.trees.parents for segment in segments]), expected_draws.trees.parents)
    for key, value in expected_checkpoint.items():
        assert np.array_equal(checkpoint[key], value), key
