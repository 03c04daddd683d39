"""Free rates among sites (Yang 1995; Soubrier et al. 2012): `+R3`, or `+R3{w1,r1,w2,r2,w3,r3}`.

Category k has weight w[k] and rate r[k]. The rates ascend, which prevents label switching, and their mean is 1. Let
W[k] = w[k] + w[k + 1] + ... be the weight of category k and all faster ones, and let the rate before the first be 0.
The increments

    d[k] = (r[k] - r[k - 1]) * W[k]

are positive exactly when the rates ascend, and their sum is the mean rate. So the parameters are two simplexes, w and
d. Given w, the rates are linear in d, so a flat Dirichlet prior on d is uniform over ascending rates with mean 1.

Both default priors are Dirichlet(2, ..., 2), whose density vanishes where a category is empty or two rates coincide.
The parameters are not identifiable there, and under flat priors a chain takes several times as long to converge.
"""

from typing import TYPE_CHECKING

import numpy as np

from mcmcmc.errors import InputError
from mcmcmc.models.parameter_definition import ParameterDefinition, check_positive, check_proportions
from mcmcmc.models.site_rates.definition import SiteRateModel
from mcmcmc.spec.analysis import Distribution, Parameter

if TYPE_CHECKING:
    from mcmcmc.models.site_rates.kernel import RateCategories

_DEFAULT_PRIOR = Distribution("dirichlet", (2.0,))
# Allows for weights that are rounded.
_MAX_WEIGHT_SUM = 1.05


def _fill_categories(categories: "RateCategories") -> None:
    """Set the weights and rates from `categories.values`, which holds w and then d."""
    values, category_count = categories.values, len(categories.rates)
    rate = 0.0
    for category in range(category_count):
        tail_weight = 0.0
        for faster_category in range(category, category_count):
            tail_weight += values[faster_category]
        rate += values[category_count + category] / tail_weight
        categories.rates[category] = rate
        categories.weights[category] = values[category]


def _parse_braces(numbers: tuple[float, ...], category_count: int) -> tuple[tuple[float, ...], ...]:
    """Return w and d from alternating weights and rates, in any order. As in IQ-TREE, both are normalized."""
    if len(numbers) != 2 * category_count:
        raise InputError(
            f"+R{category_count} takes {2 * category_count} values in braces, the weight and then the rate of each "
            f"category, not {len(numbers)}."
        )
    check_positive("each weight and rate of +R", numbers)
    rates, weights = np.array(sorted(zip(numbers[1::2], numbers[::2], strict=True))).T
    # With +I, IQ-TREE writes weights that sum to 1 - pinvar. A larger sum suggests swapped weights and rates.
    if weights.sum() > _MAX_WEIGHT_SUM:
        raise InputError(
            f"the weights of +R{category_count} sum to {weights.sum():g}, which is more than 1. "
            "Write the weight and then the rate of each category."
        )
    increments = np.diff(rates, prepend=0) * weights[::-1].cumsum()[::-1]
    return tuple(tuple((vector / vector.sum()).tolist()) for vector in (weights, increments))


def _check_weights(name: str, values: tuple[float, ...]) -> None:
    check_positive(name, values)
    check_proportions(name, values)


def _make_labels(category_count: int) -> tuple[tuple[str, ...], ...]:
    numbers = range(1, category_count + 1)
    return tuple(tuple(f"free_rate_{kind}_{number}" for number in numbers) for kind in ("weight", "increment"))


def _make_example(category_count: int) -> tuple[float, ...]:
    weight = round(1 / category_count, 4)
    return tuple(value for index in range(category_count) for value in (weight, round((2 * index + 1) * weight, 2)))


MODEL = SiteRateModel(
    term="R",
    description="a free-rate distribution with {category_count} categories, in ascending order of rate",
    parameters=(
        ParameterDefinition(
            Parameter("free_rate_weights", (), "simplex", _DEFAULT_PRIOR),
            "the weights of the rate categories",
            {"free_rate_weight": "Proportion of the variable sites in this rate category; 1 is the slowest"},
            _check_weights,
        ),
        ParameterDefinition(
            Parameter("free_rate_increments", (), "simplex", _DEFAULT_PRIOR),
            "the weighted increments between the categories' rates",
            {
                "free_rate_increment": "This category's rate minus the previous one's, times the total weight of "
                "this and all faster categories",
                "free_rate": "Rate of this category, relative to the mean over the variable sites",
            },
            check_proportions,
        ),
    ),
    make_labels=_make_labels,
    parse_braces=_parse_braces,
    make_example=_make_example,
    fill_categories=_fill_categories,
    rate_label="free_rate",
)
