"""Loading of an analysis, with checks that its limits let the job terminate and produce samples."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mcmcmc.config.loading import FilePath, LoadedAnalysis, load_analysis
from mcmcmc.errors import InputError

_MIN_SAMPLES_PER_RUN = 100
MIN_TOLERANCE = 1e-6
"""A standard error of this size takes about 10^12 samples."""


def load_with_limits(
    data: FilePath | Sequence[FilePath], config: FilePath | None = None, **options: Any
) -> LoadedAnalysis:
    """Call `load_analysis` with `data`, `config` and `options`, and validate the stopping conditions.

    Settings under which the job would never end raise InputError. A MrBayes block's short `ngen` is increased.
    """
    try:
        loaded = load_analysis(data, config, **options)
    except MemoryError:
        raise InputError("there is not enough memory to read the data. Give the job more memory.") from None
    loaded.settings.require_stopping_condition()
    for name, value in (("precision", loaded.settings.precision), ("error", loaded.settings.error)):
        if value is not None and value < MIN_TOLERANCE:
            raise InputError(f"--{name} is {value:g}, which no run could reach. Give at least {MIN_TOLERANCE:g}.")
    return _extend_block_limit(loaded) if loaded.has_block_limit else loaded


def _extend_block_limit(loaded: LoadedAnalysis) -> LoadedAnalysis:
    """Return `loaded` with its MrBayes block's `ngen` increased, if necessary, to leave samples after warm-up.

    MrBayes samples from the first generation, so a block can have an `ngen` shorter than mcmcmc's warm-up.
    """
    from mcmcmc.sampler.plan import make_plan

    plan, generations = make_plan(loaded.analysis), loaded.settings.generations or 0
    min_generations = plan.warmup + _MIN_SAMPLES_PER_RUN * plan.swap_interval
    if generations >= min_generations:
        return loaded
    notice = (
        f"ngen={generations} is raised to {min_generations:,} generations, which gives {_MIN_SAMPLES_PER_RUN} samples "
        f"per run if warm-up ends after {plan.warmup:,}. --generations sets an exact limit."
    )
    alignment = replace(loaded.analysis.alignment, notices=(*loaded.notices, notice))
    return replace(
        loaded,
        settings=loaded.settings.model_copy(update={"generations": min_generations}),
        analysis=replace(loaded.analysis, alignment=alignment),
    )
