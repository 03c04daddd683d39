"""The change in a coalescent's log density when one node moves, in constant time and without sorting the nodes.

On the scale of the intensity u(t), the integral of 1 / N up to the age t, every pair of lineages coalesces at rate 1.
Let F(u) be the integral of the number of lineages up to u: the sum over the nodes of sign * max(u - intensity, 0),
where the sign is 1 for a tip and -1 for an inner node. Moving a node from u to v changes the log density by

    sign * (F(v) - F(u)) - max(sign * (v - u), 0)

apart from a coalescence's own factor 1 / N. F is kept exactly at the edges of some buckets. Interpolation between them
has a bounded error, which nearly always decides a Metropolis-Hastings test. Otherwise the test sums over all nodes, so
its outcome is always that of the exact density.
"""

import math

import numpy as np

from mcmcmc.jit import Struct, compiled, inlined
from mcmcmc.jit.arrays import Floats, Indices
from mcmcmc.jit.lanes import allocate_aligned_rows, broadcast, maximum, sum_lanes, view_as_lanes

_LANE_COUNT = 8


class LineageIntegral(Struct):
    """N(t) is `sizes[cell]` * exp(-`growth_rate` * t) from `cell_starts[cell]` on. The last start is infinite.

    A tree prior's `fill_curve` sets those three fields. `has_ranked_cells` is 1 if cells start at given coalescences.
    The intensity within a cell is `cell_offsets[cell]` plus the integral of exp(`growth_rate` * t) over its size.

    `signs`, `intensities`, `cells` and `buckets` are by node. Buckets divide the ages evenly, `bucket_density` to a
    unit of time, and the last is unbounded. `bucket_cells`, `edge_intensities` and `edge_integrals` are the cell, u and
    F at the start of each, and `bucket_counts` is its number of nodes. `lineage_changes` is a workspace.
    """

    cell_starts: Floats
    sizes: Floats
    growth_rate: float = 0.0
    has_ranked_cells: int
    cell_offsets: Floats
    log_sizes: Floats

    signs: Floats
    intensities: Floats
    cells: Indices
    buckets: Indices

    bucket_density: float = 0.0
    bucket_cells: Indices
    bucket_counts: Floats
    lineage_changes: Floats
    edge_intensities: Floats
    edge_integrals: Floats


def _allocate_vectors(size: int) -> Floats:
    return allocate_aligned_rows(1, 8 * size).view(float)[0]


def make_lineage_integral(node_signs: Floats, cell_count: int, has_ranked_cells: bool) -> LineageIntegral:
    """Allocate the integral of a tree with these `node_signs`, which are 0 for dummy nodes."""
    signs, bucket_count = _allocate_vectors(len(node_signs)), _LANE_COUNT * math.ceil(0.4 * math.sqrt(len(node_signs)))
    signs[: len(node_signs)] = node_signs
    return LineageIntegral(
        cell_starts=np.append(np.zeros(cell_count), np.inf),
        sizes=np.zeros(cell_count),
        has_ranked_cells=has_ranked_cells,
        cell_offsets=np.zeros(cell_count),
        log_sizes=np.zeros(cell_count),
        signs=signs,
        intensities=_allocate_vectors(len(signs)),
        cells=np.zeros(len(signs), np.int32),
        buckets=np.zeros(len(signs), np.int32),
        bucket_cells=np.zeros(bucket_count, np.int32),
        bucket_counts=np.zeros(bucket_count),
        lineage_changes=np.zeros(bucket_count),
        edge_intensities=_allocate_vectors(bucket_count),
        edge_integrals=_allocate_vectors(bucket_count),
    )


@inlined
def _integrate_growth(integral: LineageIntegral, age: float) -> float:
    return math.expm1(integral.growth_rate * age) / integral.growth_rate if integral.growth_rate else age


@inlined
def _find_cell(integral: LineageIntegral, cell: int, age: float) -> tuple[int, float]:
    """Return the cell of `age`, which is `cell` or a later one, and the intensity at that age."""
    while integral.cell_starts[cell + 1] < age:
        cell += 1
    return cell, integral.cell_offsets[cell] + _integrate_growth(integral, age) / integral.sizes[cell]


@inlined
def locate_age(integral: LineageIntegral, age: float) -> tuple[int, int, float]:
    """Return the bucket, the cell and the intensity of `age`."""
    bucket = int(min(age * integral.bucket_density, len(integral.bucket_cells) - 1.0))
    cell, intensity = _find_cell(integral, int(integral.bucket_cells[bucket]), age)
    return bucket, cell, intensity


