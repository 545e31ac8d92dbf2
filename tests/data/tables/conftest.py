import pytest

from kglink.data.tables import TableFormat, open_table


@pytest.fixture
def write(tmp_path):
    """Write text or bytes, exactly as given, and return the path."""

    def write(content, name="table.txt"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read():
    """Open a source and read all of it. The table gains `rows` and `lines`."""

    def read(source, *, expect=(), kind="triples", key="", **format):
        table = open_table(source, TableFormat.parse(format), expect=expect, kind=kind, key=key)
        batches = list(table.batches())
        table.rows = [list(row.values()) for rows in batches for row in rows.table.to_pylist()]
        table.lines = [line for rows in batches for line in rows.lines.tolist()]
        return table

    return read


@pytest.fixture
def small_batches(monkeypatch):
    """A few lines to a batch, so that a small file has rows on every kind of boundary."""
    monkeypatch.setattr("kglink.data.tables.readers.text.CHUNK", 64)
