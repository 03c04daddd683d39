"""The models on which `likelihood-vs-peers` compares mcmcmc with MrBayes, IQ-TREE and codeml."""

from dataclasses import dataclass, field

import numpy as np

from mcmcmc.characters.genetic_codes import GENETIC_CODES
from mcmcmc.models.substitution.catalogue import MATRIX_NAMES

BASE_FREQUENCIES, RATES = "0.3,0.2,0.22,0.28", "1.2,3.1,0.7,0.9,4.4"


@dataclass
class Case:
    """One comparison of log likelihoods.

    Attributes:
        peer: "mrbayes", "iqtree" or "codeml".
        name: The kind of data or model, for the table.
        model: mcmcmc's model, or None if `settings` has one for each partition.
        peer_model: The same model in the peer's syntax.
        blocks: The data to simulate, as (model, site count, state count under MK) for each block of sites.
        settings: Further settings of mcmcmc.
        has_gaps: Whether to add gaps and ambiguous cells.
    """

    peer: str
    name: str
    model: str | None
    peer_model: str
    blocks: list[tuple[str, int, int]]
    settings: dict = field(default_factory=dict)
    has_gaps: bool = True


def _format_proportions(count: int) -> str:
    """Return `count` unequal proportions that sum to 1, with few enough digits for every peer."""
    weights = 1 + np.arange(count) * 7 % 11
    proportions = np.round(weights / weights.sum(), 6)
    return ",".join(f"{proportion:.6f}" for proportion in [*proportions[:-1], 1 - proportions[:-1].sum()])


def _make_nucleotide_cases() -> list[Case]:
    dna = [("K80{3}+G4{1}", 300, 2)]
    rate_counts = {"K81": 2, "TPM2": 2, "TPM3": 2, "TIMe": 3, "TIM2e": 3, "TIM3e": 3, "TVMe": 4}
    cases = []
    for name, rate_count in rate_counts.items():
        rates = "{" + ",".join(RATES.split(",")[:rate_count]) + "}"
        unequal_frequency_name = name.removesuffix("e") if name.endswith("e") else name + "u"
        for model in (f"{name}{rates}+FQ", f"{unequal_frequency_name}{rates}+F{{{BASE_FREQUENCIES}}}+G4{{0.6}}"):
            cases.append(Case("iqtree", "GTR family", model, f"-m {model}", dna))
    variable = [("K80{3}+ASC", 200, 2)]
    cases.append(Case("iqtree", "variable DNA", "K80{3}+ASC", "-m K80{3}+ASC", variable, has_gaps=False))
    pairs = " ".join(f"{site}:{301 - site}" for site in range(1, 151))
    peer_model = f"pairs {pairs.replace(' ', ', ')}; lset nucmodel=doublet nst=6; prset revmatpr=fixed({RATES},1)"
    model, peer_model = (
        f"GTR{{{RATES}}}+DOUBLET+F{{{_format_proportions(16)}}}",
        f"{peer_model} statefreqpr=fixed({_format_proportions(16)})",
    )
    return [*cases, Case("mrbayes", "doublets", model, peer_model, dna, {"pairs": pairs})]


def _make_protein_cases() -> list[Case]:
    protein, mrbayes_names = [("WAG+G4{1}", 200, 2)], {"JTT": "jones", "Blosum62": "blosum"}
    cases = [
        Case("mrbayes", "amino acids", name, f"prset aamodelpr=fixed({mrbayes_names.get(name, name)})", protein)
        for name in MATRIX_NAMES
    ]
    cases += [
        Case("iqtree", "amino acids", model, f"-m {model}", protein)
        for model in (
            "LG+I{0.1}+G4{0.6}",
            "JTT+F",
            f"WAG+F{{{_format_proportions(20)}}}",
            "rtREV",
            "Blosum62",
            "Dayhoff+FQ",
        )
    ]
    peer_model = f"prset aamodelpr=fixed(gtr) aarevmatpr=fixed({_format_proportions(190)})"
    peer_model += f" statefreqpr=fixed({_format_proportions(20)})"
    cases.append(
        Case(
            "mrbayes",
            "protein GTR",
            f"GTR20{{{_format_proportions(190)}}}+F{{{_format_proportions(20)}}}",
            peer_model,
            protein,
        )
    )
    peer_model = "lset nucmodel=protein; prset aamodelpr=fixed(wag)"
    return [
        *cases,
        Case("mrbayes", "translated DNA", "WAG+NT2AA", peer_model, [("JC+M0{0.5}", 300, 2)], has_gaps=False),
    ]


def _make_discrete_cases() -> list[Case]:
    binary, multistate = [("MK", 100, 2)], [("MK", 40, states) for states in range(2, 7)]
    gamma = "lset rates=gamma; prset shapepr=fixed(0.7)"
    cases = [
        Case("mrbayes", "morphology", "MK+G4{0.7}", f"lset coding=all; {gamma}", multistate),
        Case(
            "mrbayes",
            "ordered morphology",
            "MK",
            "ctype ordered: 41-200; lset coding=all",
            multistate,
            {"ordered": "41-200"},
        ),
        Case("mrbayes", "morphology", "MK+ASC+G4{0.7}", f"lset coding=variable; {gamma}", binary),
        Case("mrbayes", "morphology", "MK+ASC_INF", "lset coding=informative", binary),
        Case("iqtree", "morphology", "MK+ASC", "-st MORPH -m MK+ASC", [("MK+ASC", 200, 3)], has_gaps=False),
        Case(
            "iqtree",
            "ordered morphology",
            "ORDERED+ASC",
            "-st MORPH -m ORDERED+ASC",
            [("MK+ASC", 200, 4)],
            has_gaps=False,
        ),
    ]
    codings = {"all": "", "variable": "+ASC", "informative": "+ASC_INF"}
    codings |= {f"no{state}sites": f"+ASC_NO{state}" for state in ("absence", "presence")}
    codings |= {f"nosingleton{kind}": f"+ASC_NOSINGLETON{kind}" for kind in ("absence", "presence", "s")}
    for coding, term in codings.items():
        peer_model = f"lset coding={coding}; prset statefreqpr=fixed(0.35,0.65)"
        # Under nopresencesites MrBayes also drops the sites that no taxon has, without correcting for them.
        is_peer_consistent = coding != "nopresencesites"
        blocks = [("JC2" if is_peer_consistent else "JC2+ASC_NOABSENCE", 150, 2)]
        cases.append(
            Case(
                "mrbayes", "restriction", f"GTR2+F{{0.35,0.65}}{term}", peer_model, blocks, has_gaps=is_peer_consistent
            )
        )
    return cases


