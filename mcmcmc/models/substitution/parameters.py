"""The parameters of the substitution families, and the partitions' rate multiplier. Default priors are MrBayes'."""

from mcmcmc.models.parameter_definition import FLAT_DIRICHLET, ParameterDefinition, check_positive, check_proportions
from mcmcmc.models.substitution.amino_acids import MIXED_MATRIX_NAMES
from mcmcmc.models.substitution.family import BASE_PAIRS
from mcmcmc.spec.analysis import Distribution, Parameter

_ARROW = "\N{LEFT RIGHT ARROW}"
_AMINO_ACID_PAIR_COUNT = 190


def define_ratio(name: str, description: str, example: float = 2.0) -> ParameterDefinition:
    """Return a ratio of two rates, whose default prior is uniform on ratio / (1 + ratio)."""
    default = Parameter(name, (name,), "positive", Distribution("beta-prime", (1.0, 1.0)))
    return ParameterDefinition(default, name, {name: description}, example=(example,))


def _check_exchangeabilities(name: str, values: tuple[float, ...]) -> None:
    """Allow zeros for amino acids, as published matrices have them. Among four bases, they could isolate a state."""
    if not (len(values) >= _AMINO_ACID_PAIR_COUNT - 1 and min(values) == 0 < max(values)):
        check_positive(name, values)


STATE_COUNT_WEIGHTS = "state_count_weights"


def make_state_count_weights(unordered_counts: tuple[int, ...], ordered_counts: tuple[int, ...] = ()) -> Parameter:
    """Return the proportions of Mk characters with each of `unordered_counts` and `ordered_counts` possible states."""
    labels = tuple(f"state_count_weight_{count}" for count in unordered_counts)
    labels += tuple(f"ordered_count_weight_{count}" for count in ordered_counts)
    return Parameter(STATE_COUNT_WEIGHTS, labels, "simplex", Distribution("dirichlet", (1.0,) * len(labels)))


SUBSTITUTION_PARAMETERS = (
    define_ratio("kappa", "Ratio of the transition rate to the transversion rate"),
    define_ratio("kappa_ag", f"Ratio of the A{_ARROW}G transition rate to the transversion rate"),
    define_ratio("kappa_ct", f"Ratio of the C{_ARROW}T transition rate to the transversion rate"),
    ParameterDefinition(
        Parameter("rates", (), "simplex", FLAT_DIRICHLET),
        "the exchange rates",
        {f"rate_{pair.lower()}": f"Relative rate of {_ARROW.join(pair)}" for pair in BASE_PAIRS}
        | {"submodel": "Which exchange rates are equal: equal digits in the order AC, AG, AT, CG, CT, GT"},
        _check_exchangeabilities,
        example=(1.2, 3.1, 0.7, 0.9, 4.4),
    ),
    ParameterDefinition(
        Parameter("matrix", ("matrix",), "choice", Distribution("categorical", (1.0,)), MIXED_MATRIX_NAMES),
        "the amino-acid matrix",
        {"matrix": "The amino-acid matrix, which is sampled"},
    ),
    ParameterDefinition(
        Parameter("frequencies", (), "simplex", FLAT_DIRICHLET),
        "the state frequencies",
        {f"freq_{base.lower()}": f"Equilibrium frequency of {base}" for base in "ACGT"},
        check_proportions,
        example=(0.3, 0.2, 0.22, 0.28),
    ),
    ParameterDefinition(
        Parameter(STATE_COUNT_WEIGHTS, (), "simplex", FLAT_DIRICHLET),
        "the weights of the numbers of states",
        {
            "state_count_weight": "Proportion of the characters that have this many possible states",
            "ordered_count_weight": "Proportion of the characters that have this many possible ordered states",
        },
    ),
    ParameterDefinition(
        Parameter("rate_multiplier", (), "simplex", FLAT_DIRICHLET),
        "the rate multipliers",
        {"rate_multiplier": "This partition's rate, relative to the mean over all sites"},
    ),
)
