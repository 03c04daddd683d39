"""A summary of the samples, extended by the results that also need the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mcmcmc.characters.names import match_names
from mcmcmc.config.settings import Settings
from mcmcmc.diagnostics.advice import AdviceContext
from mcmcmc.diagnostics.monitor import ConvergenceMonitor
from mcmcmc.diagnostics.sample_statistics import SampleStatistics
from mcmcmc.diagnostics.stopping_rule import DEFAULT_PRECISION
from mcmcmc.postprocess.adequacy import PartitionAdequacy, assess_model_adequacy
from mcmcmc.postprocess.curves import CurveSummary, summarize_curve
from mcmcmc.postprocess.monophyly import (
    Monophyly,
    compare_with_exact_prior,
    compare_with_sampled_prior,
    compute_log_clade_prior,
    make_constrained_result,
    sample_prior_clades,
)
from mcmcmc.postprocess.mutations import has_few_mutations, reconstruct_mutations
from mcmcmc.postprocess.selection import CodonEstimate, estimate_positive_selection
from mcmcmc.samples import Posterior
from mcmcmc.spec.analysis import Analysis
from mcmcmc.summary.ages import DatedTrees
from mcmcmc.summary.summary import CladeSummary, Summary
from mcmcmc.summary.trees import SummaryTree


@dataclass(frozen=True, kw_only=True)
class CladeAssessment(CladeSummary):
    """A clade's summary, with its prior probability and Bayes factor in `monophyly`."""

    monophyly: Monophyly


class ModelSummary(Summary):
    """A `Summary` with the results that need the `analysis`. Each is computed on first use.

    `analysis` and `settings` are None for the samples of an `external_program`, and these results are then empty. With
    `whole_data`, `adequacy` is checked on all the data rather than a subsample.
    """

    def __init__(
        self,
        posterior: Posterior,
        monitor: ConvergenceMonitor | None = None,
        precision: float = DEFAULT_PRECISION,
        burn_in: float | None = None,
        analysis: Analysis | None = None,
        stop_on: str = "all",
        *,
        settings: Settings | None = None,
        whole_data: bool = False,
        external_program: str | None = None,
    ) -> None:
        super().__init__(posterior, monitor, precision, burn_in, analysis.time if analysis else None, stop_on)
        self.analysis, self._settings, self._whole_data = analysis, settings, whole_data
        self.advice_context = AdviceContext(analysis, external_program)

    @classmethod
    def from_settings(
        cls,
        posterior: Posterior,
        settings: Settings,
        analysis: Analysis,
        monitor: ConvergenceMonitor | None = None,
        burn_in: float | None = None,
        whole_data: bool = False,
    ) -> "ModelSummary":
        """Return the summary of a job's `posterior`, under the stopping rule of its `settings`."""
        return cls(
            posterior,
            monitor,
            settings.precision,
            burn_in,
            analysis,
            settings.stop_on,
            settings=settings,
            whole_data=whole_data,
        )

    @cached_property
    def adequacy(self) -> list[PartitionAdequacy]:
        """The posterior predictive checks of each partition."""
        if not (self.analysis and self._settings):
            return []
        return assess_model_adequacy(self, self.analysis, self._settings, self._whole_data)

    @cached_property
    def population(self) -> CurveSummary | None:
        """The quantity that the tree prior reports through time, such as the population size, if it has one."""
        if self.time and self.dated_trees:
            return summarize_curve(self.time.tree_prior, self.dated_trees)
        return None

    @cached_property
    def selection(self) -> list[CodonEstimate]:
        """Each codon's probability of positive selection, if the model has several omega classes."""
        if not (self.analysis and self.retained_count):
            return []
        return estimate_positive_selection(self.analysis, self.posterior, self.burn_in)

    def _annotate_time_tree(self, tree: SummaryTree, dated_trees: DatedTrees) -> SummaryTree:
        """Return `tree` with the ages of `dated_trees`, and with its mutations if there are few."""
        tree = super()._annotate_time_tree(tree, dated_trees)
        if self.analysis and has_few_mutations(self.analysis, dated_trees):
            return replace(tree, mutations=reconstruct_mutations(self.analysis, tree))
        return tree

    def assess_clade(self, names: Sequence[str]) -> CladeAssessment:
        """Summarize a clade and compare it with its prior. `names` are taxa, or the name of one constraint.

        For time trees, the first call samples the prior with a short run.
        """
        assert self.analysis is not None
        constraints = {clade.name: clade.taxa for clade in self.analysis.constraints}
        constraint_taxa = constraints.get(names[0]) if len(names) == 1 else None
        taxa = sorted(constraint_taxa or set(match_names(names, self.taxa)))
        clade = self.summarize_taxon_set(taxa)
        return CladeAssessment(**vars(clade), monophyly=self._assess_monophyly(self.analysis, taxa))

    def _assess_monophyly(self, analysis: Analysis, taxa: list[int]) -> Monophyly:
        log_prior = compute_log_clade_prior(analysis, taxa)
        if constrained_result := make_constrained_result(log_prior):
            return constrained_result
        if analysis.time:
            return compare_with_sampled_prior(self.statistics, taxa, self._prior_statistics)
        return compare_with_exact_prior(self.statistics, taxa, log_prior)

    @cached_property
    def _prior_statistics(self) -> SampleStatistics | None:
        return sample_prior_clades(self.analysis) if self.analysis else None
