"""The schema and validation of the settings that options, TOML files and MrBayes blocks can set."""

import datetime
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from mcmcmc.characters.genetic_codes import GENETIC_CODES, get_sense_codons
from mcmcmc.characters.names import quote_text
from mcmcmc.config.model_string import parse_model
from mcmcmc.config.parameters import (
    DEFAULT_PARAMETERS,
    apply_prior,
    apply_start_values,
    get_default_parameter,
    parse_parameter_prior,
)
from mcmcmc.config.priors import parse_prior
from mcmcmc.config.time.settings import TimeSettings
from mcmcmc.config.time.values import parse_age, serialize_prior
from mcmcmc.errors import InputError
from mcmcmc.formats.newick.tree import parse_newick

DEFAULT_PARTITION_NAME = "all"
"""The name of the single partition of an unpartitioned analysis."""
RATE_MULTIPLIER = "rate_multiplier"
DEFAULT_EVIDENCE_ERROR = 0.3
DEFAULT_BRANCH_PRIOR = "gamma-dirichlet(1,0.1,1,1)"
INPUT_CHECKS = ("data-type", "repeated-sites", "variable-sites", "date-outliers")
"""The checks for suspicious input that the setting `accept` can disable."""

_SECONDS_PER_UNIT = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_DURATION_PART = re.compile(
    r"([0-9]++\.?+[0-9]*+|\.[0-9]++)\s*+(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*+"
)
_SLURM_DURATION = re.compile(r"(?:([0-9]++)-)?([0-9]++):([0-5][0-9]):([0-5][0-9])")


def parse_duration(text: str) -> float:
    """Parse `text`, such as `90`, `90s`, `1.5h`, `1h30m` or SLURM's `2-12:00:00`, into seconds."""
    normalized = text.strip().lower()
    if match := _SLURM_DURATION.fullmatch(normalized):
        return sum(
            float(count or 0) * unit for count, unit in zip(match.groups(), _SECONDS_PER_UNIT.values(), strict=True)
        )
    normalized += "s" * normalized.replace(".", "").isdigit()
    if not normalized or len(normalized) > 100 or _DURATION_PART.sub("", normalized):
        raise InputError(f"cannot read the duration {quote_text(text)}. Write it like 90s, 30m, 12h, 2d or 12:00:00.")
    return sum(float(count) * _SECONDS_PER_UNIT[unit[0]] for count, unit in _DURATION_PART.findall(normalized))


class SettingError(InputError, ValueError):
    """An error in the entry at the key path `keys`, such as ("partitions", "stems", "sites").

    `cause` is the message without the keys. `attach_error_location` adds the option, or the file and line.
    """

    def __init__(self, cause: str, *keys: str) -> None:
        super().__init__(f"{'.'.join(keys)}: {cause}" if keys else cause)
        self.cause, self.keys = cause, keys


@contextmanager
def attach_setting_keys(*keys: str) -> Iterator[None]:
    """Re-raise an `InputError` as a `SettingError`, with `keys` prepended to its key path."""
    try:
        yield
    except SettingError as error:
        raise SettingError(error.cause, *keys, *error.keys) from None
    except InputError as error:
        raise SettingError(str(error), *keys) from None


def _coerce_number(value: Any) -> Any:
    """Accept the strings "1e6" and "1,000,000" as numbers. Reject a Boolean `value`, which would be read as 0 or 1."""
    if isinstance(value, bool):
        raise InputError(f"a number is needed, not {str(value).lower()}.")
    if isinstance(value, str) and re.fullmatch(r"[1-9][0-9]{0,2}(,[0-9]{3})+", value):
        return value.replace(",", "")
    return float(value) if isinstance(value, str) and re.fullmatch(r"[0-9]+(\.[0-9]+)?[eE]\+?[0-9]+", value) else value


def _coerce_text(value: Any) -> Any:
    """Convert an integer, or a list of integers and strings such as a site list, to a string."""
    items = value if isinstance(value, list | tuple) else [value]
    return " ".join(map(str, items)) if all(type(item) in (int, str) for item in items) else value