@compiled
def load_ages(integral: LineageIntegral, ages: Floats, nodes: Indices, max_bucket_age: float) -> None:
    """Compute everything from the curve and the `ages` of `nodes`. The last bucket starts at `max_bucket_age`."""
    for cell, size in enumerate(integral.sizes):
        growth = _integrate_growth(integral, integral.cell_starts[cell])
        intensity = integral.cell_offsets[cell - 1] + growth / integral.sizes[cell - 1] if cell else 0.0
        integral.cell_offsets[cell], integral.log_sizes[cell] = intensity - growth / size, math.log(size)
    bucket_count, cell = len(integral.bucket_cells), 0
    integral.bucket_density = (bucket_count - 1) / max_bucket_age
    for bucket in range(bucket_count):
        cell, integral.edge_intensities[bucket] = _find_cell(integral, cell, bucket / integral.bucket_density)
        integral.bucket_cells[bucket] = cell
        integral.bucket_counts[bucket] = integral.edge_integrals[bucket] = integral.lineage_changes[bucket] = 0.0
    for node in nodes:
        bucket, cell, intensity = locate_age(integral, ages[node])
        integral.buckets[node], integral.cells[node], integral.intensities[node] = bucket, cell, intensity
        integral.bucket_counts[bucket] += 1
        integral.lineage_changes[bucket] += integral.signs[node]
        integral.edge_integrals[bucket] += integral.signs[node] * intensity
    lineage_count = weighted_sum = 0.0
    for bucket in range(bucket_count):
        bucket_sum = integral.edge_integrals[bucket]
        integral.edge_integrals[bucket] = lineage_count * integral.edge_intensities[bucket] - weighted_sum
        lineage_count, weighted_sum = lineage_count + integral.lineage_changes[bucket], weighted_sum + bucket_sum


@inlined
def _interpolate_integral(integral: LineageIntegral, bucket: int, intensity: float) -> tuple[float, float]:
    """Return F at `intensity`, which is in `bucket`, and a bound on its error."""
    if bucket == len(integral.bucket_cells) - 1:
        return 0.0, math.inf
    start, end = integral.edge_intensities[bucket], integral.edge_intensities[bucket + 1]
    proportion, low = (intensity - start) / (end - start), integral.edge_integrals[bucket]
    error = integral.bucket_counts[bucket] * proportion * (end - intensity)
    return low + proportion * (integral.edge_integrals[bucket + 1] - low), error


@compiled
def _compute_integral_change(integral: LineageIntegral, old_intensity: float, intensity: float) -> float:
    signs, intensities = view_as_lanes(integral.signs, np.float64), view_as_lanes(integral.intensities, np.float64)
    total = broadcast(0.0)
    for block in range(len(integral.signs) // _LANE_COUNT):
        total += signs[block] * (maximum(intensities[block], intensity) - maximum(intensities[block], old_intensity))
    return float(sum_lanes(total))


@inlined
def try_move_node(integral: LineageIntegral, node: int, old_age: float, age: float, threshold: float) -> bool:
    """Move `node` to `age` and return True, if that adds more than `threshold` to the log density."""
    bucket, cell, intensity = locate_age(integral, age)
    old_bucket, old_cell, old_intensity = integral.buckets[node], integral.cells[node], integral.intensities[node]
    sign = integral.signs[node]
    threshold += max(sign * (intensity - old_intensity), 0.0)
    if sign < 0:
        if integral.has_ranked_cells and (cell != old_cell or old_age == integral.cell_starts[cell + 1]):
            return False
        threshold += integral.log_sizes[cell] - integral.log_sizes[old_cell] - integral.growth_rate * (age - old_age)
    value, error = _interpolate_integral(integral, bucket, intensity)
    old_value, old_error = _interpolate_integral(integral, old_bucket, old_intensity)
    change = sign * (value - old_value)
    if not abs(change - threshold) > error + old_error:
        change = sign * _compute_integral_change(integral, old_intensity, intensity)
    if not change > threshold:
        return False
    edges = view_as_lanes(integral.edge_intensities, np.float64)
    values = view_as_lanes(integral.edge_integrals, np.float64)
    for block in range(min(bucket, old_bucket) // _LANE_COUNT, len(integral.bucket_cells) // _LANE_COUNT):
        values[block] += (maximum(edges[block] - intensity, 0.0) - maximum(edges[block] - old_intensity, 0.0)) * sign
    integral.bucket_counts[old_bucket] -= 1
    integral.bucket_counts[bucket] += 1
    integral.buckets[node], integral.cells[node], integral.intensities[node] = bucket, cell, intensity
    return True
