"""Translate the names of sample columns, and the codes of discrete values, to those of MrBayes."""

import re

import numpy as np
from numpy.typing import NDArray

from mcmcmc.formats.logs.columns import MRBAYES_NAMES
from mcmcmc.models.substitution.amino_acids import MIXED_MATRIX_NAMES
from mcmcmc.samples import Column
from mcmcmc.spec.analysis import Analysis, Partition

_AMINO_ACIDS = "Ala Arg Asn Asp Cys Gln Glu Gly His Ile Leu Lys Met Phe Pro Ser Thr Trp Tyr Val"
_THREE_LETTER_CODES = dict(zip("ARNDCQEGHILKMFPSTWYV", _AMINO_ACIDS.split(), strict=True))
_PARAMETER_NAMES = MRBAYES_NAMES | {"matrix": "aamodel", "submodel": "gtrsubmodel", "rate_multiplier": "m"}
_PARAMETER_NAMES |= {"omega_negative": "omega(-)", "omega_positive": "omega(+)"}
_TIME_NAMES = {
    "clock_rate": "clockrate",
    "diversification": "net_speciation",
    "turnover": "relative_extinction",
    "fossilization": "relative_fossilization",
}


def translate_column_names(analysis: Analysis, columns: tuple[Column, ...]) -> dict[str, str]:
    """Return MrBayes' name for each of `columns`.

    With several partitions, a name ends in the numbers of the partitions that share it, as in `alpha{1,2}`.
    """
    # Mk characters are split into subsets by their number of states, but are one division in MrBayes.
    division_names = [
        re.sub(r" \(\d+ (ordered |to \d+ )?states\)$", "", partition.name) for partition in analysis.partitions
    ]
    division_numbers = {name: number for number, name in enumerate(dict.fromkeys(division_names), 1)}
    partitions_by_label: dict[str, dict[int, Partition]] = {}
    for partition, division_name in zip(analysis.partitions, division_names, strict=True):
        model, length_suffix = partition.model, f".{partition.length_set + 1}" * bool(partition.length_set)
        multiplier, index = model.multiplier or (None, 0)
        labels = [label for parameter in model.parameters if parameter is not multiplier for label in parameter.labels]
        labels += [multiplier.labels[index]] if multiplier else []
        for label in (*labels, *([] if analysis.time else ["tree_length" + length_suffix])):
            partitions_by_label.setdefault(label, {})[division_numbers[division_name]] = partition

    def translate_name(label: str) -> str:
        if label not in partitions_by_label:
            return MRBAYES_NAMES[label] if label in ("log_likelihood", "log_prior") else _TIME_NAMES.get(label, label)
        partition_by_number = partitions_by_label[label]
        number_list = (
            "all" if len(partition_by_number) == len(division_numbers) else ",".join(map(str, partition_by_number))
        )
        return _translate_base_name(
            label.partition(".")[0], next(iter(partition_by_number.values()))
        ) + f"{{{number_list}}}" * (len(division_numbers) > 1)

    return {column.name: translate_name(column.name) for column in columns}


def _translate_base_name(label: str, partition: Partition) -> str:
    """Return MrBayes' name for `label`, a column of `partition` without its suffix."""
    prefix, _, states = label.partition("_")
    state_names = _THREE_LETTER_CODES if partition.patterns.alphabet.name == "protein" else {}
    if prefix == "freq":
        return f"pi({state_names.get(states.upper(), states.upper())})"
    if prefix == "rate" and len(states) == 2:
        return f"r({'<->'.join(state_names.get(state, state) for state in states.upper())})"
    if match := re.fullmatch(r"omega(_weight)?_(\d)", label):
        is_ny98 = partition.model.selection is not None and len(partition.model.selection.omegas) > 1
        return f"{'pi' if match[1] else 'omega'}({'-N+'[int(match[2]) - 1] if is_ny98 else match[2]})"
    return _PARAMETER_NAMES.get(label, label)


def encode_levels(column: Column, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return MrBayes' codes for the `values` of `column`: a submodel's six digits, or a matrix's zero-based index."""
    if not column.levels:
        return values
    codes = [int(level) if level.isdigit() else MIXED_MATRIX_NAMES.index(level) for level in column.levels]
    return np.array(codes, np.float64)[values.astype(np.intp)]
