"""Translate the commands that control MrBayes' sampler, starting values and output."""

import re
from typing import Any

from mcmcmc.characters.names import format_name_list
from mcmcmc.config.mrbayes.script import Step
from mcmcmc.config.mrbayes.session import Session
from mcmcmc.config.mrbayes.site_models import DivisionModel
from mcmcmc.config.mrbayes.syntax import Option, SourceLocation, match_abbreviation, parse_known_options
from mcmcmc.config.mrbayes.trees import UserTrees, format_user_tree
from mcmcmc.config.settings import Settings
from mcmcmc.formats.newick.tree import parse_tree
from mcmcmc.formats.nexus.tokens import Token, count_lines

_DEFAULT_RUN_COUNT, _DEFAULT_PRECISION = (Settings.model_fields[name].default for name in ("runs", "precision"))
_EXPLAINED_OPTIONS = ("ngen", "nruns", "nchains", "temp", "samplefreq", "stoprule", "stopval", "burnin", "burninfrac")
_APPLIED_OPTIONS = ("seed", "data", "starttree", "startparams", "relburnin", "possel")
_MCMC_OPTIONS = (
    *_EXPLAINED_OPTIONS,
    *("seed", "data", "starttree", "startparams", "relburnin", "allchains", "allcomps", "append", "autotune"),
    *("checkfreq", "checkpoint", "diagnfreq", "diagnstat", "filename", "mcmcdiagn", "minpartfreq", "nperts", "nswaps"),
    *("ordertaxa", "printall", "printfreq", "printmax", "redirect", "reweight", "runidseed", "savebrlens", "savetrees"),
    *("swapadjacent", "swapfreq", "swapseed", "tunefreq"),
)
_STEPPING_STONE_OPTIONS = ("alpha", "burninss", "nsteps", "fromprior")
_MCMC_ALIASES = {"startingtrees": "starttree"}
_SET_OPTIONS = (
    *("partition", "seed", "dir", "autoclose", "autoreplace", "beagledevice", "beaglefloattips", "beaglefreq"),
    *("beagleopenmp", "beagleprecision", "beagleresource", "beaglescaling", "beaglesse", "beaglethreadcount"),
    *("beaglethreads", "nowarnings", "npthreads", "precision", "quitonerror", "scientific", "speciespartition"),
    *("swapseed", "usebeagle", "userlevel"),
)
_REPORT_OPTIONS = ("applyto", "tratio", "revmat", "ratemult", "tree", "ancstates", "siterates", "possel", "siteomega")
_STARTVALS_NAMES = {
    **{"tratio": "kappa", "revmat": "rates", "pi": "frequencies", "alpha": "gamma_shape", "pinvar": "pinvar"},
    **{"omega": "omega"},
}
_STARTVALS_ENTRY = re.compile(
    r"([^\s={(]++)\s*+(?:\{([^{}]*+)\})?\s*+(\([^()]*+\))?\s*+=\s*+(\([^()]*+\)|'[^']*+'|[^\s=()]++)\s*+"
)
_DISABLED_MOVE = re.compile(
    r"([^\s$(]++)\s*+\(([^()]*+)\)\s*+\$\s*+pr(?:ob?)?\s*+(?:\([^()]*+\))?\s*+=\s*+[0.]++(?!\S)", re.I
)


