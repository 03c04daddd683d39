"""The notation of matrix cells in a file: data types, symbols and sets of states."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from string import ascii_uppercase, digits

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.alphabet import DNA, PROTEIN, RESTRICTION, STANDARD_STATES, Alphabet, make_standard_alphabet

STATE_SET = re.compile(r"\([^(){}]*+\)|\{[^(){}]*+\}")
INVALID_CODE, MATCH_CODE = 0xFFFF, 0xFFFE
FIXED_ALPHABETS = {alphabet.name: alphabet for alphabet in (DNA, PROTEIN, RESTRICTION)}

MAX_STATE_SETS = 6_400
_FIRST_PLACEHOLDER = 0xE000  # The start of Unicode's Private Use Area.
_DELETE_WHITESPACE = dict.fromkeys(code for code in range(0x3001) if chr(code).isspace())
_DELETE_MISSING = str.maketrans("", "", "-?.~NnXx")
_SYNONYMS = {"dna": {"U": "T", "X": "N"}, "protein": dict.fromkeys("*UO", "X")}
_SYMBOL_RANGE = re.compile(r"(\w)~(\w)", re.ASCII)


def remove_whitespace(text: str) -> str:
    """Return `text` without whitespace. `split` is faster for a line, and `translate` for a long sequence."""
    return "".join(text.split()) if len(text) < 1000 else text.translate(_DELETE_WHITESPACE)


def parse_symbol_list(text: str) -> str:
    """Return the symbols that `text` lists, as in `0 1 2`, `{A,G}` or `0~3`."""
    symbols = re.sub("[(){},&/]", "", remove_whitespace(text))
    return _SYMBOL_RANGE.sub(lambda span: "".join(map(chr, range(ord(span[1]), ord(span[2]) + 1))) or span[0], symbols)


def guess_data_type(sequences: Iterable[str]) -> str | None:
    """Return the data type of `sequences`, or None if it is ambiguous.

    Most amino acid letters are also nucleotide ambiguity codes.
    """
    sample = "".join(remove_whitespace(sequence[:200_000]).translate(_DELETE_MISSING) for sequence in sequences).upper()
    base_count, digit_count, protein_only_count = (
        sum(map(sample.count, letters)) for letters in ("ACGTU", digits, "EFILPQ")
    )
    if digit_count > base_count:
        return "standard"
    if base_count < 0.6 * len(sample) and protein_only_count > 0.02 * len(sample):
        return "protein"
    return None if base_count < len(sample) / 2 and len(sample) >= 50 else "dna"


@dataclass
class Notation:
    """How one matrix writes its cells.

    - `types` has each data type with its first site, and is empty if the type must be inferred from the content.
    - `symbols` are the states that the file declares, and `missing_symbols` denote gaps and missing data.
    - `match_symbol` denotes the state of the first row, and `equates` maps a symbol to a list of symbols.
    - `respects_case` is whether standard states are case-sensitive.
    - `placeholders` maps the text of each state set, such as `{01}`, to the one character that `normalize_text`
      substitutes for it.
    """

    types: Sequence[tuple[str, int]] = ()
    symbols: str = ""
    missing_symbols: str = "-?~"
    match_symbol: str = ""
    equates: dict[str, str] = field(default_factory=dict)
    respects_case: bool = False
    placeholders: dict[str, str] = field(default_factory=dict)

    def normalize_text(self, text: str) -> str:
        """Return `text`, a chunk of a row, without whitespace and with one character per site."""
        if "{" in text or "(" in text:
            text = STATE_SET.sub(self._assign_placeholder, text)
        return remove_whitespace(text)

    def _assign_placeholder(self, match: re.Match[str]) -> str:
        if match[0] not in self.placeholders and len(self.placeholders) >= MAX_STATE_SETS:
            return match[0]
        return self.placeholders.setdefault(match[0], chr(_FIRST_PLACEHOLDER + len(self.placeholders)))

    def get_original_text(self, symbol: str) -> str:
        """Return the file's text for `symbol`, a character of a normalized row."""
        return next((text for text, placeholder in self.placeholders.items() if placeholder == symbol), symbol)

    @cached_property
    def _invalid_symbol_pattern(self) -> re.Pattern[str]:
        valid_symbols = self.symbols + self.missing_symbols + self.match_symbol + "".join(self.equates)
        for data_type, _ in self.types:
            alphabet = FIXED_ALPHABETS.get(data_type) or make_standard_alphabet(
                digits if self.symbols else STANDARD_STATES
            )
            valid_symbols += "".join([*alphabet.symbols, *_SYNONYMS.get(data_type, ())])
        placeholder_range = f"{chr(_FIRST_PLACEHOLDER)}-{chr(_FIRST_PLACEHOLDER + MAX_STATE_SETS)}"
        return re.compile(f"[^{re.escape(valid_symbols.upper() + valid_symbols.lower())}{placeholder_range}]")

    def is_valid_sequence(self, text: str) -> bool:
        """Return whether the normalized `text` has only symbols that a row may have."""
        return not self._invalid_symbol_pattern.search(text)

    def has_leading_name(self, text: str) -> bool:
        """Return whether the normalized `text` starts with a taxon name, and not with sequence that has a typo."""
        prefix = text[:40].upper()
        return not self.is_valid_sequence(prefix) and sum(map(prefix.count, "ACGTUN-?.")) < 0.75 * len(prefix)

    def infer_standard_alphabet(self, used_symbols: set[str]) -> Alphabet:
        """Return the alphabet of standard characters whose cells have `used_symbols`.

        Its states are the digits up to the highest, as in MrBayes, and then the other declared symbols. If none are
        declared, consecutive letters from A may follow 9. An isolated letter is thus an error and not a further state.
        """
        symbol_lists = {placeholder: text for text, placeholder in self.placeholders.items()} | self.equates
        used_symbols = set(
            "".join(
                parse_symbol_list(symbol_lists[symbol]) if symbol in symbol_lists else symbol for symbol in used_symbols
            )
        )
        declared_symbols = self.symbols if self.respects_case else self.symbols.upper()
        max_digit = max(
            (used_symbols | set(declared_symbols)).intersection(digits), default="" if declared_symbols else "1"
        )
        states = digits[: max(int(max_digit), 1) + 1] if max_digit else ""
        if not declared_symbols and max_digit == "9":
            declared_symbols = "".join(
                takewhile({symbol.upper() for symbol in used_symbols}.__contains__, ascii_uppercase)
            )
        states = "".join(
            state
            for state in dict.fromkeys(states + declared_symbols)
            if state not in self.missing_symbols + self.match_symbol
        )
        return make_standard_alphabet("".join(dict.fromkeys(states + digits))[: max(len(states), 2)])


