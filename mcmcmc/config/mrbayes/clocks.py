"""Translate the tree prior, clock model and calibrations of a clock tree into the `[time]` settings."""

from typing import Any

from mcmcmc.characters.names import format_name_list
from mcmcmc.config.mrbayes.grammar import Setting, get_default_setting
from mcmcmc.config.mrbayes.priors import scale_prior, translate_age_prior, translate_prior
from mcmcmc.config.mrbayes.session import Constraint, Division, Session
from mcmcmc.config.mrbayes.trees import get_shared_setting, require_linked
from mcmcmc.config.time.ages import get_bounds
from mcmcmc.config.time.values import parse_age
from mcmcmc.models.tree_priors.catalogue import get_tree_prior
from mcmcmc.spec.analysis import Distribution

_TREE_PRIORS = {
    "clock:uniform": "uniform",
    "clock:birthdeath": "birth-death",
    "clock:fossilization": "fossilized-birth-death",
    "clock:coalescence": "constant",
}
_CLOCKS = {"strict": "strict", "igr": "igr", "wn": "igr", "tk02": "tk02", "iln": "lognormal"}
_CLOCKS_3_2_8 = {"igr": "gamma", "tk02": "tk02-log"}
"""The clocks whose meaning changed in MrBayes 3.2.8."""
_CLOCK_DESCRIPTIONS = {
    "igr": "white noise, in which a rate's variance is igrvar over the branch's length",
    "gamma": "independent gamma rates with the variance igrvar",
    "tk02": "tk02var is a variance of the rate",
    "tk02-log": "tk02var is a variance of the log rate",
}
_IGR_VARIANCE_3_2_8 = "exponential(1)"
_GENE_COPIES = {"haploid": 1.0, "zlinked": 1.5, "diploid": 2.0}
_SHARED_TREE_REASON = "all parts of the data share one time tree and one clock"


def translate_time_settings(
    session: Session, divisions: list[Division], constraints: dict[str, Constraint]
) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the `[time]` table, which is empty for a non-clock tree, and the age priors of `constraints` by key."""
    tree_prior = _TREE_PRIORS.get(get_shared_setting(divisions, "brlenspr").keyword)
    if tree_prior is None:
        _report_unused_calibrations(session, set(), "the tree has no clock. See prset brlenspr=clock:...")
        return {}, {}
    require_linked(divisions, ["brlens"], _SHARED_TREE_REASON)
    clock_rate = get_shared_setting(divisions, "clockratepr")
    time: dict[str, Any] = {
        "tree_prior": tree_prior,
        "clock_rate": translate_prior(clock_rate, "positive"),
        "priors": {},
    }
    if tree_prior == "constant":
        _translate_coalescent(time, divisions, clock_rate, session.notices)
    elif tree_prior != "uniform":
        _translate_birth_death(time, divisions, session.notices)
    _translate_clock(time, divisions, session)

    # MrBayes also applies calibrations, whatever nodeagepr says, once the rate is anything but its default.
    node_age_prior = get_shared_setting(divisions, "nodeagepr")
    is_calibrated = node_age_prior.keyword == "calibrated" or clock_rate != get_default_setting("clockratepr")
    ages = _translate_calibrations(time, session, constraints) if is_calibrated else {}
    if not is_calibrated:
        _report_unused_calibrations(session, set(), "calibrations are off. See prset nodeagepr=calibrated.")
    if "root_age" not in time and tree_prior != "constant":
        time["root_age"] = translate_age_prior(get_shared_setting(divisions, "treeagepr"))
    if time.get("ages") or ages:
        session.notices += _list_dating_notices(
            time, session, clock_rate, [constraints[key] for key in constraints.keys() - ages]
        )
    return time, ages


def _list_dating_notices(
    time: dict[str, Any], session: Session, clock_rate: Setting, uncalibrated_clades: list[Constraint]
) -> list[str]:
    """Return notices of likely mistakes in the `time` settings, and of results that will differ from MrBayes'."""
    is_included = ~session.is_deleted
    shift_ages = {str(Distribution("fixed", (shift,))) for ages in time.get("shifts", {}).values() for shift in ages}
    has_sampled_ancestors = time["tree_prior"] == "fossilized-birth-death" and time["strategy"] != "fossiltip"
    oldest_fossil_age = max((get_bounds(parse_age(age))[1] for age in time["ages"].values()), default=0.0)
    notice_conditions = {
        "no fossil is a sampled ancestor at the root. MrBayes allows that, with a probability that depends on the "
        "unit of time.": has_sampled_ancestors and 0 < oldest_fossil_age > get_bounds(parse_age(time["root_age"]))[0],
        "the tree is calibrated, but as in MrBayes its clock rate is fixed at 1 substitution per site and unit of "
        "time, which is rarely intended. See prset clockratepr.": not clock_rate.option,
        "the coalescent allows for the ages of the tips. MrBayes 3.2.7's does not.": (
            get_tree_prior(time["tree_prior"]).is_coalescent and time["ages"]
        ),
        "ages may differ somewhat from those of MrBayes 3.2.7, whose clock:uniform does not count the lineages "
        "inside a constraint that has no calibration.": (
            time["tree_prior"] == "uniform"
            and any(1 < is_included[clade.taxa].sum() < is_included.sum() for clade in uncalibrated_clades)
        ),
        "a fossil whose age is that of a rate shift counts in the younger epoch. MrBayes 3.2.7 gives it a "
        "probability of 1e-20.": shift_ages & set(time["ages"].values()),
        "the number of sampled ancestors, and with it the ages, can differ from those of MrBayes 3.2.7, whose move "
        "between tip and ancestor omits the prior of the branch's rate under this clock.": (
            has_sampled_ancestors and time["clock"] in ("igr", "tk02")
        ),
    }
    return [notice for notice, applies in notice_conditions.items() if applies]


