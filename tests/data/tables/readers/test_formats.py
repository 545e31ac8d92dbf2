"""JSON, Parquet, Arrow, xlsx and tables in memory."""

import json
import zipfile
from datetime import datetime

import datasets
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from kglink.data.tables import open_table
from kglink.data.tables.format import MAX_CELL, MAX_COLUMNS, MAX_LINE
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
    table = read(write(json_lines({"x": value} for value in values)), kind="entities")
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


LINKS = [{"source": "007", "target": "b"}, {"source": "b", "target": "c"}]


@pytest.mark.parametrize("name", ["g.json", "g.txt"])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "value", [LINKS, [["007", "b"], ["b", "c"]], {"nodes": [{"id": "b"}], "links": LINKS}, {"edges": LINKS}]
)
def test_one_json_value(write, read, value, indent, name):
    assert read(write(json.dumps(value, indent=indent), name)).rows == [["007", "b"], ["b", "c"]]


def test_node_link_json_has_two_tables(write, read):
    path = write(json.dumps({"directed": False, "nodes": [{"id": "b", "size": 2}], "links": LINKS}))
    assert read(path, kind="entities").rows == [["b", 2]]
    assert "`symmetric: true`" in read(path).notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": ["b", "c"], "b": ["c"]}', "one JSON object with no `links`"),
        ('{"head": {"0": "a"}, "tail": {"0": "b"}}', 'orient="records"'),
        (json.dumps(LINKS, indent=1)[:-9], "as JSON: EOF"),
    ],
)
def test_json_that_has_no_rows(write, read, text, message):
    with pytest.raises(InputError, match=message):
        read(write(text))


def test_nested_json_is_no_id(write):
    path = write(json_lines([{"head": "a", "tail": {"id": "b"}, "more": [{"id": "c"}]}] * 2))
    rows = next(open_table(path).batches())
    assert rows.ids("head").to_pylist() == ["a", "a"]
    for column in ("tail", "more"):
        with pytest.raises(InputError, match=f"column '{column}': an id must be text.*nested JSON"):
            rows.ids(column)


@pytest.mark.parametrize("compression", ["uncompressed", "zstd"])
def test_arrow_files_and_streams(tmp_path, read, compression):
    table = pa.table({"head": pa.array(["a", "007", "a"]).dictionary_encode(), "tail": [1, 2, 3]})
    options = pa.ipc.IpcWriteOptions(compression=None if compression == "uncompressed" else compression)
    for name, new in [("file", pa.ipc.new_file), ("stream", pa.ipc.new_stream)]:
        with new(tmp_path / name, table.schema, options=options) as writer:
            writer.write_table(table, 2)
        assert read(tmp_path / name).rows == [["a", 1], ["007", 2], ["a", 3]]


def test_class_labels_give_their_names(tmp_path, read):
    label = datasets.ClassLabel(names=["cites", "wrote"])
    features = datasets.Features({"relation": label, "tags": datasets.List(label)})
    dataset = datasets.Dataset.from_dict({"relation": [1, -1, 0], "tags": [[0, 1], None, []]}, features)
    dataset.to_parquet(tmp_path / "t.parquet")
    dataset.save_to_disk(tmp_path / "saved")
    for source in [dataset, dataset.to_iterable_dataset(), tmp_path / "t.parquet", tmp_path / "saved"]:
        assert read(source).rows == [["wrote", ["cites", "wrote"]], [None, None], ["cites", []]]


@pytest.mark.parametrize(
    "cells", [b"x" * (MAX_LINE + 70_000), b"</t></is></c><c><is><t>" * 2 * MAX_COLUMNS], ids=["long", "wide"]
)
def test_a_huge_xlsx_row_is_refused_before_it_is_parsed(tmp_path, read, cells):
    pd.DataFrame({"head": ["a"], "tail": ["HUGE"]}).to_excel(tmp_path / "small.xlsx")
    with zipfile.ZipFile(tmp_path / "small.xlsx") as small, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as huge:
        for name in small.namelist():
            huge.writestr(name, small.read(name).replace(b"HUGE", cells))
    with pytest.raises(InputError, match="a row passes the limit"):
        read(tmp_path / "t.xlsx")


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
