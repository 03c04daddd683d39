"""Convert MrBayes priors to mcmcmc's parameterization and prior syntax."""

import math

from mcmcmc.config.mrbayes.grammar import Setting
from mcmcmc.config.priors import parse_prior
from mcmcmc.spec.analysis import Distribution


def translate_prior(setting: Setting, support: str, prior: Distribution | None = None, size: int = 1) -> str:
    """Format `prior`, by default the distribution with the keyword and numbers of `setting`.

    If the script set `setting`, the prior is validated for a parameter with `support` and `size` components.
    """
    prior = prior or Distribution(setting.keyword, setting.numbers)
    if setting.option:
        with setting.option.location.locate_errors(setting.option.name):
            parse_prior(str(prior), support, size)
        if prior.family == "fixed" and support != "real" and min(prior.arguments) < 0:
            raise setting.option.make_error("cannot be negative.")
    return str(prior)


def translate_ratio_prior(setting: Setting) -> str:
    """Format the prior of a rate ratio x. MrBayes puts the beta or Dirichlet prior in `setting` on x / (1 + x)."""
    return translate_prior(
        setting, "positive", None if setting.keyword == "fixed" else Distribution("beta-prime", setting.numbers)
    )


def translate_simplex_prior(setting: Setting, size: int) -> str:
    """Format the prior of `size` proportions. A single Dirichlet argument is the sum of the concentrations."""
    numbers = setting.numbers or (float(size),)
    if setting.keyword == "dirichlet" and len(numbers) == 1:
        numbers = (numbers[0] / size,) * size
    if len(numbers) != size:
        raise setting.source.make_error(f"has {len(numbers)} numbers, but the model needs {size}.")
    is_symmetric = setting.keyword == "dirichlet" and len(set(numbers)) == 1
    return translate_prior(
        setting, "simplex", Distribution(setting.keyword, numbers[:1] if is_symmetric else numbers), size
    )


def scale_prior(setting: Setting, factor: float) -> Distribution:
    """Return the distribution of `factor` times a variable whose prior is `setting`."""
    *leading_arguments, last_argument = setting.numbers
    match setting.keyword:
        case "exponential" | "gamma":
            return Distribution(setting.keyword, (*leading_arguments, last_argument / factor))
        case "lognormal":
            return Distribution(setting.keyword, (leading_arguments[0] + math.log(factor), last_argument))
    return Distribution(setting.keyword, tuple(number * factor for number in setting.numbers))


def translate_age_prior(setting: Setting) -> str:
    """Format the calibration `setting`.

    MrBayes takes the mean and standard deviation of the age itself, and the mean includes the offset.
    """
    if setting.keyword in ("fixed", "uniform"):
        return translate_prior(setting, "age")
    family = setting.keyword.removeprefix("offset").removeprefix("truncated")
    offset, mean, *extra_arguments = setting.numbers if family != setting.keyword else (0.0, *setting.numbers)
    standard_deviation = extra_arguments[0] if extra_arguments else 1.0
    if offset < 0 or standard_deviation <= 0:
        raise setting.source.make_error("needs ages that are not negative, and a standard deviation greater than 0.")
    if family == "normal":
        return translate_prior(setting, "age", Distribution(family, (mean, standard_deviation), offset))
    if mean <= offset:
        version_hint = " Before MrBayes 3.2.2 the second number was a rate: write minimum + 1/rate."
        raise setting.source.make_error(
            f"needs a mean age greater than {offset:g}.{version_hint * (family == 'exponential')}"
        )
    mean_above_offset = mean - offset
    squared_cv = (standard_deviation / mean_above_offset) * (standard_deviation / mean_above_offset)
    log_variance = math.log1p(squared_cv)
    arguments = {
        "exponential": (1 / mean_above_offset,),
        "gamma": (
            (mean_above_offset / standard_deviation) * (mean_above_offset / standard_deviation),
            mean_above_offset / standard_deviation / standard_deviation,
        ),
        "lognormal": (math.log(mean_above_offset) - log_variance / 2, math.sqrt(log_variance)),
    }
    return translate_prior(setting, "age", Distribution(family, arguments[family], offset))
