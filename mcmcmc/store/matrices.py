"""The copy of the alignment in a store. A sparse matrix is stored as its reference and runs, since format 4."""

import json
from dataclasses import asdict

import h5py
import numpy as np

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.alphabet import Alphabet
from mcmcmc.characters.concatenation import join_alignments
from mcmcmc.characters.sparse_matrix import Matrix, SparseMatrix
from mcmcmc.store.hdf5 import CheckedFile, encode_text, write_array

_SPARSE_FIELDS = ("reference", "rows", "starts", "stops", "codes")


def write_alignment(file: h5py.File, alignment: Alignment) -> None:
    """Write `alignment` as the group `data` of `file`, with a matrix for each segment."""
    write_array(file, "data/taxa", encode_text(alignment.taxa))
    for index, (alphabet, start, stop) in enumerate(alignment.segments):
        group, matrix = f"data/matrices/{index}", alignment.matrix[:, start:stop]
        write_array(file, f"{group}/alphabet", encode_text(json.dumps(asdict(alphabet))))
        if isinstance(matrix, SparseMatrix):
            for name in _SPARSE_FIELDS:
                write_array(file, f"{group}/differences/{name}", getattr(matrix, name))
        else:
            write_array(file, f"{group}/codes", np.ascontiguousarray(matrix))


def read_alignment(file: CheckedFile) -> Alignment:
    """Return the alignment in the group `data` of `file`."""
    taxa, parts = tuple(file.read_text("data/taxa")), []
    for index in range(len(file.list_members("data/matrices"))):
        group = f"data/matrices/{index}"
        stored = json.loads(file.read_text(f"{group}/alphabet"))
        alphabet = Alphabet(**stored | {key: tuple(item) for key, item in stored.items() if isinstance(item, list)})
        matrix: Matrix
        if "differences" in file.list_members(group):
            matrix = SparseMatrix(len(taxa), *(file.read_array(f"{group}/differences/{key}") for key in _SPARSE_FIELDS))
        else:
            matrix = file.read_array(f"{group}/codes")
        parts.append(Alignment(taxa, matrix, alphabet))
    return join_alignments(parts)
