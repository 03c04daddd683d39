"""Resolution of the `[time]` settings and the data to a `TimeModel`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.names import format_name_list, match_names
from mcmcmc.config.time.ages import (
    FIXED_ZERO,
    can_fossil_be_root,
    check_calibrations,
    extract_root_calibration,
    list_calibrated_nodes,
    resolve_tip_ages,
)
from mcmcmc.config.time.defaults import TreeScales
from mcmcmc.config.time.relative_defaults import RelativeDefaults, should_use_relative_defaults
from mcmcmc.config.time.settings import TimeSettings
from mcmcmc.config.time.values import choose_support, parse_age, parse_scalar_prior
from mcmcmc.errors import InputError
from mcmcmc.models.clocks.catalogue import get_clock
from mcmcmc.models.time.parameter_spec import CLOCK_RATE, ParameterSpec
from mcmcmc.models.tree_priors.catalogue import get_tree_prior
from mcmcmc.spec.analysis import Clade, Distribution, Parameter, Scaling, TimeModel, TreePrior

SUBSTITUTION_UNIT = "substitutions per site"
"""The unit of time if no date, calibration or clock rate sets another."""
_FIXED_ONE = Distribution("fixed", (1.0,))
_PRECISE_DIGITS = 6


def resolve_time_model(
    settings: TimeSettings,
    alignment: Alignment,
    constraints: Sequence[Clade] = (),
    all_taxa: Sequence[str] = (),
    *,
    with_absolute_defaults: bool = False,
    scales_type: type[TreeScales] = TreeScales,
) -> tuple[TimeModel, tuple[Clade, ...]]:
    """Return the time model, and `constraints` without any clade of all the taxa.

    `all_taxa` includes the deleted taxa. `with_absolute_defaults` selects the default priors under which a store of
    format 1 was sampled. `scales_type` estimates the scale of the tree from `alignment`.
    """
    taxa, definition = alignment.taxa, get_tree_prior(settings.tree_prior)
    match_names([*settings.dates, *settings.ages], all_taxa or taxa)
    tip_ages, present = resolve_tip_ages(settings, taxa)
    root_setting = None if settings.root_age is None else parse_age(settings.root_age)
    root_age, constraints = extract_root_calibration(root_setting, constraints, len(taxa))
    calibrated_nodes = list_calibrated_nodes(root_age, constraints, len(taxa))
    check_calibrations(calibrated_nodes, tip_ages, taxa, present)
    _check_tip_ages(settings, dict(zip(taxa, tip_ages, strict=True)), constraints)
    has_dated_tips = any(age != FIXED_ZERO for age in tip_ages)
    clock_rate = None if settings.clock_rate is None else parse_scalar_prior(settings.clock_rate, "positive")
    if clock_rate is None and not has_dated_tips and not calibrated_nodes:
        clock_rate = _FIXED_ONE
    is_in_substitutions = clock_rate == _FIXED_ONE and not has_dated_tips and not any(c.age for c in constraints)
    unit = settings.unit or ("years" if present is not None else "units of time")
    rounded_scales = scales_type(alignment, tip_ages, [clade for _, clade in calibrated_nodes], clock_rate)
    precise_scales = replace(rounded_scales, significant_digits=_PRECISE_DIGITS)
    has_default_root = root_age is None and definition.conditions_on_root

    def build_model(builder: _TimeModelBuilder) -> TimeModel:
        return TimeModel(
            tip_ages=tip_ages,
            tree_prior=definition.build_prior(builder),
            clock_rate=builder.build_parameter(CLOCK_RATE, CLOCK_RATE.name, clock_rate),
            clock=settings.clock,
            clock_variance=builder.build_clock_variance(),
            root_age=builder.defaults.make_root_prior() if has_default_root else root_age,
            present=None if is_in_substitutions else present,
            unit=SUBSTITUTION_UNIT if is_in_substitutions else unit,
        )

    user_priors = _parse_scale_priors(settings)
    if not with_absolute_defaults and should_use_relative_defaults(user_priors.values(), precise_scales.calibrations):
        relative_defaults = RelativeDefaults(precise_scales, settings.tree_prior, user_priors)
        model = build_model(_TimeModelBuilder(settings, precise_scales, relative_defaults))
        has_scaled_prior = any(parameter.prior.scaling for parameter in model.parameters)
        if has_default_root or model.tree_prior.grid_scaling or has_scaled_prior:
            return model, constraints
    # If nothing else differs from format 1, estimates keep its two digits, so that stored runs can be continued.
    is_precise = not with_absolute_defaults and is_root_fossil_excluded(settings, tip_ages, root_age, constraints)
    scales = precise_scales if is_precise else rounded_scales
    return build_model(_TimeModelBuilder(settings, scales, scales)), constraints


def _check_tip_ages(settings: TimeSettings, tip_ages: Mapping[str, Distribution], constraints: Sequence[Clade]) -> None:
    """Raise InputError if the tree prior forbids `tip_ages`, or if two sampled ages would have one column name."""
    uncertain_taxa = {taxon for taxon, age in tip_ages.items() if age.family != "fixed"}
    if duplicates := sorted(uncertain_taxa & {clade.name for clade in constraints}):
        raise InputError(
            f"a constraint and a taxon are both named {format_name_list(duplicates, quote=True)}, so their ages "
            "would have the same column. Rename one."
        )
    dated_taxa = [taxon for taxon, age in tip_ages.items() if age != FIXED_ZERO]
    if dated_taxa and get_tree_prior(settings.tree_prior).tip_ages == "zero":
        raise InputError(
            f"the tree prior {settings.tree_prior} has every tip in the present, but the dates put "
            f"{format_name_list(dated_taxa, quote=True)} earlier. Use fossilized-birth-death for species, or a "
            "coalescent such as skygrid for a population."
        )


def is_root_fossil_excluded(
    settings: TimeSettings, tips: Sequence[Distribution], root_age: Distribution | None, constraints: Sequence[Clade]
) -> bool:
    """Return whether only the conditioning on a split at the root prevents a sampled ancestor at the root."""
    has_ancestors = get_tree_prior(settings.tree_prior).allows_sampled_ancestors(settings.strategy)
    return has_ancestors and can_fossil_be_root(tips, root_age, constraints)


def _parse_scale_priors(settings: TimeSettings) -> dict[str, Distribution]:
    """Return the user's priors of the parameters that determine the time scale, by parameter name."""
    definition = get_tree_prior(settings.tree_prior)
    specs = definition.get_parameter_specs(settings.has_direct_rates)
    priors = {CLOCK_RATE.name: parse_scalar_prior(settings.clock_rate, "positive")} if settings.clock_rate else {}
    for role in definition.scale_roles:
        for name in settings.list_epoch_names(role):
            if text := settings.get_prior_text(name):
                priors[name] = parse_scalar_prior(text, choose_support(specs[role], text))
    return priors


