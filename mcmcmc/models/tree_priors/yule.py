"""The Yule process: the birth-death process without extinction."""

from dataclasses import replace
from typing import ClassVar

from mcmcmc.models.tree_priors.birth_death import DIVERSIFICATION, SAMPLING, BirthDeath
from mcmcmc.models.tree_priors.definition import TreePriorBuilder
from mcmcmc.spec.analysis import Distribution, Parameter, TreePrior

_ZERO_TURNOVER = Parameter("turnover", ("turnover",), "unit", Distribution("fixed", (0.0,)))


class Yule(BirthDeath):
    description = "Yule process"
    aliases = ()
    parameters: ClassVar = {"diversification": DIVERSIFICATION, "sampling": SAMPLING}

    def build_prior(self, builder: TreePriorBuilder) -> TreePrior:
        prior = builder.build_prior()
        return replace(prior, parameters=prior.parameters | {"turnover": (_ZERO_TURNOVER,)})


TREE_PRIOR = Yule()
