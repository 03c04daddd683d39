"""The cold and heated chains of one run, or those of them that this process holds."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from mcmcmc.jit.random import RandomStream
from mcmcmc.likelihood.shards import SiteShard
from mcmcmc.models.parameters import ParameterLayout
from mcmcmc.sampler.adaptation.parameter_search import SEARCH_WINDOW_COUNT, search_parameters
from mcmcmc.sampler.adaptation.split_statistics import allocate_warmup_trees
from mcmcmc.sampler.adaptation.stage import Stage
from mcmcmc.sampler.adaptation.stage_adapter import StageAdapter
from mcmcmc.sampler.adaptation.tuning import make_temperature_levels
from mcmcmc.sampler.build import Checkpoint, StateBuilder, recompute_state
from mcmcmc.sampler.build_moves import make_subchains
from mcmcmc.sampler.chain import Chain
from mcmcmc.sampler.communicator import RunCommunicator, SingleProcess
from mcmcmc.sampler.plan import Plan, compute_cumulative_weights, make_plan
from mcmcmc.sampler.record import Recorder, merge_draws
from mcmcmc.sampler.rounds import UNSUPPORTED_SPLITS, RunState, run_rounds
from mcmcmc.sampler.step import ACCEPTED, OPERATIONS, PROPOSED
from mcmcmc.sampler.tuning_checkpoint import compute_move_digest, pack_tuning, restore_tuning
from mcmcmc.samples import Draws
from mcmcmc.spec.analysis import Analysis

_FIRST_SELF_CHECK_WINDOW, _MAX_INTERVAL_DOUBLINGS = 15, 5
_RUN_STATE_FIELDS = {
    "rung_of": "level_by_chain",
    "chain_at": "chain_by_level",
    "swap_sums": "swap_sums",
    "swap_counts": "swap_counts",
    "journeys": "replica_directions",
    "generation": "generation",
    "round_trips": "round_trip_count",
}
"""Fields of `RunState`, by checkpoint key."""


def pack_stage(stage: Stage) -> np.ndarray:
    """Return `stage` as a checkpoint array."""
    return np.frombuffer(json.dumps(vars(stage)).encode(), np.uint8)


def build_ensembles(
    analysis: Analysis,
    local_chains: Mapping[int, range],
    communicator: RunCommunicator | None = None,
    checkpoints: Mapping[int, Checkpoint] | None = None,
    shard: SiteShard | None = None,
) -> dict[int, "Ensemble"]:
    """Return this process's ensemble for each run, and load all the compiled code that they need.

    `local_chains` gives the indices of this process's chains, by run. `checkpoints`, if given, are by run and in the
    present form. Processes that hold another `shard` of the same chains' sites must make all the same calls.
    """
    builder, plan = StateBuilder(analysis, shard), make_plan(analysis)
    run_rounds.load()
    return {
        run: Ensemble(builder, plan, run, chains, communicator, checkpoints[run] if checkpoints else None)
        for run, chains in local_chains.items()
    }


class Ensemble:
    """Advances, adapts and checkpoints the chains of one run.

    Every method is collective: all processes of the run must call it, and all get the same result. Results do not
    depend on the placement of chains or on where batches end. Adaptation and self-checks happen at fixed generations,
    and every sum over processes is exact, because its terms are integers or are zero in all processes but one.
    """

    def __init__(
        self,
        builder: StateBuilder,
        plan: Plan,
        run: int,
        local_chains: range,
        communicator: RunCommunicator | None,
        checkpoint: Checkpoint | None,
    ) -> None:
        analysis = builder.analysis
        self._builder, self._plan, self._run, self._local_chains = builder, plan, run, local_chains
        self._communicator = communicator or SingleProcess()
        self._stream = RandomStream(analysis.seed, run)
        parameter_layout = ParameterLayout(analysis.parameters)
        self._recorder = Recorder(analysis, plan)
        self._run_state = RunState(
            states=[],
            first_chain=local_chains.start,
            levels=make_temperature_levels(plan, 2 * builder.taxon_count - 3, analysis.heat, builder.state_counts),
            warmup_cumulative_weights=compute_cumulative_weights(plan.get_move_weights(warming_up=True)),
            cumulative_weights=compute_cumulative_weights(plan.get_move_weights(warming_up=False)),
            level_by_chain=np.arange(plan.chains, dtype=np.int32),
            chain_by_level=np.arange(plan.chains, dtype=np.int32),
            random=self._stream.random,
            swap_interval=plan.swap_interval,
            steps_per_generation=plan.steps_per_generation,
            cold_level=plan.bridge_count,
            swap_terms=np.zeros((plan.chains, UNSUPPORTED_SPLITS + 1)),
            swap_sums=np.zeros(plan.chains - 1),
            swap_counts=np.zeros(plan.chains - 1),
            replica_directions=np.zeros(plan.chains, np.int32),
            trace=np.zeros((0, plan.chains, parameter_layout.coordinate_count + 2)),
            warmup_trees=allocate_warmup_trees(analysis, plan),
            sample_buffer=self._recorder.buffer,
            subchains=make_subchains(plan),
        )
        self._adapter = StageAdapter(analysis, plan, self._run_state, self._communicator)
        if checkpoint is None:
            self._build_chains(plan.float_bits, [None] * len(local_chains))
        else:
            self._restore_checkpoint(checkpoint)

    @property
    def generation(self) -> int:
        return self._run_state.generation

    def _build_chains(self, float_bits: int, checkpoints: list[Checkpoint | None]) -> None:
        """Build the local chains with precision `float_bits`, each from its checkpoint or, for None, from a new start.

        Every second chain has a perturbed start, as has every chain that restarts after generation 0.
        """
        # Release any earlier chains first, so that the peak memory does not double.
        self.chains: list[Chain] = []
        self._run_state.states = []
        pools = self._builder.make_pools(float_bits, len(self._local_chains))
        self._float_bits, restart_key = float_bits, [self.generation] if self.generation else []
        self.chains = [
            Chain(
                self._builder,
                (self._run, index, *restart_key),
                float_bits,
                pools,
                checkpoint,
                is_perturbed=bool(restart_key or (self._run + index) % 2),
            )
            for index, checkpoint in zip(self._local_chains, checkpoints, strict=True)
        ]
        self._run_state.states = [chain_index.state for chain_index in self.chains]
        self._adapter.proposals.install_proposal_table()

    def set_stage(self, stage: Stage) -> None:
        """Begin `stage` of adaptation, which starts at the present generation, unless it is the present stage."""
        if stage == self._adapter.stage:
            return
        ends_idling = self._adapter.stage.heated_chains == "idle" and stage.heated_chains != "idle"
        if ends_idling or stage.heated_chains == "exploring":
            self._copy_cold_chain()
        if stage.heated_chains == "restarted":
            self._restart_other_chains(self._run_state.chain_by_level[0])
        elif stage.heated_chains == "exploring":
            self._restart_topologies()
        self._adapter.begin_stage(stage, has_new_chains=ends_idling or stage.heated_chains == "restarted")

    def _copy_cold_chain(self) -> None:
        """Give every chain the cold chain's state, and idle levels its step sizes. Each keeps its random stream."""
        checkpoints = [chain.make_checkpoint() for chain in self.chains]
        cold_checkpoint = self._gather_checkpoints(checkpoints)[self._run_state.chain_by_level[0]]
        self._build_chains(self._float_bits, [cold_checkpoint | {"stream": chain["stream"]} for chain in checkpoints])
        cold_level, *heated_levels = self._run_state.levels
        for level in heated_levels if self._adapter.stage.heated_chains == "idle" else ():
            for move, cold_move in zip(level.moves, cold_level.moves, strict=True):
                move.step_size = cold_move.step_size

    def _gather_checkpoints(self, local_checkpoints: list[Checkpoint]) -> list[Checkpoint]:
        """Return the checkpoints of all the run's chains, given this process's `local_checkpoints`."""
        return [item for checkpoints in self._communicator.all_gather(local_checkpoints) for item in checkpoints]

    def _restart_other_chains(self, kept_index: int) -> None:
        """Give every chain a new start, except the one with `kept_index`."""
        checkpoints = [
            chain.make_checkpoint() if index == kept_index else None
            for index, chain in zip(self._local_chains, self.chains, strict=True)
        ]
        self._build_chains(self._float_bits, checkpoints)

    def _restart_topologies(self) -> None:
        """Make chain 0 cold. Give the others new trees, with its parameters and its lengths of the shared splits.

        Keeping one chain throughout, at whatever level swaps left it, means that no restart takes a run off its peak.
        """
        self._restart_other_chains(0)
        run_state, first_state = self._run_state, self.chains[0].state
        run_state.chain_by_level[:] = run_state.level_by_chain[:] = range(self._plan.chains)
        variables = first_state.parameters.coordinates, first_state.split_indices[0].keys, first_state.tree.length[0]
        coordinates, keys, lengths = self._communicator.all_gather(variables)[0]
        for state in (chain.state for index, chain in zip(self._local_chains, self.chains, strict=True) if index):
            _, edges, source_edges = np.intersect1d(state.split_indices[0].keys, keys, return_indices=True)
            state.tree.length[0, edges] = state.tree.stored_length[0, edges] = lengths[source_edges]
            state.parameters.coordinates[:] = coordinates
            recompute_state(state)

    def advance_to(self, end_generation: int, interval: int, with_warmup: bool = False) -> Draws:
        """Run to `end_generation`, and return the cold chain's samples, one per `interval` generations.

        Those from warm-up are omitted unless `with_warmup`.
        """
        run_state, stage = self._run_state, self._adapter.stage
        self._recorder.reset_buffer(max(end_generation - self.generation, 0) // interval + 1, interval)
        swap_terms = run_state.swap_terms.ravel()
        while self.generation < end_generation:
            self_check_interval, is_adapting = self._get_self_check_interval(), self.generation < stage.end
            stepping_stones = self._adapter.stepping_stones if is_adapting else None
            end = min(end_generation, (self.generation // self_check_interval + 1) * self_check_interval)
            if is_adapting:
                stride = stepping_stones.record_interval if stepping_stones else stage.window_length
                end = min(end, self.generation + stride - (self.generation - stage.start) % stride)
            while run_rounds(run_state, end):
                self._communicator.all_reduce(swap_terms)
            if stepping_stones:
                for index, chain in zip(self._local_chains, self.chains, strict=True):
                    stepping_stones.record_state(end, run_state.level_by_chain[index], chain.state)
            if is_adapting and (end - stage.start) % stage.window_length == 0:
                self._end_window()
            if end % self_check_interval == 0:
                self._verify_chains()
        draws = merge_draws(self._communicator.all_gather(self._recorder.get_draws()))
        return draws if with_warmup else draws.select_rows(np.flatnonzero(draws.generations > stage.warmup_end))

    def _end_window(self) -> None:
        """Adapt at the end of a window, and make any change to the chains that the stage calls for."""
        analysis, stage = self._builder.analysis, self._adapter.stage
        if analysis.time and self._adapter.window_count < SEARCH_WINDOW_COUNT and self.generation < stage.warmup_end:
            active_count = (1 if stage.heated_chains == "idle" else self._plan.chains) - self._local_chains.start
            search_parameters(analysis, self.chains[: max(active_count, 0)])
        self._adapter.end_window()
        if stage.restarts_topologies_at(self.generation):
            self._restart_topologies()

    def _get_self_check_interval(self) -> int:
        """Return the generations between self-checks. The interval grows, since errors show early and checks are
        slow.
        """
        first_interval = _FIRST_SELF_CHECK_WINDOW * self._plan.window_length
        return first_interval << min(
            max(self.generation // first_interval, 1).bit_length() - 1, _MAX_INTERVAL_DOUBLINGS
        )

    def _verify_chains(self) -> None:
        """Recompute every chain from scratch, and switch the run to float64 if float32 is too inaccurate in any."""
        if not all(self._communicator.all_gather(all([chain.verify_state() for chain in self.chains]))):
            self._build_chains(64, [chain.make_checkpoint() for chain in self.chains])

    def make_checkpoint(self) -> Checkpoint:
        """Return all that the run needs to continue exactly, with any placement of its chains."""
        run_state = self._run_state
        chains = self._gather_checkpoints([chain.make_checkpoint() for chain in self.chains])
        return {
            **{f"chain.{field}": np.array([chain[field] for chain in chains]) for field in chains[0]},
            **{key: np.array(getattr(run_state, field)) for key, field in _RUN_STATE_FIELDS.items()},
            **pack_tuning(self._plan, run_state.levels),
            "powers": np.array([level.power for level in run_state.levels]),
            "stage": pack_stage(self._adapter.stage),
            **self._adapter.make_checkpoint(),
            "moves": np.array(compute_move_digest(self._plan)),
            "stream": self._stream.state,
        }

    def _restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        run_state = self._run_state
        chain_arrays = {
            key.removeprefix("chain."): value for key, value in checkpoint.items() if key.startswith("chain.")
        }
        self._build_chains(
            int(chain_arrays["float_bits"][0]),
            [{key: value[chain] for key, value in chain_arrays.items()} for chain in self._local_chains],
        )
        for key, field in _RUN_STATE_FIELDS.items():
            setattr(run_state, field, np.array(checkpoint[key]))
        for level, power in zip(run_state.levels, checkpoint["powers"], strict=True):
            level.power = power
        restore_tuning(self._plan, run_state.levels, checkpoint)
        self._stream.state = checkpoint["stream"]
        stage = Stage(**json.loads(checkpoint["stage"].tobytes()))
        self._adapter.restore_checkpoint(checkpoint, stage, self._local_chains)

    def get_statistics(self) -> dict[str, Any]:
        """Return the cold chain's move counts and the swap statistics, since the last adaptation."""
        run_state, cold_level = self._run_state, self._plan.bridge_count
        powers = [level.power for level in run_state.levels]
        swap_rates = (run_state.swap_sums / np.maximum(run_state.swap_counts, 1)).tolist()
        return {
            "moves": [
                {
                    "name": planned_move.name,
                    "tunable": (planned_move.spec.target_acceptance or 0) >= 0.25,
                    "at_step_limit": move.step_size >= planned_move.spec.step_limits[1],
                    "proposed": counts[PROPOSED],
                    "accepted": counts[ACCEPTED],
                    "work": counts[OPERATIONS],
                }
                for planned_move, move, counts in zip(
                    self._plan.schedule,
                    run_state.levels[cold_level].moves,
                    self._adapter.sum_move_counts()[cold_level].tolist(),
                    strict=True,
                )
            ],
            "powers": powers[cold_level:],
            "swap_rates": swap_rates[cold_level:],
            **(
                {"stones": {"powers": powers[: cold_level + 1], "swap_rates": swap_rates[:cold_level]}}
                if cold_level
                else {}
            ),
            "round_trips": run_state.round_trip_count,
            "rest": 1 if self._adapter.stage.heated_chains == "idle" else run_state.heated_chain_period,
            "float_bits": self._float_bits,
        }
