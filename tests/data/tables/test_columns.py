from decimal import Decimal

import pyarrow as pa
import pytest

from kglink.data.tables import as_ids, open_table, triple_columns
from kglink.errors import InputError


def table_of(names):
    return open_table(pa.table({name: ["x"] for name in names.split()}), key="pairs.p")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("Tail HEAD Relation", ("HEAD", "Relation", "Tail")),
        ("source object predicate subject", ("subject", "predicate", "object")),
        ("target source weight", ("source", None, "target")),
        ("source weight target", ("source", None, "target")),
        ("source interaction target", ("source", "interaction", "target")),
        (":START_ID :END_ID :TYPE", (":START_ID", ":TYPE", ":END_ID")),
        ("tailId headId relation_id", ("headId", "relation_id", "tailId")),
        ("drug disease relation", ("drug", "relation", "disease")),
        ("1 2 3", ("1", "2", "3")),
        ("mention sense", ("mention", None, "sense")),
    ],
)
def test_triple_columns(names, expected):
    assert triple_columns(table_of(names)) == expected


@pytest.mark.parametrize(
    ("names", "setting"), [("a", "pairs.p.format.delimiter"), ("a b c d", "pairs.p.columns")]
)
def test_unclear_triple_columns_name_the_setting(names, setting):
    with pytest.raises(InputError, match=setting):
        triple_columns(table_of(names))


def test_a_relation_is_not_taken_for_a_missing_head():
    with pytest.raises(InputError, match="the head or the tail is missing"):
        triple_columns(table_of("relation tail"))


def test_a_column_that_is_left_out_gets_a_note():
    table = table_of("head tail label")
    assert triple_columns(table) == ("head", None, "tail")
    assert "['label']" in table.notes[0]


def test_finding_a_column():
    table = table_of("Title name Name")
    assert [table.column(name) for name in ["TITLE", "Name", "name", 1]] == ["Title", "Name", "name", "Title"]
    with pytest.raises(InputError, match=r"no column 'Titel'\. Did you mean 'Title'"):
        table.column("Titel")


@pytest.mark.parametrize(
    "column",
    [
        pa.array([7, None, 10**15]),
        pa.array([7.0, float("nan"), 1e15]),
        pa.array([Decimal(7), None, Decimal(10**15)]),
        pa.array([" 7\u00a0", "  ", str(10**15)], pa.large_string()),
        pa.chunked_array([[b"7"], [b"", b"1000000000000000"]]),
        pa.array([7, None, 10**15]).dictionary_encode(),
    ],
)
def test_ids_of_any_type_match(column):
    assert as_ids(column).equals(pa.array(["7", None, "1000000000000000"]))


def test_fractions_and_empty_columns_as_ids():
    assert as_ids(pa.array([1.5, 2.0])).to_pylist() == ["1.5", "2"]
    assert as_ids(pa.nulls(1)).to_pylist() == [None]
    assert as_ids(pa.chunked_array([], pa.float32())).to_pylist() == []


@pytest.mark.parametrize("column", [pa.array([2.0**60]), pa.array([2.0**24], pa.float32()), pa.array([[1]])])
def test_what_cannot_be_an_id(column):
    with pytest.raises(InputError, match=r"^t\.parquet: "):
        as_ids(column, "t.parquet")