def _make_codon_cases() -> list[Case]:
    codons, cases = [("K80{3}+M0{0.4}", 240, 2)], []
    for code in GENETIC_CODES:
        peer_model = f"lset nucmodel=codon code={code}; prset omegapr=fixed(0.3) statefreqpr=fixed(equal)"
        cases.append(Case("mrbayes", "genetic codes", "JC+M0{0.3}", peer_model, codons, {"genetic_code": code}))
    gtr_commands = (
        f"lset nucmodel=codon nst=6; prset revmatpr=fixed({RATES},1) statefreqpr=fixed({_format_proportions(61)})"
    )
    class_weights, ny98 = "codoncatfreqs=fixed(0.6,0.3,0.1)", "ny98omega1pr=fixed(0.1) ny98omega3pr=fixed(2.5)"
    for term, peer_model in {
        "M0{0.3}": "prset omegapr=fixed(0.3)",
        "NY98{0.1,2.5,0.6,0.3,0.1}": f"lset omegavar=ny98; prset {ny98} {class_weights}",
        "M3{0.1,0.7,2.5,0.6,0.3,0.1}": f"lset omegavar=m3; prset m3omegapr=fixed(0.1,0.7,2.5) {class_weights}",
    }.items():
        cases.append(
            Case(
                "mrbayes",
                "codons",
                f"GTR{{{RATES}}}+{term}+F{{{_format_proportions(61)}}}",
                f"{gtr_commands}; {peer_model}",
                codons,
            )
        )
    for number, term in enumerate(("FQ", "F1X4", "F3X4")):
        peer_model = f"kappa=2.5 omega=0.3 alpha=0 model=0 NSsites=0 CodonFreq={number}"
        cases.append(Case("codeml", "codons", f"HKY{{2.5}}+M0{{0.3}}+{term}", peer_model, codons, has_gaps=False))
    return cases


def _make_partition_cases() -> list[Case]:
    models = ["K80{3}+G4{0.5}", f"GTR{{{RATES}}}+F{{{BASE_FREQUENCIES}}}+I{{0.2}}", "F81+F"]
    partitions = {f"p{start}": {"sites": f"{start}-300\\3", "model": model} for start, model in enumerate(models, 1)}
    charsets = "".join(f"charset {name} = {partition['sites']};\n" for name, partition in partitions.items())
    scheme = ", ".join(f"{partition['model']}: {name}" for name, partition in partitions.items())
    peer_model = f"#nexus\nbegin sets;\n{charsets}charpartition all = {scheme};\nend;\n"
    dna = [("K80{3}+G4{1}", 300, 2)]
    cases = [Case("iqtree", "partitions", None, peer_model, dna, {"partitions": partitions}, has_gaps=False)]

    # 90 x 0.5 + 60 x 1.25 + 50 x 1.6 = 200, less 10 and 8 that are excluded.
    rates = {"dna": ("1-100", "K80{3}", 0.5), "protein": ("101-168", "WAG", 1.25), "shape": ("169-218", "MK", 1.6)}
    partitions = {
        name: {"sites": sites, "model": model, "priors": {"rate_multiplier": rate}}
        for name, (sites, model, rate) in rates.items()
    }
    peer_model = (
        "partition types = 3: 1-100, 101-168, 169-218; set partition=types; exclude 91-108; lset applyto=(1) nst=2; "
        "lset applyto=(3) coding=all; prset applyto=(1) tratiopr=fixed(3) statefreqpr=fixed(equal); "
        "prset applyto=(2) aamodelpr=fixed(wag); prset applyto=(all) ratepr=variable; "
        "startvals ratemultiplier{all}=(0.5,1.25,1.6)"
    )
    mixed = [("JC", 100, 2), ("WAG", 68, 2), ("MK", 50, 3)]
    cases.append(
        Case("mrbayes", "mixed partitions", None, peer_model, mixed, {"partitions": partitions, "exclude": "91-108"})
    )

    partitions = {
        name: {"sites": sites, "link": {"frequencies": 1}} for name, sites in (("a", "1-40"), ("b", "41-300"))
    }
    peer_model = "partition two = 2: 1-40, 41-300; set partition=two; prset statefreqpr=fixed(empirical)"
    return [
        *cases,
        Case("mrbayes", "pooled frequencies", "F81+F", peer_model, dna, {"partitions": partitions}, has_gaps=False),
    ]


CASES = [
    *_make_nucleotide_cases(),
    *_make_protein_cases(),
    *_make_discrete_cases(),
    *_make_codon_cases(),
    *_make_partition_cases(),
]