def _coerce_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _make_entry_validator(validate_entry: Callable[[str, Any], Any]) -> AfterValidator:
    """Return a validator that replaces each value of a table with `validate_entry(name, value)`."""

    def validate_entries(table: dict[str, Any]) -> dict[str, Any]:
        validated = {}
        for name, value in table.items():
            with attach_setting_keys(name):
                validated[name] = validate_entry(name, value)
        return validated

    return AfterValidator(validate_entries)


def _validate_linked_name(name: str) -> str:
    if name == RATE_MULTIPLIER:
        raise InputError('a rate multiplier cannot be linked. For one rate, set branch_lengths = "equal".')
    return get_default_parameter(name).name


def _normalize_genetic_code(code: str) -> str:
    """Validate the genetic `code`, and return its name, or its NCBI table number if it has no name."""
    get_sense_codons(code)
    number = str(GENETIC_CODES.get(code.lower(), code))
    return next((name for name, table_number in GENETIC_CODES.items() if str(table_number) == number), number)


def _validate_entry_name(name: str, value: Any) -> Any:
    if not (name.strip() and name.isprintable() and len(name) <= 200):
        raise InputError("a name must have from 1 to 200 characters, all printable.")
    return value


def _parse_accepted_checks(value: Any) -> tuple[str, ...]:
    """Parse a list or comma-separated string of names from `INPUT_CHECKS`."""
    names = {name.lower() for item in _coerce_list(value) for name in str(item).replace(",", " ").split()}
    if unknown := sorted(names - set(INPUT_CHECKS)):
        raise InputError(f"{quote_text(unknown[0])} is none of {', '.join(INPUT_CHECKS)}.")
    return tuple(sorted(names))


def _parse_constant_sites(value: Any) -> tuple[int, ...]:
    """Parse the counts of constant A, C, G and T sites from a list, or from text with commas or spaces."""
    tokens = [token for item in _coerce_list(value) for token in str(item).replace(",", " ").split()]
    if len(tokens) not in (0, 4) or not all(re.fullmatch("[0-9]{1,10}", token) for token in tokens):
        raise InputError(
            "give four integers of at most 10 digits, the counts of A, C, G and T, such as 1200,950,980,1210."
        )
    return tuple(map(int, tokens))


_AcceptedChecks = Annotated[tuple[str, ...], BeforeValidator(_parse_accepted_checks)]
_Integer = Annotated[int, BeforeValidator(_coerce_number)]
_Real = Annotated[float, BeforeValidator(_coerce_number)]
_Text = Annotated[str, BeforeValidator(_coerce_text)]
_Taxa = Annotated[tuple[_Text, ...], BeforeValidator(_coerce_list)]
_Model = Annotated[str, AfterValidator(lambda text: str(parse_model(text)))]
_GeneticCode = Annotated[_Text, AfterValidator(_normalize_genetic_code)]
_Newick = Annotated[str, AfterValidator(lambda text: parse_newick(text) and text.strip())]
_Prior = Annotated[str, BeforeValidator(lambda value: f"fixed({value})" if type(value) in (int, float) else value)]
_Priors = Annotated[dict[str, _Prior], _make_entry_validator(lambda name, text: str(parse_parameter_prior(name, text)))]
_Values = Annotated[tuple[_Real, ...], BeforeValidator(_coerce_list), Field(min_length=1)]
_Start = Annotated[
    dict[str, _Values], _make_entry_validator(lambda name, values: get_default_parameter(name) and values)
]
_Link = Annotated[
    dict[str, _Text],
    _make_entry_validator(lambda name, group: (name == "branch_lengths" or _validate_linked_name(name)) and group),
]