def _translate_coalescent(
    time: dict[str, Any], divisions: list[Division], clock_rate: Setting, notices: list[str]
) -> None:
    """Add the priors of the coalescent to `time`.

    MrBayes measures population size in individuals and growth per substitution. They are converted to gene copies and
    to growth per unit of time.
    """
    require_linked(divisions, ["popsize", "growthrate"], _SHARED_TREE_REASON)
    population_size, growth, ploidy = (
        get_shared_setting(divisions, name) for name in ("popsizepr", "growthpr", "ploidy")
    )
    gene_copy_count = _GENE_COPIES[ploidy.keyword]
    time["priors"]["population_size"] = translate_prior(
        population_size, "positive", scale_prior(population_size, gene_copy_count)
    )
    if gene_copy_count != 1:
        notices.append(
            f"population_size counts gene copies, so it is {gene_copy_count:g} times MrBayes' {ploidy.keyword} popsize."
        )
    if growth == get_default_setting("growthpr"):
        return
    if clock_rate.keyword != "fixed" or growth.keyword not in ("fixed", "uniform"):
        raise growth.source.make_error("is supported only as fixed or uniform, and with a fixed clockratepr.")
    time["tree_prior"] = "exponential"
    time["priors"]["growth_rate"] = translate_prior(growth, "real", scale_prior(growth, clock_rate.numbers[0]))


def _translate_birth_death(time: dict[str, Any], divisions: list[Division], notices: list[str]) -> None:
    """Add the priors, sampling strategy and rate shifts of a birth-death process to `time`."""
    has_fossils = time["tree_prior"] == "fossilized-birth-death"
    require_linked(
        divisions, ["speciationrate", "extinctionrate", *["fossilizationrate"] * has_fossils], _SHARED_TREE_REASON
    )
    priors, sampling = time["priors"], get_shared_setting(divisions, "sampleprob")
    has_sampled_ancestors = has_fossils and get_shared_setting(divisions, "samplestrat").keyword != "fossiltip"
    option_by_parameter = {"diversification": "speciationpr", "turnover": "extinctionpr"}
    option_by_parameter |= {"fossilization": "fossilizationpr"} if has_fossils else {}
    priors |= _translate_rate_priors(
        {parameter: get_shared_setting(divisions, name) for parameter, name in option_by_parameter.items()},
        has_sampled_ancestors,
        notices,
    )
    if not 0 < sampling.numbers[0] <= 1:
        raise sampling.source.make_error("must be greater than 0 and at most 1.")
    priors["sampling"] = sampling.numbers[0]
    strategy = get_shared_setting(divisions, "samplestrat")
    if strategy.keyword not in (valid_strategies := ("random", *get_tree_prior(time["tree_prior"]).strategies)):
        raise strategy.source.make_error(f"does not fit this brlenspr, which takes {', '.join(valid_strategies)}.")
    time["strategy"] = strategy.keyword
    if any(strategy.shifts) and (not has_fossils or strategy.keyword == "fossiltip"):
        raise strategy.source.make_error("has shifts, which need clock:fossilization and random or diversity sampling.")
    if has_fossils:
        shifts = zip(("fossilization", "diversification", "turnover"), strategy.shifts, strict=False)
        time["shifts"] = {parameter: sorted(ages) for parameter, ages in shifts if ages}


def _translate_rate_priors(
    settings: dict[str, Setting], has_sampled_ancestors: bool, notices: list[str]
) -> dict[str, str]:
    """Return the priors of a birth-death process by parameter name.

    `settings` maps "diversification", "turnover" and optionally "fossilization" to their MrBayes priors. In MrBayes
    3.2.8, an exponential extinctionpr or fossilizationpr changes the meaning of all three options, but only if
    `has_sampled_ancestors`.
    """
    speciation, *other_settings = settings.values()
    exponential = next((setting.source for setting in other_settings if setting.keyword == "exponential"), None)
    if exponential and has_sampled_ancestors:
        notices.append(
            f"{exponential.location}: as in MrBayes 3.2.8, an exponential {exponential.name} makes speciationpr, "
            "extinctionpr and fossilizationpr the priors of the rates themselves, and not of their net rate and ratios."
        )
        rate_specs = get_tree_prior("fossilized-birth-death").direct_rates
        return {
            rate_specs[parameter].name: translate_prior(setting, "unit" if setting.keyword == "beta" else "positive")
            for parameter, setting in settings.items()
        }
    if exponential:
        notices.append(
            f"{exponential.location}: as in MrBayes 3.2.8, {exponential.name} is the prior of a ratio of rates under "
            "this tree prior, so its exponential is truncated at 1."
        )
    priors = {"diversification": translate_prior(speciation, "positive")}
    for parameter, setting in list(settings.items())[1:]:
        family = "truncated-exponential" if setting.keyword == "exponential" else setting.keyword
        priors[parameter] = translate_prior(setting, "unit", Distribution(family, setting.numbers))
    return priors