class SamplerOptions:
    """The sampler options of a script.

    `options` holds the last value of each option of `mcmc`, `set` and `report`. `skipped_commands` is an ordered set of
    ignored commands, `start_entries` are the entries of `startvals`, and `user_tree` is the last `usertree`.
    """

    def __init__(self) -> None:
        self.options: dict[str, Option] = {}
        self.skipped_commands: dict[str, None] = {}
        self.start_entries: list[tuple[re.Match[str], SourceLocation]] = []
        self.user_tree: Step | None = None

    def handle_set(self, tokens: list[Token], location: SourceLocation) -> list[Option]:
        """Record the options of a `set` command, and return its `partition` options for the session to apply."""
        options = list(parse_known_options(tokens, location.path, "set", _SET_OPTIONS))
        self.options |= {option.name: option for option in options if option.name not in ("partition", "dir")}
        return [option for option in options if option.name == "partition"]

    def handle_mcmc(self, step: Step) -> None:
        names = _MCMC_OPTIONS + _STEPPING_STONE_OPTIONS * step.name.startswith("ss")
        options = parse_known_options(step.command.split_tokens(), step.location.path, step.name, names, _MCMC_ALIASES)
        self.options |= {option.name: option for option in options}

    def handle_report(self, step: Step) -> None:
        options = parse_known_options(step.command.split_tokens(), step.location.path, "report", _REPORT_OPTIONS)
        self.options |= {option.name: option for option in options if option.name != "applyto"}

    def handle_summary(self, step: Step) -> None:
        """Record the burn-in options of `sump` or `sumt`, the only ones that get a notice."""
        self.skipped_commands[step.name] = None
        tokens = step.command.split_tokens()
        for token, separator, value in zip(tokens, tokens[1:], tokens[2:], strict=False):
            if separator.is_punctuation("=") and (matches := match_abbreviation(token.text, ("burnin", "burninfrac"))):
                self.options[matches[0]] = Option(matches[0], [value], step.location)

    def handle_startvals(self, step: Step) -> None:
        body, position = step.command.body.strip(), 0
        while position < len(body):
            if not (match := _STARTVALS_ENTRY.match(body, position)):
                raise step.location.make_error("write this like startvals tau=mytree alpha{all}=(0.5).")
            self.start_entries.append((match, step.location))
            position = match.end()

    def handle_propset(self, step: Step) -> None:
        """Reject a `propset` that disables a move, since users do that to fix a parameter.

        Topology moves other than NNI may be disabled, because NNI still samples the topology.
        """
        self.skipped_commands["propset"] = None
        for match in _DISABLED_MOVE.finditer(step.command.body):
            if not match[2].strip().lower().startswith("tau") or match[1].lower().startswith("nni"):
                raise step.location._replace(
                    line=step.location.line + count_lines(match.string[: match.start()])
                ).make_error(
                    "disabling this move can fix a parameter at its starting value, and mcmcmc has different moves. "
                    "Remove it, or fix the parameter with its prior, as in prset topologypr=fixed(mytree)."
                )

    def _has_value(self, name: str, value: str) -> bool:
        return name in self.options and self.options[name].is_yes() == (value == "yes")

    def translate_options(self) -> dict[str, Any]:
        """Return the settings that the sampler options imply."""
        options, values = self.options, dict[str, Any]()
        if "seed" in options:
            values["seed"] = options["seed"].parse_integer(0, 2**53)
        if self._has_value("data", "no"):
            values["prior_only"] = True
        if "nruns" in options and (run_count := options["nruns"].parse_integer(1, 1000)) > _DEFAULT_RUN_COUNT:
            values["runs"] = run_count
        if self._has_value("stoprule", "no"):
            values |= {
                "auto_stop": False,
                "generations": options["ngen"].parse_integer(1, 10**18) if "ngen" in options else 10**6,
            }
        # The stopping rule requires, among other criteria, an ASDSF of at most half of `precision`.
        precision = (
            2 * options["stopval"].parse_number() if self._has_value("stoprule", "yes") and "stopval" in options else 0
        )
        if 0 < precision < _DEFAULT_PRECISION:
            values["precision"] = precision
        return values

    def list_notices(self) -> list[str]:
        """Return notices that explain how each sampler option is treated."""
        values = self.translate_options()
        option_texts = {name: f"{name}={option.text}" for name, option in self.options.items()}
        run_count = values.get("runs", _DEFAULT_RUN_COUNT)
        precision = values.get("precision", _DEFAULT_PRECISION)
        run_length = "the run continues until it converges, as generations differ from MrBayes' (see --generations)"
        if "generations" in values:
            run_length = f"{values['generations']:,} generations, converged or not, because of stoprule=no"
        burn_in = "the burn-in is estimated from the samples"
        explanations = {
            "ngen": run_length,
            "nruns": f"{run_count} runs, unless --runs is given",
            "nchains": "the number of chains is chosen for the data (--chains)",
            "temp": "the heat is tuned during warm-up",
            "samplefreq": "the interval between samples is chosen during the run",
            "stopval": f"ASDSF at most {precision / 2:g}, with the other criteria of convergence (--precision)",
            "burninfrac" if "burninfrac" in option_texts else "burnin": burn_in,
        }
        lines = [
            f"{option_texts.get(name, name)}: {explanation}"
            for name, explanation in explanations.items()
            if name in option_texts or name == "ngen"
        ]
        notices = [f"MrBayes' {'; '.join(lines)}."]
        if unsupported_reports := [
            option_texts[name] for name in ("ancstates", "siterates", "siteomega") if self._has_value(name, "yes")
        ]:
            notices.append(f"the results will not include what report {' '.join(unsupported_reports)} asks for.")
        ignored_options = [
            name
            for name in option_texts
            if name not in (*_EXPLAINED_OPTIONS, *_APPLIED_OPTIONS, "ancstates", "siterates", "siteomega")
        ]
        if ignored_options or self.skipped_commands:
            names = format_name_list([*ignored_options, *self.skipped_commands], 30)
            notices.append(f"MrBayes settings with no meaning here: {names}. Use -o to set the output directory.")
        return notices

    def add_start_values(
        self, session: Session, models: list[DivisionModel], trees: UserTrees, values: dict[str, Any]
    ) -> None:
        """Add the starting tree and the starting parameter values of `models` to the settings `values`."""
        tree_source = "current"
        if "starttree" in self.options:
            tree_source = self.options["starttree"].parse_choice(("random", "current", "user", "parsimony", "nj"))
        is_reset = (
            "startparams" in self.options and self.options["startparams"].parse_choice(("reset", "current")) == "reset"
        )
        if self.user_tree and tree_source == "user":
            _, command, location = self.user_tree
            tree = parse_tree(command.body.partition("=")[2], location.path, location.line)
            values["start_tree"] = format_user_tree(tree, session, location)
        elif self.user_tree:
            session.notices.append(f"{self.user_tree.location}: usertree is not used without mcmc starttree=user.")
        unused_names = []
        for match, location in self.start_entries:
            name, chain, value = match[1].lower(), match[3], match[4].strip("'")
            if name in ("tau", "v") and tree_source in ("current", "user") and not chain:
                values["start_tree"] = format_user_tree(trees.find_tree(value, location), session, location)
            elif chain or is_reset or not _apply_start_value(match, location, session, models, values):
                unused_names.append(match[1])
        if "fixed_topology" in values:
            values.pop("start_tree", None)
        if unused_names:
            names = format_name_list(list(dict.fromkeys(unused_names)), 8)
            session.notices.append(
                f"{self.start_entries[0][1]}: the starting values of {names} are not used. "
                "That does not change the posterior."
            )


