"""What one run records during a stage of adaptation, and how it adapts at the end of each window."""

import math

import numpy as np

from mcmcmc.jit.arrays import Floats
from mcmcmc.sampler.adaptation.move_weights import MAX_HEATED_CHAIN_PERIOD
from mcmcmc.sampler.adaptation.proposal_adapter import ProposalAdapter
from mcmcmc.sampler.adaptation.split_statistics import allocate_warmup_trees
from mcmcmc.sampler.adaptation.stage import WARMUP_WINDOW_COUNT, Stage, make_first_stage
from mcmcmc.sampler.adaptation.tuning import SWAP_RATE, fit_blocks, tune_ladder, tune_step_sizes
from mcmcmc.sampler.build import Checkpoint
from mcmcmc.sampler.communicator import RunCommunicator, sum_over_processes
from mcmcmc.sampler.plan import Plan
from mcmcmc.sampler.rounds import RunState
from mcmcmc.sampler.step import OPERATIONS
from mcmcmc.sampler.stepping_stone.path import FITTING_WINDOW_COUNT, SteppingStonePath
from mcmcmc.spec.analysis import Analysis

_BOOSTED_SWAP_RATE_FACTOR = 0.65
_IDLE_PERIOD = 2**30
"""A period of the heated chains, in rounds, that no job reaches."""


