"""The `[time]` table of the settings, and its validation."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from mcmcmc.characters.names import quote_text, suggest_match
from mcmcmc.config.time.values import normalize_entry, validate_choice
from mcmcmc.models.clocks.catalogue import get_clock
from mcmcmc.models.time.parameter_spec import strip_epoch_number
from mcmcmc.models.tree_priors.catalogue import TREE_PRIOR_NAMES, get_tree_prior

MAX_INTERVALS = 500

_Age = Annotated[float, Field(gt=0, le=1e12)]


class TimeSettings(BaseModel):
    """The validated settings of a time tree, in canonical form. An unset prior gets a default that suits the data.

    `dates` increase toward the present, and cover every taxon. `ages` increase into the past, and are 0 for a taxon
    that has none. `intervals` is the number of groups, cells or epochs of the tree prior, and `cutoff` is the age at
    which the last cell begins. `shifts` holds, by role, the ages at which a parameter of the tree prior changes.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    tree_prior: str
    strategy: str = "random"
    intervals: int | None = Field(None, ge=1, le=MAX_INTERVALS)
    cutoff: _Age | None = None
    clock: str = "strict"
    clock_rate: float | str | None = None
    root_age: float | str | None = None
    unit: str | None = Field(None, pattern=r"^[\w .-]{1,40}$")
    priors: dict[str, float | str] = Field(default_factory=dict)
    shifts: dict[str, Annotated[tuple[_Age, ...], Field(max_length=MAX_INTERVALS)]] = Field(default_factory=dict)
    dates: dict[str, float | str] = Field(default_factory=dict)
    ages: dict[str, float | str] = Field(default_factory=dict)

    @field_validator("tree_prior", "clock")
    @classmethod
    def _normalize_choice(cls, text: str, info: ValidationInfo) -> str:
        return validate_choice(text, str(info.field_name), ValueError)

    @field_validator("strategy")
    @classmethod
    def _validate_strategy(cls, strategy: str) -> str:
        names = dict.fromkeys(name for prior in TREE_PRIOR_NAMES for name in get_tree_prior(prior).strategies)
        if strategy not in ("random", *names):
            suggestion = suggest_match(strategy, names)
            raise ValueError(f"{quote_text(strategy)} is none of random, {', '.join(names)}.{suggestion}")
        return strategy

    @field_validator("clock_rate", "root_age", mode="before")
    @classmethod
    def _normalize_prior(cls, value: Any, info: ValidationInfo) -> Any:
        return None if value is None else normalize_entry(str(info.field_name), str(info.field_name), value)

    @field_validator("priors", "dates", "ages", mode="before")
    @classmethod
    def _normalize_table(cls, table: Any, info: ValidationInfo) -> Any:
        if not isinstance(table, dict):
            return table
        return {name: normalize_entry(str(info.field_name), name, value) for name, value in table.items()}

    @field_validator("shifts")
    @classmethod
    def _sort_shifts(cls, shifts: dict[str, tuple[float, ...]], info: ValidationInfo) -> dict[str, tuple[float, ...]]:
        shiftable_roles = get_tree_prior(info.data["tree_prior"]).shiftable_roles if "tree_prior" in info.data else ()
        for role, ages in shifts.items():
            if shiftable_roles and role not in shiftable_roles:
                raise ValueError(f"{quote_text(role)} cannot shift. These can: {', '.join(shiftable_roles)}.")
            if len(set(ages)) < len(ages):
                raise ValueError(f"{role} shifts twice at one age.")
        return {role: tuple(sorted(ages)) for role, ages in shifts.items() if ages}

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        definition = get_tree_prior(self.tree_prior)
        if self.dates and self.ages:
            raise ValueError("give the tips either dates or ages, not both.")
        if unused_keys := find_unused_keys(self.model_dump(exclude_defaults=True)):
            raise ValueError(
                f"{'.'.join(unused_keys[0])} has no effect with the tree prior {self.tree_prior} and the "
                f"{self.clock} clock, as they are set. Remove it."
            )
        if self.intervals and self.intervals < definition.min_interval_count:
            raise ValueError(f"intervals must be at least {definition.min_interval_count} with {self.tree_prior}.")
        if len(names := [name for name in get_clock(self.clock).variants_by_parameter if name in self.priors]) > 1:
            raise ValueError(f"give a prior to {' or to '.join(names)}, not to both.")
        if self.has_direct_rates:
            rate_names = ", ".join(spec.name for spec in definition.direct_rates.values())
            for role, spec in definition.direct_rates.items():
                replaced_name = definition.parameters[role].name
                if replaced_name in map(strip_epoch_number, self.priors):
                    raise ValueError(f"give priors either to {rate_names}, or to {replaced_name}.")
                if spec.name not in self.priors and not self.priors.keys() >= set(self.list_epoch_names(role)):
                    raise ValueError(f"{rate_names} have no defaults. Give {spec.name} a prior.")
        return self

    @property
    def has_direct_rates(self) -> bool:
        names = set(map(strip_epoch_number, self.priors))
        return any(spec.name in names for spec in get_tree_prior(self.tree_prior).direct_rates.values())

    def list_epoch_names(self, role: str) -> list[str]:
        """Return the names of the tree prior's parameters for `role`, youngest epoch first."""
        definition = get_tree_prior(self.tree_prior)
        epoch_count = definition.count_epochs(role, {"shifts": self.shifts, "intervals": self.intervals})
        return _list_epoch_names(definition.get_parameter_specs(self.has_direct_rates)[role].name, epoch_count)

    def get_prior_text(self, name: str) -> float | str | None:
        """Return the user's prior for the parameter `name`: that of its epoch, or else that of all epochs."""
        return self.priors.get(name, self.priors.get(strip_epoch_number(name)))

    def to_table(self) -> dict[str, Any]:
        """Return the settings that differ from the defaults, as TOML values."""
        return self.model_dump(mode="json", exclude_defaults=True)


def _list_epoch_names(name: str, epoch_count: int) -> list[str]:
    return [f"{name}_{epoch + 1}" for epoch in range(epoch_count)] if epoch_count > 1 else [name]


def find_unused_keys(table: Mapping[str, Any]) -> list[tuple[str, ...]]:
    """Return the key paths in the `[time]` `table` that have no effect under its tree prior and clock."""
    definition = get_tree_prior(table["tree_prior"])
    unused_names = definition.list_unused_settings(table)
    is_used = {
        "strategy": table.get("strategy") in ("random", *definition.strategies),
        **{key: key in definition.settings and key not in unused_names for key in ("intervals", "cutoff")},
        "shifts": all(role in definition.shiftable_roles for role in table.get("shifts", {})),
    }
    used_table = {key: value for key, value in table.items() if is_used.get(key, True)}
    parameter_names = set(get_clock(table.get("clock", "strict")).variants_by_parameter)
    for role, spec in (*definition.parameters.items(), *definition.direct_rates.items()):
        if spec.name not in unused_names:
            parameter_names |= {spec.name, *_list_epoch_names(spec.name, definition.count_epochs(role, used_table))}
    return [
        *((key,) for key in is_used if key in table and not is_used[key]),
        *(("priors", name) for name in table.get("priors", {}) if name not in parameter_names),
    ]
