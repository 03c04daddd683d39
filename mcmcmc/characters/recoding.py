"""Recoding of alignment sites as codons, amino acids, doublets or standard states.

Each result is an alignment of one data type.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.alignment import Alignment, Sites
from mcmcmc.characters.alphabet import DNA, PROTEIN, STANDARD_STATES, Alphabet, make_standard_alphabet
from mcmcmc.characters.genetic_codes import get_sense_codons
from mcmcmc.characters.names import quote_text
from mcmcmc.characters.sparse_matrix import Codes
from mcmcmc.errors import InputError

DOUBLETS = tuple(map("".join, product("ACGT", repeat=2)))


def encode_codons(alignment: Alignment, sites: Sites, code: str = "universal") -> Alignment:
    """Return the codons of consecutive triplets of `sites` under the genetic `code`. Raise InputError at a stop codon.

    An ambiguous codon allows each sense codon that is compatible with it.
    """
    if len(sites) % 3:
        raise InputError(
            f"{len(sites):,} sites, from site {sites[0] + 1:,}, do not divide into codons. "
            "Exclude the sites of the incomplete codon."
        )
    columns = sites.reshape(-1, 3)
    codon_alignment = _encode_base_tuples(alignment, columns, "codon", tuple(get_sense_codons(code)))
    is_stop = np.array([not meaning for meaning in codon_alignment.alphabet.meanings])
    if is_stop.any():
        is_stop_cell = is_stop[codon_alignment.codes]
        site, taxon = divmod(int(is_stop_cell.T.argmax()), len(is_stop_cell))
        stop_codon = codon_alignment.alphabet.symbols[codon_alignment.codes[taxon, site]]
        count_text = f", the first of {is_stop_cell.sum():,}" if is_stop_cell.sum() > 1 else ""
        raise InputError(
            f"{quote_text(alignment.taxa[taxon])} has the stop codon {stop_codon} "
            f"at site {columns[site, 0] + 1:,}{count_text}. Check the reading frame and the genetic code ({code}), "
            "or exclude that codon."
        )
    return codon_alignment


def translate_codons(alignment: Alignment, sites: Sites, code: str = "universal") -> Alignment:
    """Return the protein alignment that `sites` encode under the genetic `code`."""
    codon_alignment, amino_acids = encode_codons(alignment, sites, code), get_sense_codons(code)
    state_sets = (
        [PROTEIN.states.index(amino_acids[codon]) for codon in meaning] for meaning in codon_alignment.alphabet.meanings
    )
    alphabet, codes = PROTEIN.add_state_sets(state_sets)
    return Alignment(alignment.taxa, np.array(codes, alphabet.code_dtype)[codon_alignment.codes], alphabet)


def encode_doublets(alignment: Alignment, pairs: NDArray[np.intp]) -> Alignment:
    """Return an alignment with one 16-state site for each row of `pairs`, a [pair, 2] array of site indices."""
    return _encode_base_tuples(alignment, pairs, "doublet", DOUBLETS)


def _encode_base_tuples(
    alignment: Alignment, columns: NDArray[np.intp], name: str, states: tuple[str, ...]
) -> Alignment:
    """Combine the bases at each row of `columns`, a [tuple, position] array of site indices, into one site.

    The result's alphabet is called `name`. Its symbols are `states`, missing data, and the other tuples that occur.
    """
    source_alphabet = alignment.get_alphabet(columns.ravel())
    if source_alphabet != DNA:
        raise InputError(f"a {name} model needs DNA or RNA, but site {columns[0, 0] + 1:,} is {source_alphabet.name}.")
    base_tuples = list(map("".join, product(DNA.symbols, repeat=columns.shape[1])))
    tuple_indices = np.zeros((len(alignment.taxa), len(columns)), np.uint16)
    for position_sites in columns.T:
        tuple_indices = tuple_indices * np.uint16(len(DNA.symbols)) + alignment.codes[:, position_sites]
    observed_tuples = (
        base_tuples[index] for index in np.flatnonzero(_mark_used_codes(tuple_indices, len(base_tuples)))
    )
    symbols = tuple(dict.fromkeys([*states, base_tuples[-1], *observed_tuples]))
    alphabet = Alphabet(name, states, symbols, tuple(_expand_ambiguity(symbol, states) for symbol in symbols))
    code_by_symbol = {symbol: code for code, symbol in enumerate(symbols)}
    code_map = np.array([code_by_symbol.get(base_tuple, 0) for base_tuple in base_tuples], alphabet.code_dtype)
    return Alignment(alignment.taxa, code_map[tuple_indices], alphabet)


def _mark_used_codes(codes: Codes, code_count: int) -> NDArray[np.bool_]:
    is_used = np.zeros(code_count, np.bool_)
    for row in codes:
        is_used[row] = True
    return is_used


def _expand_ambiguity(symbol: str, states: Sequence[str]) -> tuple[str, ...]:
    """Return the `states` that are compatible with `symbol`, a string of IUPAC nucleotide codes."""
    base_tuples = map("".join, product(*(DNA.meanings[DNA.symbols.index(letter)] for letter in symbol)))
    return tuple(base_tuple for base_tuple in base_tuples if base_tuple in states)


def count_states(alignment: Alignment, sites: Sites) -> NDArray[np.intp]:
    """Return the state count of each standard character in `sites`: its highest state index plus 1, and at least 2.

    The states of a polymorphism are counted; missing data are not.
    """
    alphabet = alignment.get_alphabet(sites)
    state_counts = (alphabet.state_sets * np.arange(1, len(alphabet.states) + 1, dtype=np.uint8)).max(axis=1)
    state_counts[alphabet.missing_code] = 0
    return np.asarray(state_counts[alignment.codes[:, sites]].max(axis=0, initial=2), np.intp)


def encode_standard(alignment: Alignment, sites: Sites, state_count: int) -> Alignment:
    """Recode the standard characters `sites` with exactly `state_count` states. Raise InputError if one has more."""
    source_alphabet = alignment.get_alphabet(sites)
    if (has_excess_states := count_states(alignment, sites) > state_count).any():
        raise InputError(f"character {sites[has_excess_states][0] + 1:,} has more than {state_count} states.")
    codes = alignment.codes[:, sites]
    used_codes = np.setdiff1d(
        np.flatnonzero(_mark_used_codes(codes, len(source_alphabet.symbols))), [source_alphabet.missing_code]
    )
    alphabet, new_codes = make_standard_alphabet(STANDARD_STATES[:state_count]).add_state_sets(
        map(np.flatnonzero, source_alphabet.state_sets[used_codes])
    )
    code_map = np.full(len(source_alphabet.symbols), alphabet.missing_code, alphabet.code_dtype)
    code_map[used_codes] = new_codes
    return Alignment(alignment.taxa, code_map[codes], alphabet)
