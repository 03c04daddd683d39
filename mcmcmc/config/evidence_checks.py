"""Reject analyses whose marginal likelihood is undefined or misleading.

Constraints and calibrations are allowed. The prior on unrooted topologies is normalized over the permitted trees, and
the stepping stones of a time tree start from a distribution that has the same total mass as its full prior.
"""

from dataclasses import replace

from mcmcmc.config.settings import SettingError, Settings
from mcmcmc.config.time.defaults import has_data_scaled_default
from mcmcmc.errors import InputError
from mcmcmc.models.time.parameter_spec import strip_epoch_number
from mcmcmc.models.tree_priors.catalogue import get_tree_prior
from mcmcmc.spec.analysis import Analysis, TimeModel


def check_evidence_settings(analysis: Analysis, settings: Settings) -> None:
    """Raise an `InputError` if `analysis` has no data, one chain, or an improper or data-dependent prior."""
    if settings.prior_only:
        raise SettingError("a marginal likelihood needs the data. Remove this setting.", "prior_only")
    if settings.chains == 1:
        raise SettingError("a marginal likelihood needs at least 2. Remove this setting for the default.", "chains")
    for parameter in analysis.parameters:
        if parameter.prior.family == "one-over-x":
            raise InputError(
                f"the 1/x prior of {parameter.name} is improper, so there is no marginal likelihood. "
                "Give it a proper prior, such as a lognormal."
            )
    if analysis.time and (lines := _format_data_scaled_defaults(analysis, analysis.time, settings)):
        raise InputError(
            "these defaults were scaled from the data, so a marginal likelihood would count the data twice. Set "
            "explicit priors in a --config file, in this form:\n\n" + "\n".join(lines)
        )


def _format_data_scaled_defaults(analysis: Analysis, time: TimeModel, settings: Settings) -> list[str]:
    """Return TOML lines for the defaults of `time` that were scaled from the data because `settings` omit them."""
    time_settings = settings.time
    assert time_settings
    taxon_count = len(analysis.alignment.taxa)
    has_root_calibration = any(
        constraint.age is not None and _count_retained_taxa(constraint.taxa, settings) == taxon_count
        for constraint in settings.constraints.values()
    )
    time_lines = []
    if time_settings.root_age is None and time.root_age and not has_root_calibration:
        time_lines.append(f'root_age = "{replace(time.root_age, scaling=None)}"')
    # Setting root_age would make a clock rate that is fixed by default a free parameter, so list it too.
    if time_settings.clock_rate is None and (time.clock_rate.is_free or time_lines):
        time_lines.append(f'clock_rate = "{replace(time.clock_rate.prior, scaling=None)}"')
    if time_settings.cutoff is None and "cutoff" in get_tree_prior(time_settings.tree_prior).settings:
        time_lines.append(f"cutoff = {time.tree_prior.times['size'][-1]:g}")
    prior_lines = [
        f'{parameter.name} = "{replace(parameter.prior, scaling=None)}"'
        for parameter in time.parameters
        if has_data_scaled_default(parameter.name)
        and not {parameter.name, strip_epoch_number(parameter.name)} & set(time_settings.priors)
    ]
    return ["[time]", *time_lines] * bool(time_lines) + ["[time.priors]", *prior_lines] * bool(prior_lines)


def _count_retained_taxa(taxa: tuple[str, ...], settings: Settings) -> int:
    return len(set(taxa) - set(settings.delete))
