"""What a module must define to be a model of rate variation among sites.

Every command imports these modules to parse model strings, so they must not import numba (`mcmcmc.jit`) or scipy at
run time. `kernel.py` compiles a model's `fill_categories` when an analysis first uses it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mcmcmc.models.parameter_definition import ParameterDefinition

if TYPE_CHECKING:
    from mcmcmc.models.site_rates.kernel import RateCategories


@dataclass(frozen=True)
class SiteRateModel:
    """A discrete distribution of rates among the variable sites, with mean 1. Any of them combines with `+I`.

    Attributes:
        term: Its name in a model string, which the number of categories follows: "G" for `+G4`.
        description: A noun phrase for `check` and the methods paragraph, with the field `{category_count}`.
        parameters: Its parameters, in the order of their sample columns.
        make_labels: From the number of categories, the labels of each parameter's sample columns.
        parse_braces: From the numbers in the term's braces and the number of categories, each parameter's values.
        make_example: From the number of categories, numbers for the braces that an error message shows.
        fill_categories: Sets `rates` and `weights` from `values`, in the subset of Python that numba compiles, and
            without allocating. The sampler and the simulator both use it.
        rate_label: If not empty, the categories' rates are recorded too, as the columns `LABEL_1`, `LABEL_2`, ...
    """

    term: str
    description: str
    parameters: tuple[ParameterDefinition, ...]
    make_labels: Callable[[int], tuple[tuple[str, ...], ...]]
    parse_braces: Callable[[tuple[float, ...], int], tuple[tuple[float, ...], ...]]
    make_example: Callable[[int], tuple[float, ...]]
    fill_categories: Callable[["RateCategories"], None]
    rate_label: str = ""

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(definition.default.name for definition in self.parameters)
