import pytest

from lspi import Dataset


@pytest.fixture
def read(tmp_path):
    def from_text(text, **options):
        (tmp_path / "log.csv").write_bytes(text.encode(options.get("encoding", "utf-8")))
        return Dataset.from_table(tmp_path / "log.csv", **options)

    return from_text
