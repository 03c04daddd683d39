"""A summary tree as text: NEXUS with the annotations that FigTree shows, or plain Newick."""

from collections.abc import Sequence

import numpy as np

from mcmcmc.config.time.description import has_calendar_dates
from mcmcmc.formats.dates.calendar import format_calendar_date
from mcmcmc.formats.newick.tree import format_newick, quote_name
from mcmcmc.spec.analysis import TimeModel
from mcmcmc.summary.ages import NodeAges
from mcmcmc.summary.trees import SummaryTree

# Makes FigTree show the support values as soon as the file is opened.
_FIGTREE_SUPPORT_SETTINGS = {
    "nodeLabels.isShown": "true",
    "nodeLabels.displayAttribute": '"prob"',
    "nodeLabels.significantDigits": 2,
}
_FIGTREE_TIME_SETTINGS = {
    "nodeBars.isShown": "true",
    "nodeBars.displayAttribute": '"height_95%_HPD"',
    "scaleBar.isShown": "false",
    "scaleAxis.isShown": "true",
    "scaleAxis.showGrid": "false",
    "scaleAxis.reverseAxis": "true",
    "trees.order": "true",
    "trees.orderType": '"increasing"',
}


def format_nexus_tree(tree: SummaryTree, taxa: Sequence[str], warning: str = "", time: TimeModel | None = None) -> str:
    """Return `tree` as NEXUS. Support has MrBayes' name `prob` and BEAST's `posterior`; `prob_se` is its error.

    augur and baltic parse by regular expressions. They need a tree name that ends in a number, `Translate` with a
    capital, no parentheses in an annotation's name, and no plus sign in an exponent.
    """
    names = [quote_name(name) for name in taxa]
    supports = list(map(_format_support, tree.support, tree.error))
    numbers, figtree_settings = [str(number) for number in range(1, len(taxa) + 1)], _FIGTREE_SUPPORT_SETTINGS
    if tree.ages:
        # FigTree counts heights from the youngest tip, which need not be in the present.
        youngest_age = float(tree.ages.median.min())
        nodes = enumerate([*supports, _format_support(1, 0)])
        annotations = [
            f"[&{support},{_format_age_annotations(tree.ages, node, youngest_age, time)}"
            f"{_format_mutations(tree, node)}]"
            for node, support in nodes
        ]
        text = format_newick(numbers, tree.parents, tree.lengths, annotations, number_format="%.10g")
        origin, direction = (
            (youngest_age, -1.0) if time is None or time.present is None else (time.present - youngest_age, 1.0)
        )
        figtree_settings = (
            figtree_settings
            | _FIGTREE_TIME_SETTINGS
            | {"scale.offsetAge": f"{origin:.9f}", "scale.scaleFactor": direction}
        )
        length_note = f"Nodes are at their median ages{f', in {time.unit}' if time else ''}."
    else:
        length_annotations = [
            f"[&length_mean={mean:#.7g},length_median={median:#.7g},length_95%HPD={{{low:#.7g},{high:#.7g}}}]"
            if np.isfinite(low + high)
            else ""
            for mean, median, (low, high) in zip(tree.mean, tree.lengths, tree.hpd95, strict=True)
        ]
        text = format_newick(
            numbers,
            tree.parents,
            _get_finite_lengths(tree),
            [f"[&{support}]" for support in supports],
            length_annotations,
        )
        length_note = "Branch lengths are medians."
    text = text.replace("e+", "e")
    labels = "".join(f"\t\t{name}\n" for name in names)
    translation = ",\n".join(f"\t\t{number} {name}" for number, name in zip(numbers, names, strict=True))
    figtree = "".join(f"\tset {key}={value};\n" for key, value in figtree_settings.items())
    return (
        f"#NEXUS\n[The {tree.description}, by mcmcmc. {length_note}{warning and ' ' + warning}]\n"
        f"begin taxa;\n\tdimensions ntax={len(taxa)};\n\ttaxlabels\n{labels}\t\t;\nend;\n"
        f"begin trees;\n\tTranslate\n{translation}\n\t\t;\n"
        f"\ttree {tree.kind}_1 = [&{'R' if tree.rooted else 'U'}] {text}\nend;\nbegin figtree;\n{figtree}end;\n"
    )


def _format_support(probability: float, standard_error: float) -> str:
    return f"prob={probability:.6f},posterior={probability:.6f},prob_se={standard_error:.6f}"


def _format_mutations(tree: SummaryTree, node: int) -> str:
    """Return the annotation of the mutations above `node`, if any. DendroPy reads a set of one only at the end."""
    mutations = tree.mutations[node] if tree.mutations and node < len(tree.mutations) else ()
    return f",mutations={{{','.join(mutations)}}}" if mutations else ""


def _format_age_annotations(ages: NodeAges, node: int, youngest_age: float, time: TimeModel | None) -> str:
    """Return the annotations of `node`. Each number has a decimal point, or FigTree would read it as an integer."""
    median, (low, high) = ages.median[node], ages.hpd95[node]
    annotations = [
        f"age_median={median:#.8g}",
        f"age_mean={ages.mean[node]:#.8g}",
        f"age_95%_HPD={{{low:#.8g},{high:#.8g}}}",
    ]
    annotations.append(f"height_95%_HPD={{{low - youngest_age:#.8g},{high - youngest_age:#.8g}}}")
    if time and (present := time.present) is not None:
        annotations += [f"date={present - median:.6f}", f"date_95%_HPD={{{present - high:.6f},{present - low:.6f}}}"]
        annotations += [f'calendar_date="{format_calendar_date(present - median)}"'] * has_calendar_dates(time)
    if ages.rates is not None and node < len(ages.rates) and np.isfinite(ages.rates[node]).all():
        annotations.append("rate={:#.7g},rate_95%_HPD={{{:#.7g},{:#.7g}}}".format(*ages.rates[node]))
    if node < len(ages.ancestor_probability) and ages.ancestor_probability.any():
        annotations.append(f"sampled_ancestor={ages.ancestor_probability[node]:.6f}")
    return ",".join(annotations)


def newick(tree: SummaryTree, taxa: Sequence[str]) -> str:
    """Return `tree` as Newick, with the names `taxa` at the tips and support values as internal node labels."""
    supports = [""] * len(taxa) + [f"{support:.3f}" for support in tree.support[len(taxa) :]]
    return format_newick(
        [quote_name(name) for name in taxa], tree.parents, _get_finite_lengths(tree), supports, number_format="%.6g"
    )


def _get_finite_lengths(tree: SummaryTree) -> np.ndarray | None:
    return tree.lengths if np.isfinite(tree.lengths).all() else None