@dataclass(frozen=True)
class _TimeModelBuilder:
    """Builds parameters from the user's `settings` and the `defaults`. It implements `TreePriorBuilder`."""

    settings: TimeSettings
    scales: TreeScales
    defaults: TreeScales | RelativeDefaults

    @property
    def tip_ages(self) -> Sequence[Distribution]:
        return self.scales.tip_ages

    @property
    def has_dates(self) -> bool:
        return bool(self.settings.dates)

    @property
    def interval_count(self) -> int | None:
        return self.settings.intervals

    @property
    def root_age_estimate(self) -> float:
        return self.scales.root_age

    @property
    def min_root_age(self) -> float:
        return self.scales.min_root_age

    def build_parameter(
        self, spec: ParameterSpec, name: str, default: Distribution | None = None, value_count: int = 1
    ) -> Parameter:
        """Return the parameter `name` of `spec`. Its prior is the user's, or else `default`, or else the spec's."""
        text = self.settings.get_prior_text(name)
        support = choose_support(spec, text)
        prior = parse_scalar_prior(text, support) if text is not None else default or self.defaults.make_prior(spec)
        labels = tuple(f"{name}_{index + 1}" for index in range(value_count)) if value_count > 1 else (name,)
        # An improper prior has no typical value to start from.
        start = (self.scales.estimate_value(spec),) * value_count if prior.family == "one-over-x" else ()
        return Parameter(name, labels, support, prior, start=start)

    def build_clock_variance(self) -> Parameter | None:
        specs = [variant.parameter for variant in get_clock(self.settings.clock).variants]
        specs = [spec for spec in specs if spec.name in self.settings.priors] or specs
        return self.build_parameter(specs[0], specs[0].name) if specs else None

    def build_prior(
        self, defaults: Mapping[str, Distribution] | None = None, value_counts: Mapping[str, int] | None = None
    ) -> TreePrior:
        settings, parameters = self.settings, {}
        for role, spec in get_tree_prior(settings.tree_prior).get_parameter_specs(settings.has_direct_rates).items():
            default, value_count = (defaults or {}).get(role), (value_counts or {}).get(role, 1)
            names = settings.list_epoch_names(role)
            parameters[role] = tuple(self.build_parameter(spec, name, default, value_count) for name in names)
        return TreePrior(
            settings.tree_prior,
            parameters,
            dict(settings.shifts),
            settings.strategy,
            has_direct_rates=settings.has_direct_rates,
        )

    def build_grid(self, cell_count: int) -> tuple[tuple[float, ...], Scaling | None]:
        cutoff, scaling = self.settings.cutoff or self.scales.root_age, None
        if isinstance(self.defaults, RelativeDefaults) and not self.settings.cutoff:
            scaling = self.defaults.choose_grid_scaling()
        if scaling:
            # A grid that is proportional to the root's age must not have a boundary exactly at the root.
            cutoff *= (cell_count - 1) / cell_count
        return tuple(cutoff * boundary / (cell_count - 1) for boundary in range(1, cell_count)), scaling
