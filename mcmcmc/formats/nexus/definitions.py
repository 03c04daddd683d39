"""The syntax of NEXUS set definitions, `CHARSET * name (qualifiers) = list`, and of lists of labeled parts."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from mcmcmc.characters.names import quote_text
from mcmcmc.errors import InputError
from mcmcmc.formats.nexus.tokens import Command, Token

_DNA_MODELS = r"JC(?:69)?|F81|F84|K2P|K80|HKY(?:85)?|TN(?:93)?|TrN|K3P|K81|TPM[123]|TIM[123]?|TVM|SYM|GTR|UNREST"
_PROTEIN_MODELS = (
    r"AA|PROT\w*|AUTO|GTR20|Poisson|Dayhoff|DCMut|JTT(?:-?DCMut)?|Jones|LG(?:4[MX])?|WAG|VT|PMB|Blosum(?:62)?|"
    r"(?:mt|cp|rt|stmt)REV|mt(?:MAM|ART|ZOA|Met|Ver|Inv)|HIV[bw]|FLU|FLAVI|DEN|Q\.\w+"
)
_MODEL_PATTERNS = {
    "dna": rf"DNA|NT|(?:{_DNA_MODELS})(?:ef?|uf?)?",
    "protein": _PROTEIN_MODELS,
    "standard": r"BIN|JC2|GTR2|MK|MORPH|ORDERED|MULTI(?:\d+_\w+)?",
    "codon": r"CODON\d*|(?:GY|MG|ECM|KOSI07|SCHN05)\w*",
}


def infer_model_data_type(label: str) -> str | None:
    """Return the data type of `label`, a model name of IQ-TREE, RAxML or PartitionFinder, or None if it is not one."""
    base_name = re.split("[+{*]", label)[0].strip()
    data_types = (
        data_type
        for data_type, pattern in _MODEL_PATTERNS.items()
        if re.fullmatch(f"(?:ASC_)?(?:{pattern})[FX]?", base_name, re.IGNORECASE)
    )
    return next(data_types, None)


def parse_partition_rate(text: str, path: Path, line: int) -> float:
    """Parse `text`, the content of a pair of braces, as a partition's positive rate or tree length."""
    try:
        rate = float(text)
    except ValueError:
        rate = math.nan
    if not 0 < rate < math.inf:
        raise InputError(f"a partition's rate must be a number greater than 0, not {quote_text(text)}.", path, line)
    return rate


@dataclass(frozen=True)
class Definition:
    """A parsed definition, whose `value` is the tokens after `=`.

    `is_starred` marks the active definition, and `is_vector` the format with one entry per site. `matrix_title` is the
    matrix that its CHARACTERS qualifier names, if it has one.
    """

    name: str
    is_starred: bool
    is_vector: bool
    matrix_title: str | None
    value: Sequence[Token]


def parse_definition(command: Command, path: Path) -> Definition:
    """Parse a `command` such as CHARSET or EXSET from the file at `path`."""
    tokens = command.split_tokens()
    equals_indices = _find_top_level(tokens, "=")
    name_tokens = tokens[: equals_indices[0]] if equals_indices else []
    qualifier_start = next(
        (index for index, token in enumerate(name_tokens) if token.is_punctuation("(")), len(name_tokens)
    )
    name = " ".join(token.text for token in name_tokens[:qualifier_start])
    if not name:
        raise InputError(f"{command.name.upper()} must be followed by a name, = and a list.", path, command.line)
    qualifiers = [token.text for token in name_tokens[qualifier_start:] if not token.is_punctuation("=")]
    matrix_title = next((value for key, value in pairwise(qualifiers) if key.lower() == "characters"), None)
    is_vector = "vector" in map(str.lower, qualifiers)
    return Definition(name.strip("* "), "*" in name, is_vector, matrix_title, tokens[equals_indices[0] + 1 :])


def split_labeled_lists(tokens: Sequence[Token], path: Path) -> list[tuple[Token, list[Token]]]:
    """Split `tokens` of the form `label: list, label: list`. A label may contain braces, and a list commas."""
    parts: list[tuple[Token, list[Token]]] = []
    for previous_comma, next_comma in pairwise([-1, *_find_top_level(tokens, ","), len(tokens)]):
        item = tokens[previous_comma + 1 : next_comma]
        colon_indices = _find_top_level(item, ":")
        if colon_indices and colon_indices[0] > 0:
            label = re.sub(r" ?([(){},+]) ?", r"\1", " ".join(token.text for token in item[: colon_indices[0]]))
            parts.append((Token(label, item[0].line), list(item[colon_indices[0] + 1 :])))
        elif parts:
            parts[-1][1].extend(item)
        elif item:
            raise InputError("each part must be written as label: list.", path, item[0].line)
    return parts


def _find_top_level(tokens: Sequence[Token], punctuation: str) -> list[int]:
    """Return the indices of the `tokens` that equal `punctuation` and are outside parentheses and braces."""
    indices, depth = [], 0
    for index, token in enumerate(tokens):
        if not token.is_quoted:
            depth += (token.text in ("(", "{")) - (token.text in (")", "}"))
            if token.text == punctuation and depth <= 0:
                indices.append(index)
    return indices
