"""Alignments with several data types in the store."""

import numpy as np
from store import test_store

from mcmcmc.formats.alignment.reader import read_data_file
from mcmcmc.run.resume_checks import _list_data_differences
from mcmcmc.store.reader import open_store

MIXED_NEXUS = """#NEXUS
begin data; dimensions nchar=5; format datatype=mixed(standard:1-2,dna:3,rna:4,protein:5); matrix
a 0{12} A U {DE}
b 1? C G L
c 20 R - X
d 21 A A L;end;"""


def test_mixed_data_round_trip_and_change_detection(tmp_path, monkeypatch):
    (tmp_path / "data").write_text(MIXED_NEXUS)
    alignment = read_data_file(tmp_path / "data").alignment
    monkeypatch.setattr(test_store, "Alignment", lambda *_: alignment)
    test_store.SyntheticJob(tmp_path)
    with open_store(tmp_path) as store:
        stored = store.alignment
    assert stored.segments == alignment.segments
    assert np.array_equal(stored.codes, alignment.codes)
    assert _list_data_differences(stored, alignment) == []
    (tmp_path / "data").write_text(MIXED_NEXUS.replace("{12}", "{02}"))
    assert _list_data_differences(stored, read_data_file(tmp_path / "data").alignment)
