"""How the posterior of a time tree in a store of format 1 differs from the present one."""

from mcmcmc.characters.alignment import Alignment
from mcmcmc.config.resolution import list_retained_taxa
from mcmcmc.config.settings import Settings
from mcmcmc.config.time.defaults import has_data_scaled_default
from mcmcmc.config.time.resolution import is_root_fossil_excluded, resolve_time_model
from mcmcmc.config.time.settings import TimeSettings
from mcmcmc.config.time.values import serialize_prior
from mcmcmc.config.topology import resolve_topology
from mcmcmc.spec.analysis import TimeModel

_ROOT_FOSSIL_REASON = (
    "a fossil could be a sampled ancestor at the root, with a probability that depended on the unit of time"
)
_NARROWED_PRIOR_REASON = "default priors narrowed a given prior on a rate, an age or a population size"


def find_time_change(alignment: Alignment, settings: Settings) -> tuple[str, TimeSettings] | None:
    """Return the reason for a change and time settings that state the sampled priors, or None if nothing changed."""
    if settings.time is None:
        return None
    taxon_indices = list_retained_taxa(alignment, settings)
    clades, _ = resolve_topology(settings, alignment.taxa, taxon_indices, [])
    arguments = settings.time, alignment.select_taxa(taxon_indices), clades, alignment.taxa
    present_model, _ = resolve_time_model(*arguments)
    sampled_model, _ = resolve_time_model(*arguments, with_absolute_defaults=True)
    if is_root_fossil_excluded(settings.time, sampled_model.tip_ages, sampled_model.root_age, clades):
        return _ROOT_FOSSIL_REASON, _pin_defaults(settings.time, sampled_model)
    return (
        None
        if present_model == sampled_model
        else (_NARROWED_PRIOR_REASON, _pin_defaults(settings.time, sampled_model))
    )


def _pin_defaults(settings: TimeSettings, model: TimeModel) -> TimeSettings:
    """Return `settings` with an explicit value for each prior of `model` that depends on the data."""
    priors = {
        parameter.name: serialize_prior(parameter.prior)
        for parameter in model.parameters
        if has_data_scaled_default(parameter.name)
    }
    return settings.model_copy(
        update={
            "clock_rate": serialize_prior(model.clock_rate.prior),
            "root_age": model.root_age and serialize_prior(model.root_age),
            "cutoff": model.tree_prior.times.get("size", (None,))[-1],
            "priors": settings.priors | priors,
        }
    )
