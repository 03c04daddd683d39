"""Overlapping charsets. The expected results are those of MrBayes 3.2.7."""

import pytest

from mcmcmc.config.loading import load_analysis
from mcmcmc.errors import InputError

NEXUS = """#NEXUS
begin data; dimensions ntax=4 nchar=8; format datatype=dna; matrix
a ACGTACGT
b ACGAACGA
c ATGAACTA
d GTGTCCTA
; end;
begin mrbayes; charset head = 1-5; charset tail = 5-8; charset every_site = 1-8;
partition p = 2: {}; set partition=p; end;
"""


@pytest.mark.parametrize(
    ("parts", "expected"),
    [("head, tail", ["1-4", "5-8"]), ("tail, head", ["6-8", "1-5"]), ("1-5, tail", ["1-4", "5-8"])],
)
def test_shared_site_goes_to_last_charset(parts, expected, tmp_path):
    (tmp_path / "data.nex").write_text(NEXUS.format(parts))
    loaded = load_analysis(tmp_path / "data.nex")
    assert [partition.sites for partition in loaded.settings.partitions.values()] == expected
    assert any("overlap at 1 of the sites" in notice for notice in loaded.notices)


@pytest.mark.parametrize("parts", ["head, 5-8", "head, every_site"])
def test_overlap_invalid_in_mrbayes_is_rejected(parts, tmp_path):
    (tmp_path / "data.nex").write_text(NEXUS.format(parts))
    with pytest.raises(InputError, match="more than one of its parts"):
        load_analysis(tmp_path / "data.nex")
