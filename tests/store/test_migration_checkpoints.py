"""Stores of releases 0.2.1 and 0.3.0 open and continue, unless their posterior has been corrected.

Each release wrote the files with its number from `ALIGNMENT`, with `OPTIONS` and a limit on generations.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from analysis_helpers import simulate_dna, write_fasta

from mcmcmc import api
from mcmcmc.errors import InputError
from mcmcmc.moves import catalogue
from mcmcmc.sampler.ensemble import build_ensembles
from mcmcmc.sampler.plan import make_plan
from mcmcmc.sampler.tuning_checkpoint import unpack_tuning
from mcmcmc.store.migration.checkpoints import migrate_checkpoint
from mcmcmc.store.reader import open_store

ALIGNMENT = simulate_dna(6, 120)
OPTIONS = {"runs": 1, "chains": 2, "seed": 1, "ranks": 1, "auto_stop": False, "quiet": True}
CONTINUABLE_STAGES = ["warming-up", "finished"]


def get_fixture_path(stage):
    return Path(__file__).with_name(f"{stage}-{'0.3.0' if stage.startswith('dated') else '0.2.1'}.h5")


def read_stored_run(stage):
    """Return the analysis and the checkpoint of a fixture."""
    with open_store(get_fixture_path(stage)) as store:
        return store.analysis, store.read_checkpoint()[0]


def continue_fixture(stage, directory, **options):
    """Copy a fixture into `directory` and run it to generation 30,000."""
    rows = ("".join("ACGT"[code] for code in codes) for codes in ALIGNMENT.codes)
    (directory / "six.fasta").write_text("".join(map(">{}\n{}\n".format, ALIGNMENT.taxa, rows)))
    (directory / "output").mkdir()
    shutil.copy(get_fixture_path(stage), directory / "output" / "samples.h5")
    return api.run(directory / "six.fasta", directory / "output", generations=30_000, **OPTIONS, **options)


def restore_and_save(analysis, checkpoint):
    return build_ensembles(analysis, {0: range(2)}, None, {0: checkpoint})[0].make_checkpoint()


@pytest.mark.parametrize("stage", CONTINUABLE_STAGES)
def test_migration_preserves_the_whole_sampler_state(stage):
    analysis, stored = read_stored_run(stage)
    # These are the moves of the stored release.
    analysis = replace(analysis, move_weights={"clade-redraw": 0})
    saved = restore_and_save(analysis, migrate_checkpoint(stored, analysis, make_plan(analysis)))
    tuning = unpack_tuning(saved)
    saved |= {f"move.{name}.{key}": array for name in tuning for key, array in tuning[name].items()}
    # Only the later half of the completed rounds can still be needed, and only that half is saved now.
    round_count = stored["generation"] // make_plan(analysis).swap_interval
    expected = stored | {"trace": stored["trace"][round_count // 2 : round_count]}
    assert len(stored["experience.splits"]) and stored["tallies"].any()
    for key, array in expected.items():
        assert np.array_equal(saved[key], array), key


def test_present_checkpoint_is_unchanged():
    analysis, stored = read_stored_run("warming-up")
    plan = make_plan(analysis)
    present = restore_and_save(analysis, migrate_checkpoint(stored, analysis, plan))
    migrated = migrate_checkpoint(present, analysis, plan)
    assert migrated.keys() == present.keys()
    assert all(np.array_equal(migrated[key], array) for key, array in present.items())


def test_changed_moves_keep_their_tuning_by_name_and_restart_their_counts():
    analysis, stored = read_stored_run("warming-up")
    earlier_analysis = replace(analysis, move_weights={"tbr": 0, "tree-length": 0})
    earlier = migrate_checkpoint(stored, earlier_analysis, make_plan(earlier_analysis))
    plan = make_plan(analysis)
    saved = restore_and_save(analysis, migrate_checkpoint(earlier, analysis, plan))
    tuning = unpack_tuning(saved)
    assert np.array_equal(tuning["parameter-block"]["factor"], stored["move.parameter-block.factor"])
    assert np.array_equal(tuning["tbr"]["step"], stored["move.guided-spr.step"])
    initial_step_size = next(move.spec.step_size for move in plan.schedule if move.name == "tree-length")
    assert (tuning["tree-length"]["step"] == initial_step_size).all()
    assert not saved["tallies"].any() and not len(saved["experience.splits"])


@pytest.mark.parametrize("stage", CONTINUABLE_STAGES)
def test_store_continues_and_keeps_its_samples(tmp_path, stage):
    assert continue_fixture(stage, tmp_path, model="K80").exit_status == 0
    with open_store(get_fixture_path(stage)) as before, open_store(tmp_path / "output") as after:
        stored_values, values = before.runs[0].values, after.runs[0].values
        assert bool(len(stored_values)) == (stage == "finished")
        assert after.generation == 30_000 and len(values) > len(stored_values)
        assert np.array_equal(values[: len(stored_values)], stored_values)


@pytest.mark.parametrize("stage", ["dated-warming-up", "dated-finished"])
def test_store_with_other_moves_keeps_its_samples_and_tunes_the_present_moves(tmp_path, stage, monkeypatch):
    earlier_spec = next(spec for spec in catalogue.CATALOGUE if spec.name == "root-age")
    monkeypatch.setattr(catalogue, "CATALOGUE", (*catalogue.CATALOGUE, replace(earlier_spec, name="new", step_size=15)))
    assert continue_fixture(stage, tmp_path, model="K80", tree_prior="yule", clock_rate=1).exit_status == 0
    with open_store(get_fixture_path(stage)) as before, open_store(tmp_path / "output") as after:
        stored_values = before.runs[0].values
        assert bool(len(stored_values)) == (stage == "dated-finished")
        assert np.array_equal(after.runs[0].values[: len(stored_values)], stored_values)
        assert sum("began to tune the moves" in notice for notice in after.notices) == 1
        assert unpack_tuning(after.read_checkpoint()[0])["new"]["step"][0] < 5


def test_store_keeps_its_chains_when_the_default_changes(tmp_path, monkeypatch):
    data_file, options = write_fasta(tmp_path / "six.fasta", ALIGNMENT), OPTIONS | {"chains": None, "model": "JC"}
    with monkeypatch.context() as patch:
        patch.setattr("mcmcmc.sampler.plan._DEFAULT_CHAIN_COUNT", 2)
        api.run(data_file, tmp_path / "output", generations=30_000, **options)
    assert api.run(data_file, tmp_path / "output", generations=40_000, **options).exit_status == 0
    with open_store(tmp_path / "output") as store:
        assert (store.origin.chains, store.generation) == (2, 40_000)


def test_store_with_corrected_posterior_opens_but_does_not_continue(tmp_path):
    with pytest.raises(InputError, match="cannot be continued"):
        continue_fixture("corrected", tmp_path, model="JC", tree_prior="birth-death", clock_rate="lognormal(-5,1.25)")
    assert (tmp_path / "output" / "samples.h5").read_bytes() == get_fixture_path("corrected").read_bytes()
    with open_store(tmp_path / "output") as store:
        assert len(store.runs[0].values) and "narrowed" in store.notices[0]