class SequenceEncoder:
    """Encodes normalized text as the codes of one data type.

    The attribute `alphabet` is the given alphabet extended with the state sets that `notation` has recorded.
    """

    def __init__(self, alphabet: Alphabet, notation: Notation) -> None:
        states_by_symbol = dict(zip(alphabet.symbols, alphabet.meanings, strict=True))
        states_by_symbol |= {
            synonym: states_by_symbol[symbol] for synonym, symbol in _SYNONYMS.get(alphabet.name, {}).items()
        }
        if alphabet.name != "standard" or not notation.respects_case:
            states_by_symbol |= {symbol.lower(): meaning for symbol, meaning in states_by_symbol.items()}
        missing_symbols = [
            symbol
            for symbol in notation.missing_symbols + notation.missing_symbols.swapcase()
            if symbol not in alphabet.states
        ]
        states_by_symbol |= dict.fromkeys(missing_symbols, alphabet.states)
        uninformative_symbols = {
            symbol for symbol, meaning in states_by_symbol.items() if len(meaning) == len(alphabet.states)
        }

        equates = {
            symbol.swapcase(): text
            for symbol, text in notation.equates.items()
            if symbol.swapcase() not in states_by_symbol
        }
        symbol_lists = (
            {placeholder: text for text, placeholder in notation.placeholders.items()} | equates | notation.equates
        )
        for symbol, text in sorted(symbol_lists.items()):
            listed_symbols = parse_symbol_list(text)
            if listed_symbols and set(listed_symbols) <= states_by_symbol.keys():
                states_by_symbol[symbol] = "".join(
                    state
                    for state in alphabet.states
                    if any(state in states_by_symbol[listed_symbol] for listed_symbol in listed_symbols)
                )
                uninformative_symbols = (
                    uninformative_symbols | {symbol}
                    if uninformative_symbols.intersection(listed_symbols)
                    else uninformative_symbols - {symbol}
                )

        meanings = sorted(
            {str(meaning) for symbol, meaning in states_by_symbol.items() if symbol not in uninformative_symbols}
        )
        self.alphabet, codes = alphabet.add_state_sets(map(alphabet.states.index, meaning) for meaning in meanings)
        code_by_meaning = dict(zip(meanings, codes, strict=True))
        self._table = np.full(_FIRST_PLACEHOLDER + len(notation.placeholders) + 1, INVALID_CODE, np.uint16)
        for symbol, meaning in states_by_symbol.items():
            self._table[ord(symbol)] = (
                alphabet.missing_code if symbol in uninformative_symbols else code_by_meaning[str(meaning)]
            )
        self._table[list(map(ord, notation.match_symbol))] = MATCH_CODE

    def encode(self, text: str) -> NDArray[np.uint16]:
        """Return the code of each character of `text`, which may be `INVALID_CODE` or `MATCH_CODE`."""
        if text.isascii():
            return self._table.take(np.frombuffer(text.encode(), np.uint8))
        return self._table.take(np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4"), mode="clip")
