"""Reading of compressed files."""

import bz2
import gzip
import lzma

import pytest
from formats.alignment.test_other_formats import CLUSTAL, SEQUENCES, read_sequences
from xopen import xopen

from mcmcmc.errors import InputError
from mcmcmc.formats.text import read_lines, read_text


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_compressed_file_is_detected_by_content_and_limited_in_size(suffix, tmp_path):
    path = tmp_path / f"data.{suffix}"
    with xopen(path, "wt", threads=0) as file:
        file.write(CLUSTAL)
    path = path.rename(tmp_path / "data.txt")
    assert read_sequences(path) == SEQUENCES
    assert "".join(read_lines(path)) == CLUSTAL
    with pytest.raises(InputError, match="over the limit of 100 characters"):
        read_text(path, 100)
    content = path.read_bytes()
    for damaged_content in (content[:-12], content[:12] + bytes(30) + content[42:]):
        path.write_bytes(damaged_content)
        with pytest.raises(InputError, match="damaged or truncated"):
            read_text(path)


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_suffix_does_not_determine_compression(compress, tmp_path):
    (tmp_path / "data.gz").write_bytes(compress(CLUSTAL.encode("utf-16")))
    assert read_text(tmp_path / "data.gz") == CLUSTAL