def _apply_start_value(
    match: re.Match[str],
    location: SourceLocation,
    session: Session,
    models: list[DivisionModel],
    values: dict[str, Any],
) -> bool:
    """Add the `startvals` entry `match`, such as `pi{1,2}=(0.3,0.2,0.2,0.3)`, to the settings `values`.

    Return whether any of the selected `models` samples that parameter.
    """
    name = _STARTVALS_NAMES.get(match[1].lower(), "")
    division_labels = (match[2] or "all").replace(" ", "").lower().split(",")
    selected_divisions = [
        division
        for number, division in enumerate(session.divisions, 1)
        if "all" in division_labels or str(number) in division_labels
    ]
    target_models = [model for model in models if model.division in selected_divisions and name in model.link_keys]
    target_models = [model for model in target_models if not model.priors.get(name, "").startswith("fixed")]
    if name == "frequencies":
        target_models = [model for model in target_models if model.division["statefreqpr"].keyword == "dirichlet"]
    if not target_models or (name == "rates" and any("MIX" in model.model for model in target_models)):
        return False
    option = Option(match[1], [Token(match[4], location.line)], location)
    numbers = [option.parse_number(text) for text in match[4].strip("()").split(",")]
    for model in target_models:
        table = values["partitions"][model.division.name] if "partitions" in values else values
        table.setdefault("start", {})[name] = numbers if len(numbers) > 1 else numbers[0]
    return True
