"""The resolved analysis: everything that decides which samples are drawn."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.alignment import Alignment, Patterns
from mcmcmc.characters.excluded_patterns import ExcludedPatterns

RATE_ONE, RATE_ZERO = -1, -2
"""Values of `SiteModel.exchange_classes` for an exchangeability that is fixed at 1 or at 0."""


@dataclass(frozen=True)
class Scaling:
    """A factor that follows the sampled quantity `column`: ((value - `offset`) / `reference`) ** `power`.

    `power` is 1 or -1. Unless `is_normalized`, a scaled density omits its Jacobian, 1 / factor.
    """

    column: str
    reference: float
    power: int
    offset: float = 0.0
    is_normalized: bool = True

    def compute_factor(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return ((values - self.offset) / self.reference) ** self.power

    def __str__(self) -> str:
        value = f"({self.column}-{self.offset:g})" if self.offset else self.column
        return f"{value}/{self.reference:g}" if self.power == 1 else f"{self.reference:g}/{value}"


@dataclass(frozen=True)
class Distribution:
    """A prior, such as `exponential(10)`, shifted by `offset`. The family `fixed` holds the values themselves.

    A `normal` is truncated at `offset` unless the parameter is real, and is not shifted by it. `one-over-x` is
    improper. With a `scaling`, which only default priors have, the excess over `offset` is multiplied by its factor.
    """

    family: str
    arguments: tuple[float, ...]
    offset: float = 0.0
    scaling: Scaling | None = None

    def __str__(self) -> str:
        offset, *arguments = (repr(float(value)).removesuffix(".0") for value in (self.offset, *self.arguments))
        factor = f" * {self.scaling}" if self.scaling else ""
        return f"{offset + '+' if self.offset else ''}{self.family}({','.join(arguments)}){factor}"


@dataclass(frozen=True)
class Parameter:
    """A number or vector of the model. `labels` name its columns in the samples, one for each value.

    | `support`              | Values                                                  | Prior                     |
    |------------------------|---------------------------------------------------------|---------------------------|
    | positive, unit, real   | one number                                              | any of one number         |
    | positive               | several population sizes                                | that of the first         |
    | simplex                | proportions that sum to 1                               | dirichlet                 |
    | ascending              | ordered positive numbers                                | ordered-ratios()          |
    | choice                 | an index into `levels`                                  | categorical(weights)      |
    | grouped                | six exchange rates, then which of them are equal        | dirichlet, of six         |

    `scales` multiply the values wherever they are used or reported: rate multipliers are a simplex of the
    partitions' proportions of all substitutions, each divided by its proportion of the sites. Fixed values are too.
    `start` holds values to begin from, before scaling. Each of the `hyperparameters` is the index of an argument of
    `prior`, and the scalar parameter that replaces it. The argument's own value then only sets the starting value.
    """

    name: str
    labels: tuple[str, ...]
    support: Literal["positive", "unit", "real", "simplex", "ascending", "choice", "grouped"]
    prior: Distribution
    levels: tuple[str, ...] = ()
    scales: tuple[float, ...] = ()
    start: tuple[float, ...] = ()
    hyperparameters: tuple[tuple[int, "Parameter"], ...] = ()

    @property
    def is_free(self) -> bool:
        return self.prior.family != "fixed"


@dataclass(frozen=True)
class Selection:
    """The ratios of nonsynonymous to synonymous rates in a codon model.

    The values of `omegas`, concatenated, are those of the site classes. `nonsynonymous` has an entry for each pair of
    states.
    """

    omegas: tuple[Parameter, ...]
    nonsynonymous: tuple[bool, ...]


@dataclass(frozen=True)
class SiteRates:
    """Rate variation among sites, by the model that `term` names in `models/site_rates/catalogue.py`."""

    term: str
    category_count: int
    parameters: tuple[Parameter, ...]


@dataclass(frozen=True)
class SiteModel:
    """A reversible substitution model, with variation of rates among sites.

    `exchange_classes` has an entry for each pair of states (AC, AG, AT, CG, CT, GT): an index into the concatenated
    values of `exchangeabilities`, or RATE_ONE or RATE_ZERO. With a `matrix_choice`, the fixed `exchangeabilities` and
    `frequencies` hold one set of values for each of its levels, and the classes index the first set.

    `class_weights` is the simplex of a mixture's site classes, each of which has its own rate matrix. A branch of
    length 1 has `changes_per_length` expected changes of state, times the `multiplier`, which is a parameter and the
    index of one of its values. If `has_site_table`, the results include estimates for each site.

    With `class_state_counts`, each class is an Mk model on only that many of the states, and the data do not say which
    of them a character shows. The last `ordered_class_count` classes have ordered states. Each kind's counts ascend.
    """

    exchangeabilities: tuple[Parameter, ...]
    exchange_classes: tuple[int, ...]
    frequencies: Parameter
    site_rates: SiteRates | None = None
    pinvar: Parameter | None = None
    selection: Selection | None = None
    class_weights: Parameter | None = None
    matrix_choice: Parameter | None = None
    multiplier: tuple[Parameter, int] | None = None
    changes_per_length: float = 1.0
    has_site_table: bool = False
    class_state_counts: tuple[int, ...] = ()
    ordered_class_count: int = 0

    @property
    def category_count(self) -> int:
        """The number of rate categories in each site class."""
        return self.site_rates.category_count if self.site_rates else 1

    @property
    def class_count(self) -> int:
        """The number of site classes, and so of rate matrices."""
        return len(self.class_weights.labels) if self.class_weights else 1

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        optional = (
            *(self.site_rates.parameters if self.site_rates else ()),
            self.pinvar,
            *(self.selection.omegas if self.selection else ()),
            self.class_weights,
            self.matrix_choice,
            self.multiplier and self.multiplier[0],
        )
        return (*self.exchangeabilities, self.frequencies, *(parameter for parameter in optional if parameter))


@dataclass(frozen=True, eq=False)
class Partition:
    """Sites that share a site model. Partitions that name the same parameter share its value.

    `excluded` are the patterns that could not have been recorded, for each mask of scored taxa.
    Partitions with the same `length_set` share their branch lengths. `columns` is
    [site, column of the alignment], with three columns for a codon and two for a doublet.
    """

    name: str
    patterns: Patterns
    model: SiteModel
    excluded: ExcludedPatterns | None = None
    length_set: int = 0
    columns: NDArray[np.intp] | None = None


@dataclass(frozen=True)
class Clade:
    """Taxa, by index, that every tree must keep together. In a time tree, `age` calibrates their ancestor."""

    name: str
    taxa: frozenset[int]
    age: Distribution | None = None


@dataclass(frozen=True, eq=False)
class UserTree:
    """A tree as in `samples.Trees`. It may be rooted or have polytomies, and `lengths` may be missing."""

    parents: NDArray[np.int32]
    lengths: NDArray[np.float64] | None = None


@dataclass(frozen=True)
class TreePrior:
    """The prior of a time tree.

    `kind` names a module of `models/tree_priors/`. `parameters` has the parameters that it defines, by name, with one
    for each epoch, youngest first. `times` has the ages that separate the epochs or grid cells, by the same names.
    `strategy` is how the taxa were sampled. `grid_scaling` multiplies a skygrid's boundaries. With `has_direct_rates`,
    the parameters named diversification, turnover and fossilization are the rates of speciation, extinction and fossil
    sampling.
    """

    kind: str
    parameters: dict[str, tuple[Parameter, ...]] = field(default_factory=dict)
    times: dict[str, tuple[float, ...]] = field(default_factory=dict)
    strategy: str = "random"
    grid_scaling: Scaling | None = None
    has_direct_rates: bool = False


@dataclass(frozen=True)
class TimeModel:
    """A rooted tree with ages, counted back from `present` (a calendar year, if there is one), and a clock.

    `tip_ages` has a prior for each taxon, `fixed` where it is known. `root_age` and the clades' calibrations
    multiply the tree prior. Priors other than the coalescents are conditional on the root, and need `root_age`.
    """

    tip_ages: tuple[Distribution, ...]
    tree_prior: TreePrior
    clock_rate: Parameter
    clock: str = "strict"
    clock_variance: Parameter | None = None
    root_age: Distribution | None = None
    present: float | None = None
    unit: str = "years"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        tree = (parameter for epochs in self.tree_prior.parameters.values() for parameter in epochs)
        return (self.clock_rate, *([self.clock_variance] if self.clock_variance else []), *tree)


@dataclass(frozen=True, eq=False)
class Analysis:
    """The data, model, priors and sampler settings. A field that is None is chosen by the program.

    `alignment` has only the taxa that are analysed. `constraints` must be compatible; a fixed topology is given as all
    of its clades. A `branch_prior` of the family `fixed` keeps the lengths of `start_tree`, and is unused with `time`.
    `heat` is the power of the likelihood in the hottest chain. `move_weights` multiply the default weights, by move
    name. `float_bits` is 32 or 64. With `evidence`, some chains are the stepping stones of a marginal likelihood.
    `round_and_warmup_lengths`, in generations, are those of a stored run that is being continued. `engine` is
    the likelihood engine.
    """

    alignment: Alignment
    partitions: tuple[Partition, ...]
    branch_prior: Distribution
    seed: int
    run_count: int = 4
    chain_count: int | None = None
    prior_only: bool = False
    heat: float | None = None
    move_weights: dict[str, float] = field(default_factory=dict)
    float_bits: int | None = None
    constraints: tuple[Clade, ...] = ()
    start_tree: UserTree | None = None
    time: TimeModel | None = None
    evidence: bool = False
    round_and_warmup_lengths: tuple[int, int] | None = None
    engine: Literal["dense", "sparse"] | None = None

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """The distinct parameters, fixed ones and hyperparameters included."""
        parameters = [parameter for partition in self.partitions for parameter in partition.model.parameters]
        parameters += self.time.parameters if self.time else ()
        for parameter in parameters:  # The loop also visits what it appends.
            parameters += [hyperparameter for _, hyperparameter in parameter.hyperparameters]
        return tuple({parameter.name: parameter for parameter in parameters}.values())

    @cached_property
    def free_parameters(self) -> tuple[Parameter, ...]:
        return tuple(parameter for parameter in self.parameters if parameter.is_free)

    @property
    def length_set_count(self) -> int:
        return 1 + max(partition.length_set for partition in self.partitions)
