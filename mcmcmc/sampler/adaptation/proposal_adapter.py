"""Adapt one run's proposals to its warm-up trees: the proposal table, the move weights and the heated chain period."""

import numpy as np

from mcmcmc.jit.arrays import Floats, Floats3, Floats4
from mcmcmc.sampler.adaptation.clade_statistics import build_clade_table, merge_nodes
from mcmcmc.sampler.adaptation.move_weights import choose_heated_chain_period, choose_move_weights
from mcmcmc.sampler.adaptation.split_statistics import SplitStatistics, allocate_warmup_trees, is_complete
from mcmcmc.sampler.build import Checkpoint
from mcmcmc.sampler.plan import Plan, compute_cumulative_weights
from mcmcmc.sampler.rounds import RunState
from mcmcmc.spec.analysis import Analysis
from mcmcmc.tree.clade_table import make_empty_clade_table
from mcmcmc.tree.split_index import make_empty_table, reindex_splits

_FIRST_TABLE_WINDOW = 10
_INITIAL_TIME_TREE_UNCERTAINTY = 0.15
"""The weights of a time tree's regrafts assume that most are skipped, also before there is a table."""
_RUN_STATE_FIELDS = {"rest": "heated_chain_period", "thresholds": "cumulative_weights"}
"""Fields of `RunState`, by checkpoint key."""
_STATISTICS_FIELDS = {"experience.splits": "splits", "experience.ends": "tripartitions", "experience.totals": "totals"}
"""Fields of `SplitStatistics`, by checkpoint key."""


def make_initial_adapter_checkpoint(analysis: Analysis, plan: Plan) -> Checkpoint:
    """Return the checkpoint arrays of a `ProposalAdapter` that has not yet adapted anything."""
    return {
        "window_sightings": allocate_warmup_trees(analysis, plan),
        "rest": np.array(1),
        "thresholds": compute_cumulative_weights(plan.get_move_weights(warming_up=False)),
        "nodes": np.zeros((0, 2)),
        **_pack_split_statistics(SplitStatistics()),
    }


def _pack_split_statistics(statistics: SplitStatistics) -> Checkpoint:
    return {key: getattr(statistics, field) for key, field in _STATISTICS_FIELDS.items()}


class ProposalAdapter:
    """Adapts a `RunState`. It does nothing unless `adapts_to_splits` holds for the analysis.

    The arrays passed to its methods must be sums over all processes of the run.
    """

    def __init__(self, analysis: Analysis, plan: Plan, run_state: RunState) -> None:
        self._analysis, self._plan, self._run_state = analysis, plan, run_state
        self._statistics, self._table = SplitStatistics(), make_empty_table()
        self._nodes, self._clades = np.zeros((0, 2)), make_empty_clade_table()
        if analysis.time:
            self._table.split_uncertainty[:] = _INITIAL_TIME_TREE_UNCERTAINTY

    def adapt_proposals(self, warmup_trees: Floats4, operation_counts: Floats, trace: Floats3) -> None:
        """Adapt at the end of a warm-up window.

        `warmup_trees` and each move's `operation_counts` are those of the window. `trace` covers the later half of the
        rounds so far. While the heated chains are idle, both arrays have only the cold chain.
        """
        if is_complete(warmup_trees):
            powers = np.array([level.power for level in self._run_state.levels])
            self._statistics.add_trees(warmup_trees, None if self._analysis.time else powers)
            if "clade-redraw" in self._plan.moves:
                self._nodes = merge_nodes(self._nodes, warmup_trees, self._statistics)
            self._rebuild_table()
            if self._run_state.generation == self._run_state.stage_end and warmup_trees.shape[1] == self._plan.chains:
                self._choose_weights_and_period(operation_counts, trace)

    def install_proposal_table(self) -> None:
        """Give the proposal table to this process's chains."""
        for state in self._run_state.states:
            for split_index in state.split_indices:
                split_index.table, split_index.clades = self._table, self._clades
                reindex_splits(split_index)

    def _rebuild_table(self) -> None:
        is_due = self._run_state.generation >= _FIRST_TABLE_WINDOW * self._plan.window_length
        if is_due and len(self._statistics.splits):
            self._table = self._statistics.build_proposal_table(favors_slow_splits=self._analysis.time is not None)
            self._clades = build_clade_table(self._nodes, self._statistics)
            self.install_proposal_table()

    def _choose_weights_and_period(self, operation_counts: Floats, trace: Floats3) -> None:
        """Adapt the period only if `heat` and `chains` are unset, and the weights only if `move_weights` is unset."""
        run_state, powers = self._run_state, np.array([level.power for level in self._run_state.levels])
        if self._plan.adapts_heated_chain_period:
            run_state.heated_chain_period = choose_heated_chain_period(self._statistics, powers)
        if not self._analysis.move_weights:
            weights = choose_move_weights(
                self._plan,
                operation_counts,
                trace,
                self._statistics,
                powers,
                run_state.heated_chain_period,
                self._analysis.time is not None,
            )
            run_state.cumulative_weights = compute_cumulative_weights(weights)

    def make_checkpoint(self, warmup_trees: Floats4) -> Checkpoint:
        """Return the adapter's checkpoint arrays. The proposal table is omitted, as it follows from the statistics."""
        return {
            "window_sightings": warmup_trees,
            "nodes": self._nodes,
            **{key: np.array(getattr(self._run_state, field)) for key, field in _RUN_STATE_FIELDS.items()},
            **_pack_split_statistics(self._statistics),
        }

    def restore_checkpoint(self, checkpoint: Checkpoint, local_chains: range) -> None:
        """Restore `checkpoint` for the `local_chains`. The run state must already have its generation and states."""
        for key, field in _RUN_STATE_FIELDS.items():
            setattr(self._run_state, field, np.array(checkpoint[key]))
        for key, field in _STATISTICS_FIELDS.items():
            setattr(self._statistics, field, np.array(checkpoint[key]))
        if "clade-redraw" in self._plan.moves:
            self._nodes = np.array(checkpoint["nodes"])
        self._run_state.warmup_trees[: len(checkpoint["window_sightings"]), local_chains] = checkpoint[
            "window_sightings"
        ][:, local_chains]
        self._rebuild_table()
