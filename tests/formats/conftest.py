import pytest


@pytest.fixture
def file_writer(tmp_path):
    """A function that writes `content` to the file `name` in a temporary directory, and returns its path."""

    def write_file(content, name="data.txt"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return write_file
