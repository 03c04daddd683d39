"""`check`: the resolved data, model, priors and moves of an analysis, without sampling."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcmcmc.characters.alignment import Alignment
from mcmcmc.config.loading import FilePath
from mcmcmc.config.settings import Settings
from mcmcmc.config.time.description import describe_time, format_time_lines
from mcmcmc.formats.text_table import format_table
from mcmcmc.models.site_rates.catalogue import describe_site_rates
from mcmcmc.run.limits import load_with_limits
from mcmcmc.run.memory import estimate_sample_bytes
from mcmcmc.run.placement import Placement, estimate_rank_bytes, recommend_placement
from mcmcmc.sampler.plan import Plan, make_plan
from mcmcmc.spec.analysis import Analysis, Parameter, Partition

_MAX_VALUES_SHOWN = 6
_CORE_COUNTS = (4, 16, 64, 256)
_SEPARATELY_REPORTED_SETTINGS = {"data_type", "model", "priors", "branch_prior", "move_weights", "partitions", "time"}
_SITE_UNITS = {"codon": "codons", "doublet": "pairs", "standard": "characters", "restriction": "characters"}


@dataclass(frozen=True)
class CheckResult:
    """The analysis that `run` would perform. Print it, or call `to_dict()`.

    `data` are the input files, and `alignment` is the matrix as it was read.
    """

    data: tuple[Path, ...]
    alignment: Alignment
    settings: Settings
    analysis: Analysis
    plan: Plan

    @property
    def memory_bytes(self) -> int:
        """The job's peak resident memory on one rank, with the program itself."""
        (assignment,) = Placement(1, 1, 1).assign_ranks(self.analysis.run_count, self.plan.chains)
        return estimate_rank_bytes(self.plan, assignment, self.settings.generations) + estimate_sample_bytes(
            self.plan, self.settings
        )

    def layouts(self) -> list[dict[str, Any]]:
        """The recommended number of ranks for machines of several sizes, with the modelled speedup over one rank."""
        plan, run_count = self.plan, self.analysis.run_count
        return [
            {
                "ranks": placement.rank_count,
                "divides": placement.describe_division(),
                "speed": round(
                    Placement(1, 1, 1).estimate_seconds(plan, run_count) / placement.estimate_seconds(plan, run_count),
                    1,
                ),
                "bytes_per_rank": max(
                    estimate_rank_bytes(plan, assignment)
                    for assignment in placement.assign_ranks(run_count, plan.chains)
                ),
            }
            for placement in dict.fromkeys(
                recommend_placement(plan, run_count, core_count) for core_count in _CORE_COUNTS
            )
        ]

    def _format_layout_lines(self) -> list[str]:
        rows = [
            (
                str(layout["ranks"]),
                f"modelled {layout['speed']:g}x",
                f"{layout['bytes_per_rank'] / 1e9:.1f} GB each",
                f"dividing {layout['divides']}",
            )
            for layout in self.layouts()
        ]
        return format_table(rows)

    def _describe_tree_priors(self) -> dict[str, str]:
        if self.analysis.time:
            return {}
        settings = self.settings
        topology = "fixed" if settings.fixed_topology else "uniform" + ", constrained" * bool(self.analysis.constraints)
        return {"topology": topology, "branch_lengths": settings.branch_prior}

    def _describe_partitions(self) -> list[dict[str, Any]]:
        """One entry for each partition of the settings. The analysis may divide one into subsets by state count."""
        subsets_by_name: dict[str, list[Partition]] = {}
        partition_settings = self.settings.get_partitions()
        for subset in self.analysis.partitions:
            subsets_by_name.setdefault(
                subset.name if subset.name in partition_settings else subset.name.rpartition(" (")[0], []
            ).append(subset)
        return [
            {
                "name": name,
                "model": partition_settings[name].model,
                "data_type": subsets[0].patterns.alphabet.name,
                "genetic_code": partition_settings[name].genetic_code if subsets[0].model.selection else None,
                "columns": partition_settings[name].sites,
                "sites": sum(0 if subset.columns is None else len(subset.columns) for subset in subsets),
                "sites_with_data": sum(int(subset.patterns.weights.sum()) for subset in subsets),
                "patterns": sum(len(subset.patterns.weights) for subset in subsets),
                "states": sorted(
                    {
                        count
                        for subset in subsets
                        for count in (len(subset.patterns.alphabet.states), *subset.model.class_state_counts)
                    }
                ),
                "branch_lengths": subsets[0].length_set + 1,
                "parameters": list(
                    {item.name: None for subset in subsets for item in subset.model.parameters if item.is_free}
                ),
            }
            for name, subsets in subsets_by_name.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        alignment, analysis = self.alignment, self.analysis
        return {
            "data": ", ".join(map(str, self.data)),
            "data_type": alignment.data_type,
            "taxa": len(alignment.taxa),
            "sites": alignment.site_count,
            "taxon_names": list(alignment.taxa),
            "taxa_analysed": len(analysis.alignment.taxa),
            "model": self.settings.model_text,
            "partitions": self._describe_partitions(),
            "priors": self._describe_tree_priors()
            | {parameter.name: str(parameter.prior) for parameter in analysis.parameters},
            "time": describe_time(analysis) if analysis.time else None,
            **self.settings.model_dump(mode="json", exclude=_SEPARATELY_REPORTED_SETTINGS),
            "engine": analysis.engine,
            "chains": self.plan.chains,
            "float_bits": self.plan.float_bits,
            "warmup": self.plan.warmup,
            "swap_interval": self.plan.swap_interval,
            "moves": dict(self.plan.moves),
            "memory_bytes": self.memory_bytes,
            "bytes_per_chain": self.plan.bytes_per_chain,
            "layouts": self.layouts(),
            "notices": list(analysis.alignment.notices),
        }

    def __str__(self) -> str:
        analysis, settings = self.analysis, self.settings
        priors = self._describe_tree_priors() | {
            parameter.name: _format_prior(parameter) for parameter in analysis.parameters
        }
        target = " of the parameters alone" * (settings.stop_on == "parameters")
        stop_conditions = [f"at convergence{target}, with precision {settings.precision:g}"] * settings.auto_stop
        stop_conditions += [f"after {settings.max_time:,.10g} s"] if settings.max_time else []
        stop_conditions += [f"after {settings.generations:,} generations"] if settings.generations else []
        sections = {
            "Data": self._format_data_lines(),
            "Model": self._format_model_lines() + ["The data are ignored (--prior-only)."] * settings.prior_only,
            "Tree": self._format_tree_lines(),
            "Priors": format_table(list(priors.items())),
            "Start": format_table(
                [
                    (parameter.name, _format_numbers(parameter.start))
                    for parameter in analysis.parameters
                    if parameter.start
                ]
            ),
            "Chains": [
                f"runs: {settings.runs}, chains in each: {self.plan.chains}, "
                f"seed: {'drawn at the start' if settings.seed is None else settings.seed}",
                f"at least {self.plan.warmup:,} generations of warm-up, in float{self.plan.float_bits}",
            ],
            "Engine": [str(analysis.engine)],
            "Moves": format_table([(name, f"{proportion:8.3%}") for name, proportion in self.plan.moves.items()]),
            "Stops": [", or ".join(stop_conditions)],
            "Memory": [f"about {self.memory_bytes / 1e6:,.0f} MB on one rank, with the program itself"],
            "Ranks": self._format_layout_lines(),
        }
        lines = [
            f"{'' if index else title:8}{line}" for title, texts in sections.items() for index, line in enumerate(texts)
        ]
        return "\n".join([*lines, *(f"Notice: {notice}" for notice in analysis.alignment.notices)])

    def _format_data_lines(self) -> list[str]:
        alignment, settings = self.alignment, self.settings
        pattern_count = sum(len(partition.patterns.weights) for partition in self.analysis.partitions)
        type_label = "DNA" if alignment.data_type == "dna" else alignment.data_type.capitalize()
        lists = {"excluded": settings.exclude, "ordered": settings.ordered, "deleted": ", ".join(settings.delete)}
        lists["further constant A, C, G, T"] = ", ".join(map(str, settings.constant_sites))
        return [
            _truncate_text(", ".join(map(str, self.data)), 1000),
            f"{type_label}: {len(alignment.taxa):,} taxa, {alignment.site_count:,} sites, {pattern_count:,} patterns",
            *(f"{title}: {_truncate_text(text)}" for title, text in lists.items() if text),
        ]

    def _format_model_lines(self) -> list[str]:
        partitions, length_set_count = self._describe_partitions(), self.analysis.length_set_count
        rows = [
            (
                partition["name"],
                _truncate_text(partition["model"], 60)
                + f" ({partition['genetic_code']} code)" * bool(partition["genetic_code"]),
                f"{partition['sites']:,} {_SITE_UNITS.get(partition['data_type'], 'sites')}",
                f"branch lengths {partition['branch_lengths']}" * (length_set_count > 1),
                _truncate_text(partition["columns"], 40),
            )
            for partition in partitions
        ]
        site_rates = [f"rates among sites: {phrase}" for phrase in describe_site_rates(self.analysis)]
        if not self.settings.partitions:
            return [rows[0][1], *site_rates]
        has_rates = any(partition.model.multiplier for partition in self.analysis.partitions)
        lengths = f"{length_set_count} sets of branch lengths" if length_set_count > 1 else "one set of branch lengths"
        return [
            f"{len(rows):,} partitions, with {lengths}{' and rate multipliers' * has_rates}",
            *format_table(rows),
            *site_rates,
        ]

    def _format_tree_lines(self) -> list[str]:
        settings = self.settings
        return [
            *(format_time_lines(self.analysis, include_tips=True) if self.analysis.time else ["unrooted"]),
            *(
                f"constraint {name}: {_truncate_text(', '.join(constraint.taxa))}"
                for name, constraint in settings.constraints.items()
            ),
            *([f"fixed topology: {_truncate_text(settings.fixed_topology)}"] if settings.fixed_topology else []),
            *([f"starting tree: {_truncate_text(settings.start_tree)}"] if settings.start_tree else []),
            *(
                [f"outgroup of the summary tree: {_truncate_text(', '.join(settings.outgroup))}"]
                if settings.outgroup
                else []
            ),
        ]


def _truncate_text(text: str, width: int = 90) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def _format_numbers(values: Sequence[float]) -> str:
    """`values` with commas, abbreviated if there are more than `_MAX_VALUES_SHOWN`."""
    visible_values = values if len(values) <= _MAX_VALUES_SHOWN else values[:3]
    return ",".join(f"{value:g}" for value in visible_values) + f",... {len(values):,} values" * (
        len(visible_values) < len(values)
    )


def _format_prior(parameter: Parameter) -> str:
    """The prior of `parameter` in one line."""
    prior = parameter.prior
    if parameter.support == "choice":
        return ", ".join(
            f"{level} {weight:.3g}" for level, weight in zip(parameter.levels, prior.arguments, strict=True)
        )
    jumps = f", over {len(parameter.levels)} submodels" * (parameter.support == "grouped")
    factor = f" * {prior.scaling}" if prior.scaling else ""
    return (
        f"{prior.offset:g}+" * bool(prior.offset) + f"{prior.family}({_format_numbers(prior.arguments)}){factor}{jumps}"
    )


def check(data: FilePath | Sequence[FilePath], *, config: FilePath | None = None, **options: Any) -> CheckResult:
    """Resolve `data`, the TOML file `config` and the `options` of `run`, without sampling or compiling."""
    loaded = load_with_limits(data, config, **options)
    return CheckResult(loaded.paths, loaded.alignment, loaded.settings, loaded.analysis, make_plan(loaded.analysis))
