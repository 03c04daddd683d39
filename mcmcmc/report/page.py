"""Rendering of the report: one HTML file that embeds plotly and makes no network request."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup, escape

from mcmcmc import __version__
from mcmcmc.files import write_atomically
from mcmcmc.models.clocks.catalogue import get_clock
from mcmcmc.postprocess.model_summary import ModelSummary
from mcmcmc.postprocess.model_warnings import list_model_warnings
from mcmcmc.postprocess.notices import collect_notices
from mcmcmc.postprocess.selection import list_positively_selected
from mcmcmc.report.checks import Section, build_check_sections
from mcmcmc.report.dating import build_dating_section, build_time_axis
from mcmcmc.report.evidence import build_evidence_context
from mcmcmc.report.methods import describe_methods, format_count
from mcmcmc.report.numbers import format_number
from mcmcmc.report.parameters import build_parameter_figures, build_parameter_rows
from mcmcmc.report.sampler import ACCEPTANCE_RANGE, build_sampler_section
from mcmcmc.report.trees import build_consensus_figure, build_tree_figures, build_tree_tables
from mcmcmc.spec.analysis import Analysis
from mcmcmc.summary.tables import NO_ESTIMATES, get_convergence_message

if TYPE_CHECKING:
    from mcmcmc.store.reader import Store

REPORT_FILE = "report.html"
_TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"
_REPORT_SCRIPTS = (
    "page",
    "time_axis",
    "tree_layout",
    "tree_drawing",
    "tree_handles",
    "tree_viewer",
    "dating",
    "parameters",
    "agreement",
    "sampler",
)
"""The scripts of a report with samples. They share one global scope, and each may use those before it."""


@dataclass(frozen=True)
class ReportMetadata:
    """The content of a report that does not come from the samples.

    `facts` are listed under the `title`, `warnings` with the verdict, and `notices` at the top. `sources`
    are each run's input files, for `diagnose`. `sampler` and `checks` are the contexts of those sections.
    """

    title: str
    status: str
    facts: list[str]
    methods: str
    command: str = ""
    warnings: tuple[str, ...] = ()
    sources: tuple[tuple[str, ...], ...] = ()
    analysis: Analysis | None = None
    sampler: dict[str, Any] | None = None
    outgroup: tuple[str, ...] = ()
    checks: dict[str, Section] | None = None
    notices: tuple[str, ...] = ()


def write_report(
    store: "Store", directory: Path, summary: ModelSummary | None = None, whole_data: bool = False
) -> Path:
    """Write the report of `store` to `directory`, and return its path.

    An existing `summary` of the store is reused. With `whole_data`, the posterior predictive checks use all taxa, sites
    and partitions rather than a subsample.
    """
    if store.origin.bridges:
        write_html(directory / REPORT_FILE, "evidence.html", (), False, **build_evidence_context(store))
        return directory / REPORT_FILE
    analysis, provenance = store.analysis, store.provenance
    summary = summary or ModelSummary.from_settings(store.posterior, store.settings, analysis, whole_data=whole_data)
    warnings = {
        "running": ["The job is still running. `mcmcmc report` updates this page."],
        "interrupted": ["The job was interrupted, and its state is saved. The same command continues it."],
    }.get(store.status, [])
    if not summary.retained_count:
        warnings.append(f"It is at generation {store.generation:,}. Warm-up needs at least {provenance['warmup']:,}.")
    time = store.settings.time
    facts = [
        f"{len(store.taxa):,} taxa",
        format_count(analysis.alignment.site_count, "site"),
        store.settings.model_text,
        *([f"{time.tree_prior} tree prior", get_clock(time.clock).description] if time else []),
        f"{format_count(analysis.run_count, 'run')} of {format_count(provenance['chains'], 'chain')}",
        format_count(store.generation, "generation"),
    ]
    metadata = ReportMetadata(
        provenance["data_file"],
        store.status,
        facts,
        describe_methods(store, summary),
        provenance["command"],
        tuple(warnings),
        analysis=analysis,
        sampler=build_sampler_section(store.statistics),
        outgroup=tuple(store.settings.outgroup),
        checks=build_check_sections(store, summary, whole_data),
        notices=store.notices,
    )
    return write_page(summary, metadata, directory)


def write_page(summary: ModelSummary, metadata: ReportMetadata, directory: Path) -> Path:
    """Write the report of `summary` and `metadata` to `directory`, and return its path."""
    trees = build_tree_tables(summary) if summary.has_trees else None
    figures = {
        "precision": summary.statistics.precision,
        # Other programs' branch lengths may be in units of time.
        "lengthUnit": "substitutions per site" if metadata.analysis else "in the units of the tree files",
        "burnIn": [
            run.generations[[0, start]].tolist() if 0 < start < len(run.generations) else None
            for run, start in zip(summary.posterior.runs, summary.burn_in, strict=True)
        ],
        "parameters": build_parameter_figures(summary, metadata.analysis) if summary.parameters else None,
        "consensus": build_consensus_figure(summary, metadata.outgroup) if trees else None,
        "timeAxis": build_time_axis(summary),
        "dating": build_dating_section(summary),
        "trees": build_tree_figures(summary) if trees and trees["topology_count"] > 1 else None,
        "ladders": metadata.sampler["ladders"] if metadata.sampler else [],
    }
    write_html(
        directory / REPORT_FILE,
        "page.html",
        _REPORT_SCRIPTS if summary.retained_count else ("page",),
        bool(summary.retained_count),
        metadata=metadata,
        summary=summary,
        verdict=summary.verdict,
        headline=get_convergence_message(summary, metadata.status) if summary.retained_count else NO_ESTIMATES,
        model_warnings=list_model_warnings(summary, metadata.status),
        parameters=build_parameter_rows(summary),
        trees=trees,
        notices=collect_notices(summary, metadata.notices),
        selected_codons=list_positively_selected(summary.selection),
        figures=figures,
        acceptance_range=ACCEPTANCE_RANGE,
    )
    return directory / REPORT_FILE


def write_html(path: Path, template: str, scripts: Sequence[str], has_figures: bool, **context: Any) -> None:
    """Render `template` with `context` to `path`.

    `scripts` are the stems of the JavaScript files to embed. Plotly is embedded if the page `has_figures`.
    """
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"format_number": format_number, "mark_up_code": _mark_up_code}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    sources = [_find_plotly_script()] * has_figures + [_TEMPLATE_DIRECTORY / f"{name}.js" for name in scripts]
    page = environment.get_template(template).render(
        **context,
        version=__version__,
        timestamp=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        style=_read_markup(_TEMPLATE_DIRECTORY / "page.css"),
        scripts=list(map(_read_markup, sources)),
    )
    # A file name or a command can contain bytes that are not UTF-8.
    write_atomically(path, page.encode(errors="replace").decode())


def _find_plotly_script() -> Path:
    """Return the path of plotly.min.js without importing the plotly package, which is slow."""
    plotly = find_spec("plotly")
    assert plotly and plotly.origin
    return Path(plotly.origin).parent / "package_data" / "plotly.min.js"


def _mark_up_code(sentence: str) -> Markup:
    """`sentence` as escaped HTML, with backquoted text and --options in <code> elements."""
    return Markup(re.sub(r"`([\w =]+)`|(?<![\w-])(--[a-z-]+)", r"<code>\1\2</code>", str(escape(sentence))))


def _read_markup(path: Path) -> Markup:
    return Markup(path.read_text(encoding="utf-8"))