class StageAdapter:
    """Adapts a `RunState` in its present `stage`. `window_count` counts the windows since the chains last started.

    Every method is collective over the processes of `communicator`.
    """

    def __init__(self, analysis: Analysis, plan: Plan, run_state: RunState, communicator: RunCommunicator) -> None:
        self._analysis, self._plan, self._run_state, self._communicator = analysis, plan, run_state, communicator
        self.stage, self.window_count = make_first_stage(plan.warmup), 0
        self.proposals = ProposalAdapter(analysis, plan, run_state)
        self.stepping_stones = SteppingStonePath(analysis, plan, run_state.levels) if plan.bridge_count else None
        self._allocate_stage(self.stage)

    def begin_stage(self, stage: Stage, has_new_chains: bool) -> None:
        """Begin `stage` at the present generation. The trace restarts after a gap, or if the run `has_new_chains`."""
        run_state = self._run_state
        if has_new_chains or self.stage.end != stage.start:
            run_state.trace, run_state.trace_start = run_state.trace[:0], stage.start // self._plan.swap_interval
        if stage.heated_chains == "restarted":
            self.window_count = 0
        run_state.heated_chain_period = _IDLE_PERIOD if stage.heated_chains == "idle" else 1
        self._allocate_stage(stage)

    def _allocate_stage(self, stage: Stage) -> None:
        """Give the run state the generations of `stage`, and the arrays that it records. The trace is retained."""
        run_state, round_length, self.stage = self._run_state, self._plan.swap_interval, stage
        run_state.warmup, run_state.stage_end = stage.warmup_end, stage.end
        run_state.rounds_per_window = stage.window_length // round_length
        # The first half of an exploring window is the burn-in of the restarted chains.
        recorded_round_count = run_state.rounds_per_window // (2 if stage.heated_chains == "exploring" else 1)
        run_state.warmup_trees = allocate_warmup_trees(self._analysis, self._plan, recorded_round_count)
        trace, run_state.trace_start = self._get_recent_trace(), self._get_first_recent_round()
        new_row_count = max(stage.end // round_length - run_state.trace_start - len(trace), 0)
        run_state.trace = np.pad(trace, ((0, new_row_count), (0, 0), (0, 0)))

    def _get_first_recent_round(self) -> int:
        midpoint = (self.stage.warmup_start + self._run_state.generation) // self._plan.swap_interval // 2
        return max(self._run_state.trace_start, midpoint)

    def _get_recent_trace(self) -> Floats:
        """Return this process's trace of the later half of the rounds since warm-up began, back to any gap."""
        run_state = self._run_state
        trace = run_state.trace[: run_state.generation // self._plan.swap_interval - run_state.trace_start]
        return trace[self._get_first_recent_round() - run_state.trace_start :]

    def _sum_over_processes(self, array: np.ndarray) -> np.ndarray:
        return sum_over_processes(self._communicator, array)

    def sum_move_counts(self) -> np.ndarray:
        """Return the run's move counts since the last adaptation, as [level, move, column]."""
        return self._sum_over_processes(np.array([level.move_counts for level in self._run_state.levels]))

    def end_window(self) -> None:
        """Adapt the moves and the powers to the window that ends at the present generation."""
        self.window_count += 1
        run_state, stage, window = self._run_state, self.stage, self.window_count
        stepping_stones, cold_level = self.stepping_stones, self._plan.bridge_count
        active_chains = slice(1 if stage.heated_chains == "idle" else None)
        # Once the reference is fitted, it shares the moves' fits, which must stay fixed. Step tuning then restarts.
        is_reference_fitted = stepping_stones is not None and window > FITTING_WINDOW_COUNT
        trace = self._sum_over_processes(self._get_recent_trace()[:, active_chains])
        move_counts = self.sum_move_counts()
        # After a gap in the trace, the earlier fits are better until half of the stage is recorded.
        min_length = min(run_state.generation - stage.warmup_start, stage.length) / 2
        has_enough_trace = len(trace) * self._plan.swap_interval >= min_length
        if has_enough_trace and not is_reference_fitted:
            fit_blocks(run_state.levels, self._plan, trace)
        for level, level_counts in zip(run_state.levels, move_counts, strict=True):
            tune_step_sizes(level, self._plan, level_counts, window - FITTING_WINDOW_COUNT * is_reference_fitted)
            level.move_counts[:] = 0
        # During burn-in, swap rates show only which chain has the higher likelihood so far.
        if window > WARMUP_WINDOW_COUNT // 5:
            if stage.heated_chains not in ("idle", "exploring"):
                tune_ladder(
                    run_state.levels[cold_level:],
                    run_state.swap_sums[cold_level:],
                    run_state.swap_counts[cold_level:],
                    self._analysis.heat,
                    window,
                    SWAP_RATE * _BOOSTED_SWAP_RATE_FACTOR**stage.heating_boost,
                )
            warmup_trees = self._sum_over_processes(run_state.warmup_trees[:, active_chains])
            self.proposals.adapt_proposals(warmup_trees, move_counts[:, :, OPERATIONS].sum(axis=0), trace)
            is_final_window = run_state.generation == stage.end
            if stage.heated_chains == "exploring" and is_final_window and self._plan.adapts_heated_chain_period:
                # The splits of the abandoned starts would count as slow ones that need heating.
                run_state.heated_chain_period = MAX_HEATED_CHAIN_PERIOD
            run_state.heated_chain_period = math.ceil(run_state.heated_chain_period / 2**stage.heating_boost)
        if stepping_stones and window == FITTING_WINDOW_COUNT:
            stepping_stones.fit_reference(self._sum_over_processes(stepping_stones.warmup_trees))
        elif stepping_stones and is_reference_fitted:
            stepping_stones.respace_powers(run_state.swap_sums[:cold_level] / run_state.swap_counts[:cold_level])
        run_state.swap_sums[:] = run_state.swap_counts[:] = run_state.round_trip_count = 0

    def make_checkpoint(self) -> Checkpoint:
        """Return the checkpoint arrays of all that the run has recorded and learned, except the moves' tuning."""
        run_state, stepping_stones = self._run_state, self.stepping_stones
        row_limit = None if run_state.generation <= self.stage.end else 0
        checkpoint = {
            "tallies": self.sum_move_counts(),
            # Later fits use only the rounds from this one on.
            "trace_start": np.array(self._get_first_recent_round()),
            "trace": self._sum_over_processes(self._get_recent_trace()[:row_limit]),
            "windows": np.array(self.window_count),
            **self.proposals.make_checkpoint(self._sum_over_processes(run_state.warmup_trees[:row_limit])),
        }
        if stepping_stones:
            checkpoint |= stepping_stones.make_checkpoint(self._sum_over_processes(stepping_stones.warmup_trees))
        return checkpoint

    def restore_checkpoint(self, checkpoint: Checkpoint, stage: Stage, local_chains: range) -> None:
        """Restore `checkpoint`, which was made in `stage`. The run state must already have its generation and states.

        Only the process whose `local_chains` start at 0 takes the run's totals, so that their sums are restored.
        """
        run_state, is_first_process = self._run_state, local_chains.start == 0
        if self.stepping_stones:
            self.stepping_stones.restore_checkpoint(checkpoint, is_first_process)
        run_state.trace = checkpoint["trace"] * is_first_process
        run_state.trace_start, self.window_count = int(checkpoint["trace_start"]), int(checkpoint["windows"])
        self._allocate_stage(stage)
        if is_first_process:
            for level, level_counts in zip(run_state.levels, checkpoint["tallies"], strict=True):
                level.move_counts[:] = level_counts
        self.proposals.restore_checkpoint(checkpoint, local_chains)
