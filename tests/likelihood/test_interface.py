"""The sampler runs on any engine that implements the interface, with that engine's own variables and moves."""

import re
from pathlib import Path

import numpy as np
import pytest
import reference
from analysis_helpers import make_analysis, simulate_dna

import mcmcmc
from mcmcmc.jit import entry
from mcmcmc.jit.random import draw_normal
from mcmcmc.jit.structs import make_downcast
from mcmcmc.likelihood.engine import EngineFactory, LikelihoodEngine
from mcmcmc.likelihood.mixture import make_mixture
from mcmcmc.models.state import State
from mcmcmc.moves import catalogue
from mcmcmc.moves.move import Move
from mcmcmc.moves.move_spec import MoveSpec, apply_once
from mcmcmc.sampler import build
from mcmcmc.sampler.ensemble import build_ensembles
from mcmcmc.sampler.plan import make_plan


class LatentEngine(LikelihoodEngine):
    """Its likelihood is the standard normal kernel of one `latent` variable."""

    latent: float
    stored_latent: float

    def get_variables(self):
        return {"latent": np.array(self.latent)}


as_latent_engine = make_downcast(LatentEngine)


@entry
def prepare_latent(engine: LatentEngine) -> None:
    pass


@entry
def evaluate_latent(engine: LatentEngine) -> float:
    engine.log_likelihood = -0.5 * engine.latent**2
    return engine.log_likelihood


@entry
def commit_latent(engine: LatentEngine) -> None:
    engine.stored_latent, engine.stored_log_likelihood = engine.latent, engine.log_likelihood
    engine.is_mixture_changed = 0


@entry
def rollback_latent(engine: LatentEngine) -> None:
    engine.latent, engine.log_likelihood = engine.stored_latent, engine.stored_log_likelihood
    engine.mixture_index ^= engine.is_mixture_changed
    engine.is_mixture_changed = 0


@entry
def propose_latent(state: State, move: Move) -> float:
    engine = as_latent_engine(state.engines[0])
    if engine is not None:
        engine.latent += 2 * draw_normal(state.random)
        engine.is_edited = 1
    return 0.0


class LatentEngineFactory(EngineFactory):
    max_shard_count = 1

    def estimate_bytes(self, chain_count, run_count, shard_index, shard_count, with_self_check):
        return 16 * chain_count

    def estimate_step_seconds(self, shard_count):
        return 1e-6

    def make_pools(self, shard, chain_count):
        return []

    def make_engines(self, tree, shard, pools, variables):
        latent = float(variables.get("latent", 5.0))
        engine = LatentEngine(
            latent=latent,
            stored_latent=latent,
            partition_index=0,
            is_primary_shard=1,
            state_count=4,
            mixtures=[make_mixture(4, 1, 1) for _ in range(2)],
            prepare=prepare_latent,
            evaluate=evaluate_latent,
            commit=commit_latent,
            rollback=rollback_latent,
        )
        return [engine]


def test_engine_with_its_own_variable_and_move_samples_and_resumes(monkeypatch):
    monkeypatch.setattr(build, "make_engine_factory", lambda analysis, float_bits: LatentEngineFactory())
    monkeypatch.setattr(
        catalogue, "CATALOGUE", (*catalogue.CATALOGUE, MoveSpec("latent", propose_latent, apply_once, 3))
    )
    analysis = make_analysis(simulate_dna(5, 20), "JC", chains=2)
    plan, local_chains = make_plan(analysis), {0: range(2)}
    ensemble = build_ensembles(analysis, local_chains)[0]
    ensemble.advance_to(plan.warmup + 100 * plan.swap_interval, plan.swap_interval)
    resumed = build_ensembles(analysis, local_chains, None, {0: ensemble.make_checkpoint()})[0]

    end_generation = plan.warmup + 10_000 * plan.swap_interval
    values = ensemble.advance_to(end_generation, plan.swap_interval).values
    assert np.array_equal(resumed.advance_to(end_generation, plan.swap_interval).values, values)
    # The mean of -z**2 / 2 for a standard normal z.
    assert values[:, 0].mean() == pytest.approx(-0.5, abs=4 * reference.compute_batch_means_error(values[:, 0]))


def test_only_the_catalogue_imports_the_dense_engine():
    root = Path(mcmcmc.__file__).parent
    dense_import = re.compile(r"^\s*(from|import) mcmcmc\.likelihood(\.| import \(?[\w\s,]*?\b)dense\b", re.MULTILINE)
    importers = [
        path.relative_to(root).as_posix()
        for path in root.rglob("*.py")
        if not path.is_relative_to(root / "likelihood" / "dense") and dense_import.search(path.read_text())
    ]
    assert importers == ["likelihood/catalogue.py"]
