"""A Markov chain: a state and its random stream, with checkpoints and a self-check."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mcmcmc.errors import RunError
from mcmcmc.jit.arrays import Floats
from mcmcmc.jit.random import RandomStream
from mcmcmc.sampler.build import Checkpoint, StateBuilder, get_state_variables, recompute_state
from mcmcmc.sampler.plan import MAX_FLOAT32_ERROR
from mcmcmc.sampler.starting import choose_starting_variables


class Chain:
    """A new chain, or one that resumes from `checkpoint`. `pools` come from `builder.make_pools`.

    Its `stream` is keyed by the seed and by `stream_key`, the indices of its run and of the chain, so it takes the same
    steps in any process. `is_perturbed` is as for `choose_starting_variables`.
    """

    def __init__(
        self,
        builder: StateBuilder,
        stream_key: tuple[int, ...],
        float_bits: int,
        pools: Sequence[Any],
        checkpoint: Mapping[str, np.ndarray] | None,
        is_perturbed: bool = False,
    ) -> None:
        self._builder, self._float_bits = builder, float_bits
        self.stream = RandomStream(builder.analysis.seed, *stream_key)
        variables = choose_starting_variables(builder, self.stream, is_perturbed) if checkpoint is None else checkpoint
        self.state = builder.build_state(variables, self.stream, float_bits, pools)
        if checkpoint is not None:
            self._restore_checkpoint(checkpoint)
        if not math.isfinite(self.state.log_prior + self.state.log_likelihood):
            raise RunError(
                f"A chain would start at a log prior of {self.state.log_prior:g} and a log likelihood of "
                f"{self.state.log_likelihood:g}, and could never move. Check the priors, fixed values and start values."
            )

    def make_checkpoint(self) -> Checkpoint:
        """The variables, the random stream and the running sums. All other caches can be recomputed exactly."""
        state = self.state
        for mutation_map in state.mutation_maps:
            mutation_map.raise_if_failed()
        return {
            **get_state_variables(state),
            "stream": self.stream.state,
            **{key: sums.copy() for term in state.terms for key, (sums, _) in term.get_running_sums().items()},
            "log_prior": np.array(state.log_prior),
            "log_likelihood": np.array(state.log_likelihood),
            "partition_log_likelihoods": self.sum_partition_log_likelihoods(),
            "float_bits": np.array(self._float_bits),
        }

    def sum_partition_log_likelihoods(self) -> Floats:
        """Each partition's log likelihood, summed over the shards."""
        log_likelihoods = np.zeros(len(self._builder.partitions))
        for engine in self.state.engines:
            log_likelihoods[engine.partition_index] = engine.log_likelihood
        return self._builder.shard.sum_over_shards(log_likelihoods)

    def _restore_checkpoint(self, checkpoint: Mapping[str, np.ndarray]) -> None:
        """Restore the random stream and, unless the precision has changed, the running sums."""
        state = self.state
        self.stream.state = checkpoint["stream"]
        if checkpoint["float_bits"] != self._float_bits:
            return
        for term in state.terms:
            for key, (sums, stored_sums) in term.get_running_sums().items():
                sums[:] = stored_sums[:] = checkpoint[key]
        state.log_prior, state.log_likelihood = float(checkpoint["log_prior"]), float(checkpoint["log_likelihood"])
        for engine in state.engines:
            # The primary shard takes the partition's total. All of its shards re-evaluate in the same generation.
            log_likelihood = checkpoint["partition_log_likelihoods"][engine.partition_index] * engine.is_primary_shard
            engine.log_likelihood = engine.stored_log_likelihood = log_likelihood

    def verify_state(self) -> bool:
        """Recompute the state from scratch, and raise RunError if the running values were wrong.

        Returns whether the chain's precision is still sufficient, which float64 always is.
        """
        state = self.state
        running_log_likelihood, running_log_prior = state.log_likelihood, state.log_prior
        recompute_state(state)
        _require_match("prior", running_log_prior, state.log_prior, 1e-9)
        if self._float_bits == 64:
            _require_match("likelihood", running_log_likelihood, state.log_likelihood, 1e-9)
            return True
        float64_log_likelihood = self._builder.build_state(
            get_state_variables(state), self.stream, 64, self._builder.make_pools(64, 1)
        ).log_likelihood
        if not abs(state.log_likelihood - float64_log_likelihood) <= MAX_FLOAT32_ERROR:
            return False
        # The running value was summed at another virtual root, so it is a second sample of the rounding error.
        if abs(running_log_likelihood - float64_log_likelihood) <= MAX_FLOAT32_ERROR:
            return True
        _require_match("likelihood", running_log_likelihood, float64_log_likelihood, 1e-5)
        return False


def _require_match(quantity: str, running: float, recomputed: float, tolerance: float) -> None:
    """Raise RunError unless the `running` and `recomputed` logs of `quantity` agree to the relative `tolerance`."""
    if not math.isfinite(recomputed) or not math.isclose(
        running, recomputed, rel_tol=tolerance, abs_tol=1000 * tolerance
    ):
        raise RunError(
            f"A self-check failed: a chain's log {quantity} was {running!r}, but is {recomputed!r} when recomputed. "
            "This is a bug in mcmcmc. Please report it, with the run's output directory."
        )
