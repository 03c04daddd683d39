"""A randomly corrupted file is either read as valid data or rejected with an InputError."""

import numpy as np
from formats import test_partition_file
from formats.alignment import test_data_types, test_reader
from formats.helpers import read_alignment
from formats.nexus import test_sets

from mcmcmc.errors import InputError
from mcmcmc.formats.alignment.reader import read_data_file
from mcmcmc.formats.nexus.sets import read_sets
from mcmcmc.formats.partition_file import read_declared_types, read_partitions

INSERTIONS = [*"[]'\";(){}=>.,:*~-|#\n\t 019AEa\x1e\x85ß\\²\ue001", "", "9" * 30, "9" * 5000]
INSERTIONS += [
    "matrix",
    "end;",
    "begin ",
    " interleave ",
    " transpose ",
    " nolabels ",
    " (vector) ",
    " remainder ",
    " all ",
]
ASSUMPTIONS = (
    "begin assumptions; charset s = 1-.\\2; taxset t = a-c; exset * x (vector) = 000011; options deftype=ord;"
    "typeset * t = unord: s, ord: 2; wtset * w = 2: 1; charpartition * p = JC:s{1}, b: remainder; end;"
)


def collect_outcomes(contents, repeat_count, check_content):
    """Pass `repeat_count` corrupted copies of each of `contents` to `check_content`, and return the set of outcomes."""
    rng, outcomes = np.random.default_rng(1), set()
    for content in contents * repeat_count:
        for _ in range(rng.integers(1, 4)):
            position = rng.integers(len(content) + 1)
            content = (
                content[:position]
                + INSERTIONS[rng.integers(len(INSERTIONS))]
                + content[position + rng.choice([0, 1, 1, 5, 40]) :]
            )
        try:
            check_content(content)
            outcomes.add("read")
        except InputError:
            outcomes.add("rejected")
    return outcomes


def test_corrupted_data_file_is_valid_or_rejected(file_writer, repeat_count=30):
    def check_content(content):
        file = read_data_file(file_writer(content))
        if alignment := file.alignment:
            assert len(set(alignment.taxa)) == len(alignment.codes) >= 3
            for alphabet, sites in alignment.group_sites_by_type().items():
                assert alphabet.state_sets[alignment.codes[:, sites]].any(axis=2).all()
                assert len(alignment.compress_sites(sites).pattern_by_site) == len(sites)
        read_sets(file)
        file.parse_trees()

    contents = [*test_reader.VARIANTS.values(), *(variant[0] for variant in test_data_types.VARIANTS.values())]
    contents += [test_sets.TWO_MATRICES, test_sets.DATA + ASSUMPTIONS] * 8
    assert collect_outcomes(contents, repeat_count, check_content) == {"read", "rejected"}


def test_corrupted_partition_file_is_valid_or_rejected(file_writer, repeat_count=50):
    alignment = read_alignment(file_writer(test_partition_file.FASTA))

    def check_content(content):
        read_declared_types(file_writer(content))
        sites = np.concatenate([subset.sites for subset in read_partitions(file_writer(content), alignment).subsets])
        assert len(set(sites)) == len(sites) > 0

    assert collect_outcomes(
        [variant[0] for variant in test_partition_file.VARIANTS.values()], repeat_count, check_content
    ) == {"read", "rejected"}
