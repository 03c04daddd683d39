"""Whole jobs on the sparse engine: when it is chosen, and that resumes and ranks change no sample."""

from dataclasses import replace

import numpy as np
import pytest

from analysis import jobs
from analysis.simulation import write_dated_alignment
from mcmcmc import api
from mcmcmc.errors import InputError
from mcmcmc.sampler.evaluate import LikelihoodEvaluator
from mcmcmc.store.reader import open_store

OPTIONS = {"date_pattern": r"_([0-9.]+)$", "tree_prior": "exponential", "model": "HKY+G4", "runs": 2, "seed": 1}


def write_outbreak(path, taxon_count=60, rate=1e-3):
    generator = np.random.default_rng(1)
    write_dated_alignment(path, generator.random(taxon_count), 3000, 1.0, rate, generator)
    return path


@pytest.mark.parametrize(
    ("taxon_count", "rate", "options", "expected_engine", "expected_notice"),
    [
        (60, 1e-3, {}, "sparse", None),
        (60, 1e-3, {"engine": "dense"}, "dense", None),
        (60, 1e-3, {"chains": 2}, "dense", "heated chains"),
        (60, 5e-2, {}, "dense", None),
        (10, 1e-3, {}, "dense", None),
        (10, 1e-3, {"engine": "sparse"}, "sparse", None),
        (10, 1e-3, {"engine": "sparse", "tree_prior": None, "date_pattern": None}, "dense", "an unrooted tree"),
    ],
)
def test_choice_of_engine(tmp_path, taxon_count, rate, options, expected_engine, expected_notice):
    result = api.check(write_outbreak(tmp_path / "genomes.fasta", taxon_count, rate), **OPTIONS | options).to_dict()
    assert result["engine"] == expected_engine
    notices = [notice for notice in result["notices"] if "sparse engine" in notice]
    assert [expected_notice in notice for notice in notices] == [True] * bool(expected_notice)


@pytest.fixture(scope="module")
def finished_job(tmp_path_factory):
    """The data file, the options and the output directory of a job that has 100 samples in each run."""
    directory = tmp_path_factory.mktemp("outbreak")
    data = write_outbreak(directory / "genomes.fasta")
    plan = api.check(data, **OPTIONS).plan
    options = OPTIONS | {"auto_stop": False, "quiet": True, "generations": plan.warmup + 100 * plan.swap_interval}
    api.run(data, directory / "out", ranks=1, **options)
    return data, options, directory / "out"


def test_resumes_and_ranks_change_no_sample(finished_job, tmp_path):
    data, options, expected_directory = finished_job
    for proportion, rank_count in ((0.31, 1), (0.9, 2), (1, 1)):
        generations = int(proportion * options["generations"])
        api.run(data, tmp_path, ranks=rank_count, **options | {"generations": generations})
    assert jobs.read_sample_bytes(tmp_path) == jobs.read_sample_bytes(expected_directory)
    with pytest.raises(InputError, match="engine was sparse"):
        api.run(data, tmp_path, ranks=1, engine="dense", **options)


def test_sampled_log_likelihood_is_that_of_the_dense_engine(finished_job):
    with open_store(finished_job[2]) as store:
        evaluator, run = LikelihoodEvaluator(replace(store.analysis, engine="dense")), store.posterior.runs[0]
        names, trees = [column.name for column in store.posterior.columns], next(run.trees())
        for row, parents, durations in list(zip(run.values, trees.parents, trees.lengths, strict=False))[::10]:
            values = dict(zip(names, row, strict=True))
            state = evaluator.load_state(values, parents, durations.astype(float) * values["clock_rate"])
            # The store rounds each of the 118 durations to float32.
            assert values["log_likelihood"] == pytest.approx(state.log_likelihood, abs=1e-4)
