"""Execute a MrBayes script and translate the analysis that it starts into settings."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from mcmcmc.characters.names import format_name_list
from mcmcmc.config.mrbayes.clocks import translate_time_settings
from mcmcmc.config.mrbayes.partitions import drop_empty_values, list_active_divisions, translate_site_settings
from mcmcmc.config.mrbayes.sampling import SamplerOptions
from mcmcmc.config.mrbayes.script import NEW_MATRIX, START_COMMANDS, Script, Step
from mcmcmc.config.mrbayes.session import Division, Session
from mcmcmc.config.mrbayes.syntax import PASSIVE_COMMANDS, SourceLocation, check_semicolons
from mcmcmc.config.mrbayes.trees import (
    UserTrees,
    get_active_constraints,
    translate_taxon_settings,
    translate_tree_settings,
)
from mcmcmc.formats.data_file import DataFile

MAX_START_COMMANDS = 100
_COMMAND_BY_SETTING = {
    **{name: name for name in ("exclude", "delete", "outgroup", "pairs")},
    **{"ordered": "ctype", "model": "lset", "genetic_code": "lset", "priors": "prset"},
    **{"start": "startvals", "start_tree": "startvals"},
}
_OPTION_BY_SETTING = {
    "branch_prior": "brlenspr",
    "time": "brlenspr",
    "fixed_topology": "topologypr",
    "constraints": "topologypr",
}


@dataclass(frozen=True, eq=False)
class BlockSettings:
    """The settings that a script defines.

    `values` has the structure of a TOML settings file, and `notices` are messages for the user. `locations` maps a
    top-level key, `partitions.NAME` or `constraints.NAME` to the command that set it.
    """

    values: dict[str, Any]
    notices: list[str]
    locations: dict[str, SourceLocation]


def interpret_script(script: Script, data: DataFile) -> BlockSettings:
    """Return the settings for `data` at the `mcmc` command of `script`, or at its end if it has none."""
    interpreter = _Interpreter(script, data)
    for step in script.steps:
        interpreter.execute_step(step)
    block = interpreter.block or interpreter.build_settings()
    notices = [
        *script.notices,
        *block.notices,
        *interpreter.list_script_notices(),
        *interpreter.sampling.list_notices(),
    ]
    return BlockSettings(block.values, list(dict.fromkeys(notices)), block.locations)


class _Interpreter:
    """The state of a script during execution.

    `block` holds the settings at the latest `mcmc` or `ss`, and `posterior_settings` those of them that determine the
    posterior. `trailing_steps` are the model commands after that command. `is_other_matrix` is true while the commands
    apply to a matrix other than `data`.
    """

    def __init__(self, script: Script, data: DataFile) -> None:
        self.data = data
        self.trees = UserTrees(dict.fromkeys((data, *script.files.values())))
        self.session = Session(data, [])
        self.sampling = SamplerOptions()
        self.is_other_matrix = False
        self.block: BlockSettings | None = None
        self.start_steps: list[Step] = []
        self.stepping_stone_steps: list[Step] = []
        self.trailing_steps: list[Step] = []
        self.posterior_settings: dict[str, Any] = {}

    def execute_step(self, step: Step) -> None:
        """Dispatch `step` to the `handle_*` method of the session or of the sampler options."""
        name, command, location = step
        self.session.last_locations["startvals" if name == "usertree" else name] = location
        if name == NEW_MATRIX:
            self.is_other_matrix = location.path != self.data.path
            self.session = Session(self.data, [])
        elif name in ("mcmc", "mcmcp", "ss", "ssp"):
            self.sampling.handle_mcmc(step)
            self.stepping_stone_steps += [step] * name.startswith("ss")
            if name in START_COMMANDS:
                self._start_sampling(step)
        elif name in ("report", "startvals", "propset"):
            check_semicolons(command.split_tokens(), location.path)
            getattr(self.sampling, f"handle_{name}")(step)
        elif name == "usertree":
            self.sampling.user_tree = step
        elif name in PASSIVE_COMMANDS:
            self._skip_step(step)
        elif name == "set":
            for option in self.sampling.handle_set(command.split_tokens(), location):
                if not self.is_other_matrix:
                    self.session.set_partition(option)
        elif name != "quit" and not self.is_other_matrix:
            self._update_session(step)

    def _skip_step(self, step: Step) -> None:
        """Record a command that does not affect the analysis, for the notice that lists such commands."""
        if step.name != "help":
            check_semicolons(step.command.split_tokens(), step.location.path)
        if step.name in ("sump", "sumt"):
            self.sampling.handle_summary(step)
        self.sampling.skipped_commands[step.name] = None

    def _update_session(self, step: Step) -> None:
        """Apply a command that changes the data selection or the model."""
        tokens, session = step.command.split_tokens(), self.session
        definitions = (session.charsets, session.taxsets, session.constraints)
        # A taxon or a set may be named like a command, so only other tokens can indicate a missing semicolon.
        unresolved_tokens = [
            token
            for token in tokens[step.name in ("charset", "taxset", "partition", "constraint") :]
            if session.find_taxon(token.text) is None
            and not any(token.text.lower() in defined_names for defined_names in definitions)
        ]
        check_semicolons(unresolved_tokens, step.location.path)
        getattr(session, f"handle_{step.name}")(tokens, step.location)
        if self.start_steps and step.name not in ("charset", "taxset", "partition"):
            self.trailing_steps.append(step)

    def _start_sampling(self, step: Step) -> None:
        """Record the settings at `mcmc` or `ss`.

        Users repeat `mcmc` to change the seed or to extend a run. That is accepted if the posterior is unchanged.
        """
        if len(self.start_steps) >= MAX_START_COMMANDS:
            raise step.location.make_error(f"the script is over the limit of {MAX_START_COMMANDS} mcmc commands.")
        previous_settings = self.posterior_settings
        self.block = self.build_settings()
        if self.start_steps and previous_settings != self.posterior_settings:
            raise step.location.make_error(
                f"this starts a second analysis, with another model, prior or data than the first "
                f"({self.start_steps[0].location}). Put each analysis in a separate file."
            )
        self.start_steps.append(step)
        self.trailing_steps.clear()

    def list_script_notices(self) -> list[str]:
        notices = []
        if len(self.start_steps) > 1:
            notices.append(
                f"the {len(self.start_steps)} commands that start sampling have the same posterior, "
                "so they are run as one analysis."
            )
        if self.stepping_stone_steps:
            step = self.stepping_stone_steps[0]
            notices.append(
                f"{step.location}: {step.name} estimates a marginal likelihood. Use `mcmcmc evidence` on this file, "
                "which chooses its own stepping stones. `mcmcmc run` gives no marginal likelihood."
            )
        if self.trailing_steps:
            names = format_name_list(list(dict.fromkeys(step.name for step in self.trailing_steps)), 8)
            notices.append(
                f"{self.trailing_steps[0].location}: commands after mcmc affect neither samples nor summaries: {names}."
            )
        return notices

    def build_settings(self) -> BlockSettings:
        """Translate the current state of the script into settings."""
        session, taxa = self.session, self.session.alignment.taxa
        divisions = list_active_divisions(session)
        values = translate_taxon_settings(session) | translate_tree_settings(session, divisions, self.trees)
        site_settings, models = translate_site_settings(session, divisions)
        constraints = get_active_constraints(session, divisions)
        values["time"], clade_ages = translate_time_settings(session, divisions, constraints)
        values["constraints"] = {
            constraint.name: drop_empty_values(
                {"taxa": [taxa[taxon] for taxon in constraint.taxa], "age": clade_ages.get(key)}
            )
            for key, constraint in constraints.items()
        }
        values, sampler_settings = drop_empty_values(values) | site_settings, self.sampling.translate_options()
        self.posterior_settings = deepcopy(values) | {
            "outgroup": None,
            "prior_only": sampler_settings.get("prior_only"),
        }
        self.sampling.add_start_values(session, models, self.trees, values)
        locations = self._collect_locations(divisions) | {
            f"constraints.{constraint.name}": constraint.location for constraint in constraints.values()
        }
        return BlockSettings(
            values | sampler_settings, [*session.notices, *_describe_unused_settings(divisions)], locations
        )

    def _collect_locations(self, divisions: list[Division]) -> dict[str, SourceLocation]:
        last_locations = self.session.last_locations
        locations = {
            key: last_locations[command] for key, command in _COMMAND_BY_SETTING.items() if command in last_locations
        }
        locations |= {
            key: source.location for key, name in _OPTION_BY_SETTING.items() if (source := divisions[0][name].option)
        }
        for division in divisions:
            option = division["nucmodel"].option
            locations[f"partitions.{division.name}"] = option.location if option else self.session.scheme.location
        return locations | {"partitions": self.session.scheme.location}


def _describe_unused_settings(divisions: list[Division]) -> list[str]:
    """Return a notice of the options that the script sets but that no model of `divisions` reads, if there are any."""
    options = [
        (division, name, setting.source) for division in divisions for name, setting in division.settings.items()
    ]
    used_option_ids = {id(option) for division, name, option in options if name in division.accessed_settings}
    unused_options = [
        f"{name}={option.text} ({option.location})" for _, name, option in options if id(option) not in used_option_ids
    ]
    return (
        [f"without effect under this model, as in MrBayes: {format_name_list(list(dict.fromkeys(unused_options)), 8)}."]
        if unused_options
        else []
    )
