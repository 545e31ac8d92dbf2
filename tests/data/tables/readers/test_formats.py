"""JSON Lines, Parquet, xlsx, N-Triples and tables in memory."""

import json
from datetime import datetime

import datasets
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from kglink.data.tables import open_table
from kglink.data.tables.format import MAX_CELL
from kglink.errors import InputError


def json_lines(records):
    return "\n".join(map(json.dumps, records))


def test_json_values_keep_their_types(write, read):
    record = {"id": 2**62 + 1, "day": "2020-01-01", "x": 1.5, "ok": True, "tags": ["a"], "vector": [1, 0.5]}
    table = read(write(json_lines([record])))
    assert (table.columns, table.rows, table.notes) == (list(record), [list(record.values())], [])


def test_json_columns_have_one_type_in_all_batches(write, read, small_batches):
    path = write(json_lines([{"id": 1, "x": 1}] * 50 + [{"id": "007", "x": 0.5, "late": [1]}]))
    assert len({rows.table.schema for rows in open_table(path).batches()}) == 1
    table = read(path)
    assert (table.rows[0], table.rows[-1]) == (["1", 1.0, None], ["007", 0.5, [1]])
    assert "'id'" in table.notes[0]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([2**70, 1], [str(2**70), "1"]),
        ([2**60 + 1, 0.5], [str(2**60 + 1), "0.5"]),
        (["a", ["b", 1], [], None], [["a"], ["b", "1"], [], None]),
        ([{"a": 1}, True], ['{"a": 1}', "true"]),
    ],
)
def test_json_values_that_no_type_holds_become_text(write, read, values, expected):
    table = read(write(json_lines({"x": value} for value in values)))
    assert table.rows == [[value] for value in expected]
    assert "read as text" in table.notes[0]


def test_json_lists_are_rows_without_a_header(write, read):
    path = write('["a", "r", "b"]\n', "t.jsonl")
    assert read(path, header=["x", "y", "z"]).columns == ["x", "y", "z"]
    table = read(path)
    assert (table.has_header, table.rows) == (False, [["a", "r", "b"]])


@pytest.mark.parametrize(
    "line",
    ['{"a": ', "7", '[{"a": 1}]', '{"a": "\\ud800"}', "[" * 5000, json.dumps({"a": "x" * (MAX_CELL + 1)})],
    ids=["cut", "number", "array", "surrogate", "deep", "long"],
)
def test_a_bad_json_line_is_named(write, read, line):
    with pytest.raises(InputError, match=r"t\.jsonl, line 3: "):
        read(write(f'{{"a": 1}}\n\n{line}\n', "t.jsonl"))


def test_parquet_as_pandas_saves_a_filtered_frame(tmp_path, read):
    frame = pd.DataFrame({"a": [1, 2, 3, 4], "b": pd.Categorical(list("wxyz"))}).iloc[[0, 1, 3]]
    frame.to_parquet(path := tmp_path / "data")
    assert read(path).rows == [[1, "w"], [2, "x"], [4, "z"]]
    rows = next(open_table(path).batches(["B"]))
    assert (rows.table.column_names, rows.where(2)) == (["b"], f"{path}, row 3")
    frame[:0].to_parquet(path)
    assert read(path).rows == []


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx"])
def test_a_binary_file_that_was_cut_short(tmp_path, read, name):
    frame, path = pd.DataFrame({"head": ["a"], "tail": ["b"]}), tmp_path / name
    (frame.to_parquet if "parquet" in name else frame.to_excel)(path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=f"cannot read .*{name}"):
        read(path)


def test_xlsx_cells_read_as_they_are_shown(tmp_path, read):
    workbook = openpyxl.Workbook()
    workbook.active.append(["id", "count", "price", "day", "note"])
    workbook.active.append([7, 3.0, 1.25, datetime(2020, 1, 2)])
    workbook.active["A2"].number_format = "000"
    workbook.create_sheet("Blank")
    workbook.save(path := tmp_path / "t.xlsx")
    assert read(path, kind="entities").rows == [["007", "3", "1.25", "2020-01-02", ""]]


def test_one_of_several_sheets_must_be_chosen(tmp_path, read):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as writer:
        for name in ["Old", "New"]:
            pd.DataFrame({"head": [name], "tail": ["b"]}).to_excel(writer, sheet_name=name, index=False)
    with pytest.raises(InputError, match=r"\['Old', 'New'\].*format\.sheet"):
        read(path)
    with pytest.raises(InputError, match="Did you mean 'New'"):
        read(path, sheet="News")
    assert read(path, sheet="new").rows == read(path, sheet=2).rows == [["New", "b"]]


def test_n_triples_keep_blank_nodes_and_count_literals(write, read):
    table = read(
        write('_:b1 <urn:p> <urn:caf\\u00E9> .\n_:b1 <urn:q> "x"@en .\n<urn:a> <urn:p> _:b1 . # c\n')
    )
    assert table.rows == [["_:b1", "urn:p", "urn:café"], ["urn:a", "urn:p", "_:b1"]]
    assert table.lines == [1, 3]
    assert "skipped 1 statement(s)" in table.notes[0]


@pytest.mark.parametrize(
    "line", ["<urn:a> <urn:p> .", "<urn:a> <urn:p> <urn:b>", "<urn:\\UFFFFFFFF> <urn:p> _:b ."]
)
def test_a_bad_statement_is_named(write, read, line):
    with pytest.raises(InputError, match="line 2: not an N-Triples statement"):
        read(write(f"<urn:a> <urn:p> <urn:b> .\n{line}\n", "t.nt"))


def test_data_frames(read):
    mixed = read(pd.DataFrame({"id": [7, "007", float("nan")]}))
    assert mixed.rows == [["7"], ["007"], [None]]
    assert "read as text" in mixed.notes[0]
    assert read(pd.DataFrame({"id": ["a"], "x": [1]}).set_index("id")).columns == ["id", "x"]
    unnamed = pd.DataFrame([["a", "b"]])
    assert (read(unnamed).has_header, read(unnamed).columns) == (False, ["1", "2"])
    assert read(unnamed, header=["x", "y"]).columns == ["x", "y"]


def test_datasets_that_were_transformed(read):
    dataset = datasets.Dataset.from_dict({"a": [1, 2, 3]})
    assert read(dataset.select([2, 0])).rows == [[3], [1]]
    doubled = dataset.to_iterable_dataset().map(lambda row: {"b": 2 * row["a"]})
    assert read(doubled).rows == [[1, 2], [2, 4], [3, 6]]


@pytest.mark.parametrize("source", [{"a": [1]}, [1, 2], [], pa.table([[1], [2]], names=["a", "a"])])
def test_what_is_no_table(source):
    with pytest.raises(InputError, match=r"pairs\.p"):
        open_table(source, key="pairs.p")
