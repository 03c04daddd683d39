"""The stepping stones of a marginal likelihood: the temperature levels from the reference, level 0, to the posterior.

The level with power b has the target (likelihood * prior)^b * reference^(1 - b). In the first half of warm-up all these
levels sample the posterior, and the reference distribution is fitted to their samples. In the second half they take
their separate powers, whose spacing is then tuned.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from mcmcmc.jit.arrays import Floats, Floats3
from mcmcmc.models.state import State
from mcmcmc.moves.move_spec import has_free_lengths
from mcmcmc.sampler.adaptation.stage import WARMUP_WINDOW_COUNT
from mcmcmc.sampler.build import Checkpoint
from mcmcmc.sampler.plan import TREES_PER_WINDOW, Plan
from mcmcmc.sampler.step import TemperatureLevel
from mcmcmc.sampler.stepping_stone.design import (
    count_prior_path_dimensions,
    list_reference_parameters,
    samples_trees_from_prior,
)
from mcmcmc.sampler.stepping_stone.reference import compute_log_reference_ratio, draw_reference_state
from mcmcmc.sampler.stepping_stone.reference_fit import FittedArrays, TreeFitter, make_reference
from mcmcmc.sampler.stepping_stone.time_fit import TimeTreeFitter
from mcmcmc.sampler.stepping_stone.unrooted_fit import UnrootedFitter
from mcmcmc.spec.analysis import Analysis

FITTING_WINDOW_COUNT = WARMUP_WINDOW_COUNT // 2
_BURN_IN_WINDOW_COUNT = FITTING_WINDOW_COUNT // 2
_RESPACING_EXPONENT = 0.5
"""Damps each correction of the spacing, because the swap rates of one window are noisy."""
_CHECKPOINT_PREFIX = "reference."
_CHECKPOINT_NAMES = {"log_split_probabilities": "log_shares"}
"""The fitted fields whose name in a checkpoint differs from their own."""


class SteppingStonePath:
    """Fits the reference distribution, and sets the powers of the stepping-stone levels.

    `warmup_trees` is [record, level, flattened table of the `TreeFitter`], and holds only the trees of this process's
    chains. They are recorded every `record_interval` generations.
    """

    def __init__(self, analysis: Analysis, plan: Plan, levels: Sequence[TemperatureLevel]) -> None:
        self._analysis, self._levels = analysis, levels[: plan.bridge_count + 1]
        self._tree_fitter: TreeFitter = TimeTreeFitter(analysis) if analysis.time else UnrootedFitter(analysis)
        self._fitted_arrays: FittedArrays = {}
        self.record_interval = plan.window_length // TREES_PER_WINDOW
        record_count = (FITTING_WINDOW_COUNT - _BURN_IN_WINDOW_COUNT) * TREES_PER_WINDOW
        is_tree_fitted = not samples_trees_from_prior(analysis) if analysis.time else has_free_lengths(analysis)
        self.warmup_trees = np.zeros(
            (record_count * is_tree_fitted, len(self._levels), math.prod(self._tree_fitter.table_shape))
        )
        reference_parameters = list_reference_parameters(analysis)
        parameter_by_walk = {
            index: move.target.parameters[0] for index, move in enumerate(plan.schedule) if move.spec.is_random_walk
        }
        self._normals = {
            analysis.free_parameters.index(parameter): self._levels[-1].moves[index]
            for index, parameter in parameter_by_walk.items()
            if parameter in reference_parameters
        }
        fitted_parameters = [
            *reference_parameters,
            *(analysis.time.parameters if analysis.time and is_tree_fitted else ()),
        ]
        self._prior_walk_indices = [
            index for index, parameter in parameter_by_walk.items() if parameter not in fitted_parameters
        ]
        compute_log_reference_ratio.load()
        draw_reference_state.load()

    def record_state(self, generation: int, level_index: int, state: State) -> None:
        """Record the `state` of the chain at `level_index`, if the reference is fitted to this `generation`."""
        record_index = generation // self.record_interval - _BURN_IN_WINDOW_COUNT * TREES_PER_WINDOW - 1
        if (
            generation % self.record_interval == 0
            and 0 <= record_index < len(self.warmup_trees)
            and level_index < len(self._levels)
        ):
            self.warmup_trees[record_index, level_index] = self._tree_fitter.tabulate_state(state).ravel()

    def fit_reference(self, warmup_trees: Floats3) -> None:
        """Fit the reference to the `warmup_trees` of all processes, and give the levels their initial powers.

        If some dimensions start from their prior, the precision grows in proportion to the power, so the spacing is
        geometric.
        """
        tables = warmup_trees.reshape(-1, *self._tree_fitter.table_shape) if len(warmup_trees) else None
        self._install_reference({} if tables is None else self._tree_fitter.fit_arrays(tables))
        power_ratio = self._analysis.alignment.total_site_count if count_prior_path_dimensions(self._analysis) else 1
        self._set_powers(np.expm1(np.linspace(0, math.log1p(power_ratio), len(self._levels))) / power_ratio)

    def respace_powers(self, swap_rates: Floats) -> None:
        """Move the powers toward equal thermodynamic lengths, given the `swap_rates` of adjacent levels.

        Across a thermodynamic length d, normally distributed log ratios give the swap rate erfc(d / 2).
        """
        lengths = np.array([-NormalDist().inv_cdf(rate / 2) for rate in np.clip(swap_rates, 0.01, 0.9)])
        distances = np.append(0, np.cumsum(lengths**_RESPACING_EXPONENT))
        powers = np.array([level.power for level in self._levels])
        even_distances = np.linspace(0, distances[-1], len(distances))
        self._set_powers(np.exp(np.interp(even_distances, distances, np.log(powers + powers[1]))) - powers[1])

    def _set_powers(self, powers: Floats) -> None:
        """Set the levels' `powers`, and widen the random walks of parameters whose reference is their prior.

        Such a walk widens as the power falls, up to a scale of about 1 in its coordinates.
        """
        powers[0], powers[-1] = 0, 1
        for level, power in zip(self._levels, powers, strict=True):
            level.power, level.reference_power = power, 1 - power
            for index in self._prior_walk_indices:
                factor = self._levels[-1].moves[index].cholesky_factor
                level.moves[index].cholesky_factor[:] = factor / min(1, max(math.sqrt(power), np.abs(factor).max()))

    def _install_reference(self, fitted_arrays: FittedArrays) -> None:
        """Give the levels the reference with these `fitted_arrays`, which are empty if the tree keeps its prior."""
        self._fitted_arrays, self.warmup_trees = fitted_arrays, self.warmup_trees[:0]
        trees = [self._tree_fitter.make_tree_reference(fitted_arrays)] if fitted_arrays else []
        reference = make_reference(trees, self._normals)
        for level in self._levels:
            level.references = [reference]
        self._levels[0].is_reference_level = bool(trees)

    def make_checkpoint(self, warmup_trees: Floats3) -> Checkpoint:
        """Return the path's checkpoint arrays, given the `warmup_trees` of all processes."""
        return {"sightings": warmup_trees} | {
            _CHECKPOINT_PREFIX + _CHECKPOINT_NAMES.get(field, field): array
            for field, array in self._fitted_arrays.items()
        }

    def restore_checkpoint(self, checkpoint: Checkpoint, is_first_process: bool) -> None:
        """Restore `checkpoint`, after the levels' powers and tuning. Only the first process takes the recorded trees.

        Whether the tree is fitted or keeps its prior follows from `checkpoint`, so a run never changes its path.
        """
        if self._levels[0].power == 0:
            field_by_name = {name: field for field, name in _CHECKPOINT_NAMES.items()}
            names = [key.removeprefix(_CHECKPOINT_PREFIX) for key in checkpoint if key.startswith(_CHECKPOINT_PREFIX)]
            self._install_reference(
                {field_by_name.get(name, name): np.array(checkpoint[_CHECKPOINT_PREFIX + name]) for name in names}
            )
            for level in self._levels:
                level.reference_power = 1 - level.power
        else:
            self.warmup_trees = checkpoint["sightings"] * float(is_first_process)
