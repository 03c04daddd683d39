"""Tests that the cost of a job is linear in the number of partitions."""

from collections import Counter

import numpy as np
import pytest

from mcmcmc import api
from mcmcmc.models.parameters import ParameterLayout
from mcmcmc.store.reader import open_store


def make_options(directory, partition_count):
    data = directory / f"{partition_count}.fasta"
    api.simulate(data, taxa=4, sites=4 * partition_count, seed=1)
    partitions = {f"p{index}": {"sites": f"{4 * index + 1}-{4 * index + 4}"} for index in range(partition_count)}
    return {"data": data, "partitions": partitions, "model": "JC", "runs": 1, "chains": 1, "seed": 1}


@pytest.mark.parametrize("move_name", ["parameter-walk", "parameter-block"])
def test_slices_of_a_long_parameter_cover_each_coordinate_once(tmp_path, move_name):
    """With a fixed clock rate, `partition-sweep` cannot update the rate multipliers."""
    checked_analysis = api.check(**make_options(tmp_path, 300), clock="strict", tree_prior="yule", clock_rate=1)
    targets = [move.target for move in checked_analysis.plan.schedule if move.spec.name == move_name]
    expected = Counter(ParameterLayout(checked_analysis.analysis.parameters).coordinates["rate_multiplier"])
    assert len(targets) > 1 and Counter(index for target in targets for index in target.coordinates) == expected


def test_checkpoint_size_is_linear_in_the_partition_count(tmp_path):
    checkpoint_sizes = []
    for partition_count in (300, 600):
        output_directory = tmp_path / str(partition_count)
        api.run(output=output_directory, generations=16, ranks=1, quiet=True, **make_options(tmp_path, partition_count))
        with open_store(output_directory) as store:
            checkpoint_sizes.append(sum(np.asarray(array).nbytes for array in store.read_checkpoint()[0].values()))
    assert checkpoint_sizes[1] < 2.2 * checkpoint_sizes[0]


def test_round_length_is_independent_of_the_partition_count(tmp_path):
    """A step costs time in proportion to the partitions, so a round must not also have more steps."""
    plans = [api.check(**make_options(tmp_path, count) | {"model": "GTRMIX+G4"}).plan for count in (3, 100)]
    assert sum(plans[1].get_move_weights(True)) == pytest.approx(sum(plans[0].get_move_weights(True)))
