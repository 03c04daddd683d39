"""Compare the likelihood kernels with this core's measured peak arithmetic rate and memory bandwidth.

    python -m analysis kernels
    NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma python -m analysis kernels

A node update is counted as two products of a transition matrix and a partial likelihood, and as the bytes that it
reads and writes. The count includes rows that the kernel skips at tips, so models with many states can exceed 100%.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_features

from mcmcmc import api
from mcmcmc.jit import entry
from mcmcmc.jit.arrays import Bytes2
from mcmcmc.jit.lanes import VECTOR_BYTES, allocate_aligned_rows, allocate_on_stack, multiply_add, view_as_lanes
from mcmcmc.likelihood.dense.engine import DenseEngine
from mcmcmc.sampler.evaluate import LikelihoodEvaluator
from mcmcmc.tree.orientation import invalidate_all_nodes, orient_to_virtual_root

TAXON_COUNT = 20
CASES = [
    (model, site_count)
    for model, site_counts in {
        "K80{2}+G4{1}": (150, 1_000, 100_000),
        "LG+G4{1}": (100, 400, 20_000),
        "HKY{2}+M0{0.5}+FQ": (900, 30_000),
    }.items()
    for site_count in site_counts
]
ACCUMULATOR_COUNT = 12 if "+avx512f" in (numba.config.CPU_FEATURES or get_host_cpu_features().flatten()) else 6
"""Enough independent accumulators to saturate the multipliers, and few enough to fit in the registers."""


@entry
def run_multiply_adds(memory: Bytes2, repeat_count: int) -> None:
    lanes = view_as_lanes(memory[0], np.float32)
    accumulators, factor = allocate_on_stack(lanes[0], ACCUMULATOR_COUNT), lanes[0]
    for index in range(ACCUMULATOR_COUNT):
        accumulators[index] = lanes[index]
    for _ in range(repeat_count):
        for index in range(ACCUMULATOR_COUNT):
            accumulators[index] = multiply_add(factor, factor, accumulators[index])
    for index in range(ACCUMULATOR_COUNT):
        lanes[index] = accumulators[index]


@entry
def stream_memory(memory: Bytes2, repeat_count: int) -> None:
    """Compute every third row of `memory` from the two before it, as a tree traversal does."""
    for _ in range(repeat_count):
        for row in range(0, len(memory) - 2, 3):
            left, right = view_as_lanes(memory[row], np.float32), view_as_lanes(memory[row + 1], np.float32)
            result = view_as_lanes(memory[row + 2], np.float32)
            for index in range(memory.shape[1] // VECTOR_BYTES):
                result[index] = left[index] * right[index]


@entry
def update_nodes(engine: DenseEngine, repeat_count: int) -> None:
    orientation = engine.orientation
    invalidate_all_nodes(orientation, engine.tree)
    orient_to_virtual_root(orientation, engine.tree)
    for _ in range(repeat_count):
        for step in range(orientation.pending_count - 1, -1, -1):
            engine.fill_partial(engine, orientation.pending[step], 0, engine.sites.block_count)


@entry
def sum_edges(engine: DenseEngine, repeat_count: int) -> None:
    for _ in range(repeat_count):
        for first_block in range(0, engine.sites.block_count, 64):
            engine.sum_at_virtual_root(engine, first_block, min(first_block + 64, engine.sites.block_count), False)


@entry
def fill_matrices(engine: DenseEngine, repeat_count: int) -> None:
    for _ in range(repeat_count):
        engine.fill_matrices(engine, 0)


def time_kernel(kernel, argument) -> float:
    """Return the CPU seconds of one repeat of `kernel(argument, repeat_count)`: the best of five timings of 20 ms."""
    repeat_count, timings = 1, []
    kernel(argument, 1)
    while len(timings) < 5:
        start_time = time.process_time()
        kernel(argument, repeat_count)
        if (seconds := time.process_time() - start_time) < 0.02 and not timings:
            repeat_count *= 2
        else:
            timings.append(seconds / repeat_count)
    return min(timings)


def build_engine(model: str, site_count: int) -> DenseEngine:
    """Return a float32 likelihood engine for `site_count` sites simulated under `model`."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "data.nex")
        options = {"taxa": TAXON_COUNT, "sites": site_count, "seed": 1, "branch_prior": "exponential(4)"}
        tree = api.simulate(path, model=model, **options).tree
        analysis = api.check(path, model=model, float_bits=32).analysis
    return LikelihoodEvaluator(analysis).load_state({}, tree.parents, tree.lengths).engines[0]


def main(arguments: argparse.Namespace) -> bool:
    peak_flops = (
        ACCUMULATOR_COUNT
        * 32
        / time_kernel(run_multiply_adds, allocate_aligned_rows(1, ACCUMULATOR_COUNT * VECTOR_BYTES))
    )
    print(f"Peak: {peak_flops / 1e9:.0f} GFLOP/s in float32")
    print("| States x categories | Patterns | Node, µs | Of peak | Of bandwidth | Edge sum, µs | Matrices, µs |")
    for model, site_count in CASES:
        engine = build_engine(model, site_count)
        node_seconds = time_kernel(update_nodes, engine) / (TAXON_COUNT - 2)
        row_count, partial_bytes = engine.sites.block_count * engine.category_count, engine.pool.partials.shape[1]
        flops = row_count * 16 * 4 * engine.state_count**2 / node_seconds
        # Half of the inputs are tips, whose partials have one rate category.
        throughput = partial_bytes * (2 + 1 / engine.category_count) / node_seconds
        memory = allocate_aligned_rows(TAXON_COUNT + TAXON_COUNT // engine.category_count, partial_bytes)
        memory[:] = 0
        bandwidth = len(memory) // 3 * 3 * partial_bytes / time_kernel(stream_memory, memory)
        print(
            f"| {engine.state_count} x {engine.category_count} | {16 * engine.sites.block_count:,} "
            f"| {node_seconds * 1e6:.3g} "
            f"| {flops / peak_flops:.0%} | {throughput / bandwidth:.0%} of {bandwidth / 1e9:.0f} GB/s "
            f"| {time_kernel(sum_edges, engine) * 1e6:.3g} | {time_kernel(fill_matrices, engine) * 1e6:.3g} |"
        )
    return True