class _SettingsTable(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="wrap")
    @classmethod
    def _convert_input_errors(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """Convert an `InputError` to a `SettingError`, since pydantic records the field only for a `ValueError`."""
        with attach_setting_keys():
            return validate(value)


class PartitionSettings(_SettingsTable):
    """The settings of one partition. Unset fields are inherited from the top level.

    `link` maps a parameter to a group name, and partitions with the same group name share that parameter.
    """

    sites: _Text
    model: _Model | None = None
    genetic_code: _GeneticCode | None = None
    priors: _Priors = Field(default_factory=dict)
    start: _Start = Field(default_factory=dict)
    link: _Link = Field(default_factory=dict)


class ConstraintSettings(_SettingsTable):
    """A clade of `taxa` that every tree must have, with an optional calibration `age`."""

    taxa: _Taxa
    age: float | str | None = None

    @field_validator("age", mode="before")
    @classmethod
    def _normalize_age(cls, age: Any) -> Any:
        with attach_setting_keys():
            return None if age is None else serialize_prior(parse_age(age))


class Settings(_SettingsTable):
    """Validated and normalized settings; docs/settings.md describes each field.

    `priors` holds only non-default priors. Site lists number the columns of the matrix as read. A `model` of None is
    chosen by data type. `error` is set if and only if the job estimates the marginal likelihood.
    """

    data_type: str | None = None
    accept: _AcceptedChecks = ()
    model: _Model | None = None
    genetic_code: _GeneticCode = "universal"
    branch_prior: str = DEFAULT_BRANCH_PRIOR
    branch_lengths: Literal["proportional", "equal", "unlinked"] = "proportional"
    linked: Annotated[
        tuple[Annotated[str, AfterValidator(_validate_linked_name)], ...], BeforeValidator(_coerce_list)
    ] = ()
    exclude: _Text = ""
    ordered: _Text = ""
    pairs: _Text = ""
    constant_sites: Annotated[tuple[int, ...], BeforeValidator(_parse_constant_sites)] = ()
    coding_taxa: Literal["scored", "all"] = "scored"
    state_counts: Literal["auto", "unordered", "symbols", "character", "partition"] = "auto"
    add_taxa: _Taxa = ()
    delete: _Taxa = ()
    outgroup: _Taxa = ()
    start_tree: _Newick | None = None
    fixed_topology: _Newick | None = None
    runs: _Integer = Field(4, ge=1, le=1000)
    chains: _Integer | None = Field(None, ge=1, le=1000)
    seed: _Integer | None = Field(None, ge=0, lt=2**63)
    precision: _Real = Field(0.02, gt=0, le=0.5)
    error: _Real | None = Field(None, gt=0, le=1000)
    max_time: _Real | None = Field(None, gt=0, le=1e9)
    generations: _Integer | None = Field(None, ge=1, le=10**18)
    auto_stop: bool = True
    stop_on: Literal["all", "parameters"] = "all"
    prior_only: bool = False
    heat: _Real | None = Field(None, gt=0, lt=1)
    float_bits: Literal[32, 64] | None = None
    engine: Literal["dense", "sparse"] | None = None
    priors: _Priors = Field(default_factory=dict)
    start: _Start = Field(default_factory=dict)
    move_weights: dict[str, Annotated[_Real, Field(ge=0, le=1e6)]] = Field(default_factory=dict)
    partitions: Annotated[dict[str, PartitionSettings], _make_entry_validator(_validate_entry_name)] = Field(
        default_factory=dict
    )
    constraints: Annotated[dict[str, ConstraintSettings], _make_entry_validator(_validate_entry_name)] = Field(
        default_factory=dict
    )
    time: TimeSettings | None = None

    @field_validator("branch_prior")
    @classmethod
    def _normalize_branch_prior(cls, text: str) -> str:
        with attach_setting_keys():
            return "fixed" if text.strip().lower() == "fixed" else str(parse_prior(text, "branches"))

    @field_validator("max_time", mode="before")
    @classmethod
    def _parse_max_time(cls, value: Any) -> Any:
        with attach_setting_keys():
            return parse_duration(str(value)) if isinstance(value, str | datetime.time) else value

    @field_validator("priors")
    @classmethod
    def _drop_default_priors(cls, priors: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        """Drop `priors` that equal the defaults, so that an analysis.toml that lists them works with another model."""
        if _is_provisional(info):
            return priors
        return {
            name: text
            for name, text in priors.items()
            if text != str(DEFAULT_PARAMETERS[name].prior) or name == RATE_MULTIPLIER
        }

    @model_validator(mode="after")
    def _reject_unused_settings(self, info: ValidationInfo) -> Self:
        if _is_provisional(info):
            return self
        for name, constraint in self.constraints.items():
            if constraint.age is not None and self.time is None:
                raise SettingError("an age needs a time tree. Add --tree-prior.", "constraints", name, "age")
        if self.branch_prior == "fixed" and not self.fixed_topology:
            raise SettingError("fixed lengths are those of fixed_topology, which is not given.", "branch_prior")
        if all(part.model for part in self.get_partitions().values()):
            self._check_parameters()
        return self

    def _check_parameters(self) -> None:
        """Check that every entry of `priors` and `start` is valid and belongs to a parameter that a model samples."""
        free_names = {RATE_MULTIPLIER} if self.partitions else set()
        for name, partition in self.get_partitions().items():
            model, declared_partition = parse_model(partition.model or ""), self.partitions.get(name)
            states = model.get_states(partition.genetic_code or "")
            free_names |= set(model.free_names)
            for table in ("priors", "start"):
                for key in getattr(partition, table).keys() - {RATE_MULTIPLIER}:
                    is_partition_entry = declared_partition is not None and key in getattr(declared_partition, table)
                    with attach_setting_keys(*("partitions", name) * is_partition_entry, table, key):
                        if key in model.free_names:
                            parameter = apply_prior(
                                model.make_default_parameter(key, states), partition.priors.get(key)
                            )
                            if table == "start" and parameter.is_free:
                                apply_start_values(parameter, partition.start[key])
                        elif is_partition_entry:
                            raise InputError(_format_unsampled_message(f"the model {model} does not sample it"))
        for table in ("priors", "start"):
            for key in getattr(self, table).keys() - free_names:
                subject = "no partition samples it" if self.partitions else f"the model {self.model} does not sample it"
                raise SettingError(_format_unsampled_message(subject), table, key)

    def get_partitions(self) -> dict[str, PartitionSettings]:
        """Return the partitions with their inherited settings, or one partition of all sites if there are none.

        Rate multiplier entries are not inherited.
        """
        priors, start = (
            {name: value for name, value in table.items() if name != RATE_MULTIPLIER}
            for table in (self.priors, self.start)
        )
        return {
            name: partition.model_copy(
                update={
                    "model": partition.model or self.model,
                    "genetic_code": partition.genetic_code or self.genetic_code,
                    "priors": priors | partition.priors,
                    "start": start | partition.start,
                }
            )
            for name, partition in (self.partitions or {DEFAULT_PARTITION_NAME: PartitionSettings(sites="1-.")}).items()
        }

    @property
    def model_text(self) -> str:
        """A short description of the model, as in "under the GTR+G4 model"."""
        models = list(dict.fromkeys(str(partition.model) for partition in self.get_partitions().values()))
        summary = ", ".join(models[:3]) + ", ..." * (len(models) > 3)
        return f"{len(self.partitions)}-partition ({summary})" if len(self.partitions) > 1 else summary

    @property
    def tolerance(self) -> float:
        """The target standard error of the stopping rule."""
        return self.error or self.precision

    def require_stopping_condition(self) -> None:
        if not self.auto_stop and self.max_time is None and self.generations is None:
            raise InputError(
                "--no-auto-stop needs a limit, or the run would never end. Add --max-time or --generations."
            )


def _is_provisional(info: ValidationInfo) -> bool:
    return bool(info.context and info.context["provisional"])


def _format_unsampled_message(subject: str) -> str:
    return f"{subject}. Change the model, or remove this entry."