def _translate_clock(time: dict[str, Any], divisions: list[Division], session: Session) -> None:
    """Add the clock model and the prior of its variance to `time`."""
    clock = get_shared_setting(divisions, "clockvarpr")
    if clock.keyword not in _CLOCKS:
        raise clock.source.make_error(f"is not supported. The clocks are {', '.join(_CLOCKS)}.")
    time["clock"] = _CLOCKS[clock.keyword]
    if clock.keyword != "strict":
        require_linked(divisions, [f"{clock.keyword}var", f"{clock.keyword}branchrates"], _SHARED_TREE_REASON)
        variance = get_shared_setting(divisions, f"{clock.keyword}varpr")
        time["priors"]["clock_variance"] = translate_prior(variance, "positive")
        if clock.keyword in _CLOCKS_3_2_8:
            _choose_clock_version(time, clock, variance, session)


def _choose_clock_version(time: dict[str, Any], clock: Setting, variance: Setting, session: Session) -> None:
    """Give `clock` the meaning of MrBayes 3.2.8 if the block needs that version, and add a notice either way."""
    old_clock, new_clock, option = _CLOCKS[clock.keyword], _CLOCKS_3_2_8[clock.keyword], clock.source
    has_new_default = clock.keyword == "igr" and not variance.option
    # The names ibr and bm are older than either version.
    has_current_name = clock.keyword.startswith(option.text.lower())
    subject = f"{option.location}: clockvarpr={option.text} has the meaning of MrBayes"
    if session.version_3_2_8_options and has_current_name:
        version_option = session.version_3_2_8_options[0]
        time["clock"] = new_clock
        if has_new_default:
            time["priors"]["clock_variance"] = _IGR_VARIANCE_3_2_8
        session.notices.append(
            f"{subject} 3.2.8 ({_CLOCK_DESCRIPTIONS[new_clock]}), since {version_option.name}={version_option.text} "
            f"({version_option.location}) needs that version."
        )
    else:
        default_remedy = f", and add its default to the block: prset igrvarpr={_IGR_VARIANCE_3_2_8}" * has_new_default
        session.notices.append(
            f"{subject} 3.2.7 ({_CLOCK_DESCRIPTIONS[old_clock]}), unless --clock overrides it. For that of "
            f"3.2.8 ({_CLOCK_DESCRIPTIONS[new_clock]}), give --clock {new_clock}{default_remedy}."
        )


def _translate_calibrations(
    time: dict[str, Any], session: Session, constraints: dict[str, Constraint]
) -> dict[str, str]:
    """Add the tip and root calibrations to `time`, and return the age priors of the other `constraints` by key.

    A calibration of the root replaces treeagepr.
    """
    taxa, is_included = session.alignment.taxa, ~session.is_deleted
    time["ages"] = {
        taxa[taxon]: translate_age_prior(setting)
        for taxon, setting in sorted(session.tip_ages.items())
        if is_included[taxon] and setting.keyword != "unconstrained"
    }
    clade_ages, used_keys = {}, set()
    for key, setting in session.node_ages.items():
        taxon_count = is_included[constraints[key].taxa].sum() if key in constraints else 0
        if setting.keyword == "unconstrained" or taxon_count < 2:
            continue
        used_keys.add(key)
        if taxon_count < is_included.sum():
            clade_ages[key] = translate_age_prior(setting)
        elif time.setdefault("root_age", translate_age_prior(setting)) != translate_age_prior(setting):
            raise setting.source.make_error("calibrates the root a second time. Keep one of the two.")
    _report_unused_calibrations(session, {*used_keys, *session.tip_ages}, "its constraint is not enforced.")
    return clade_ages


def _report_unused_calibrations(session: Session, used_keys: set[int | str], reason: str) -> None:
    """Add a notice that gives `reason` for the calibrations whose taxon index or key is not in `used_keys`."""
    entries = (*session.tip_ages.items(), *session.node_ages.items())
    if unused_options := [
        setting.source for key, setting in entries if key not in used_keys and setting.keyword != "unconstrained"
    ]:
        names = format_name_list([option.name for option in unused_options], 8)
        session.notices.append(
            f"{unused_options[0].location}: as in MrBayes, the calibration of {names} is not used: {reason}"
        )
