"""Random tables, saved in every form, read back the same."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random

import datasets
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kglink.data.tables import as_ids, open_table, triple_columns

PLAIN_IDS = ["nan", "NA", "null", "None", "007", "7", "1e3", "true", "Zoë", "Q42", "2020-01-01", "-0", "1.50"]
ODD_IDS = ["New York", "a,b", "c;d", "e|f", 'the "Boss"', '5" disk', "two\nlines", "tab\there", "€ 5", "#1"]
NAMES = [("head", "relation", "tail"), ("subject", "predicate", "object"), ("source", "relation", "target")]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
FILE_NAMES = ["g[1]", "a b", "50%20#1", "x::y", "é*?", ".hidden", "__x"]


def random_triples(rng, ids):
    relations = ["likes", "part_of", "P31"]
    return [[rng.choice(ids), relations[row % 3], rng.choice(ids)] for row in range(rng.randint(8, 40))]


def with_header(rng, triples):
    case = rng.choice([str.lower, str.upper, str.title])
    order = rng.sample(range(3), 3)
    return [[row[place] for place in order] for row in [[case(name) for name in rng.choice(NAMES)], *triples]]


def save_text(rng, folder, text, suffix):
    data = text.encode(rng.choice(ENCODINGS))
    packed, pack = rng.choice(
        [("", bytes), ("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress), (".xz", lzma.compress)]
    )
    path = folder / (rng.choice(FILE_NAMES) + rng.choice([suffix, suffix.upper(), ".txt", ""]) + packed)
    path.write_bytes(pack(data))
    return path


def delimited_text(rng, rows, has_header):
    """The text as an untidy program would write it, and the line on which each row starts."""
    delimiter, end = rng.choice("\t,;|"), rng.choice(["\n", "\r\n", "\r"])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    margin, space, trailing = rng.choice([0, 0, 1]), rng.choice(["", "", " "]), rng.choice([0, 0, 2])
    text, lines = "", []
    if has_header:
        text = rng.choice(["", "My graph\n", f"Export of 2024{delimiter * 2}\n\n", "\n# links, all; a|b\n"])
    for row in rows:
        text += rng.choice([""] * 8 + ["\n", "  \n", delimiter * 2 + "\n"])
        lines.append(text.count("\n") + 1)
        buffer = io.StringIO()
        writer = csv.writer(buffer, delimiter=delimiter, quoting=quoting, lineterminator="\n")
        writer.writerow([""] * margin + [space + cell + space for cell in row] + [""] * trailing)
        text += buffer.getvalue()
    return text.removesuffix(rng.choice(["", "\n"])).replace("\n", end), lines


def read_triples(source):
    table = open_table(source)
    names = [name for name in triple_columns(table) if name]
    triples, lines = [], []
    for rows in table.batches(names):
        triples += map(list, zip(*(as_ids(rows.table[name]).to_pylist() for name in names), strict=True))
        lines += rows.lines.tolist()
    return triples, lines


@pytest.mark.parametrize("seed", range(150))
def test_delimited(tmp_path, seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr("kglink.data.tables.readers.text.CHUNK", rng.choice([600, 1 << 20]))
    triples = random_triples(rng, PLAIN_IDS + ODD_IDS * rng.randint(0, 1))
    has_header = rng.random() < 0.6
    text, lines = delimited_text(rng, with_header(rng, triples) if has_header else triples, has_header)
    assert read_triples(save_text(rng, tmp_path, text, ".csv")) == (triples, lines[has_header:])


@pytest.mark.parametrize("seed", range(15))
def test_spaces_between_ids(tmp_path, seed):
    rng = random.Random(seed)
    triples = random_triples(rng, [*PLAIN_IDS, "Paris,_Texas"])
    rows = with_header(rng, triples) if seed % 2 else triples
    text = "".join(rng.choice(["", " "]) + (" " * rng.randint(1, 3)).join(row) + "\n" for row in rows)
    assert read_triples(save_text(rng, tmp_path, text, ".txt"))[0] == triples


@pytest.mark.parametrize("seed", range(15))
def test_json_lines(tmp_path, seed):
    rng = random.Random(seed)
    triples = random_triples(rng, PLAIN_IDS + ODD_IDS)
    names, *rows = with_header(rng, triples)
    rows = [[7 if cell == "7" else cell for cell in row] for row in rows]
    records = [dict(rng.sample(list(zip(names, row, strict=True)), 3)) for row in rows]
    text = "\n\n".join(json.dumps(record, ensure_ascii=seed % 2 == 0) for record in records)
    lines = list(range(1, 2 * len(triples), 2))
    assert read_triples(save_text(rng, tmp_path, text, ".jsonl")) == (triples, lines)


@pytest.mark.parametrize("seed", range(10))
def test_n_triples(tmp_path, seed):
    rng = random.Random(seed)
    triples = [[f"urn:x:{cell}" for cell in row] for row in random_triples(rng, PLAIN_IDS)]
    text = "# a comment\n" + "".join(" ".join(f"<{cell}>" for cell in row) + " .\n" for row in triples)
    assert read_triples(save_text(rng, tmp_path, text, ".nt")) == (triples, list(range(1, len(triples) + 1)))


@pytest.mark.parametrize("seed", range(10))
def test_xlsx(tmp_path, seed):
    rng = random.Random(seed)
    triples = random_triples(rng, PLAIN_IDS + ODD_IDS)
    rows = [["My graph"], [], *with_header(rng, triples)] if seed % 2 else triples
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append([None] * (seed % 3) + [7 if cell == "7" else cell for cell in row])
    workbook.save(path := tmp_path / f"{rng.choice(FILE_NAMES)}.xlsx")
    assert read_triples(path) == (triples, list(range(1, len(rows) + 1))[-len(triples) :])


@pytest.mark.parametrize("seed", range(len(FILE_NAMES)))
def test_typed_tables(tmp_path, seed):
    rng = random.Random(seed)
    triples = random_triples(rng, PLAIN_IDS + ODD_IDS if seed % 2 else ["7", "0", "-3", str(2**62 + 1)])
    names, *rows = with_header(rng, triples)
    rows = (
        rows
        if seed % 2
        else [[int(cell) if cell[-1].isdigit() and cell != "P31" else cell for cell in row] for row in rows]
    )
    frame = pd.DataFrame(rows, columns=names)
    table = pa.Table.from_pandas(frame)
    pq.write_table(table, path := tmp_path / f"{FILE_NAMES[seed]}.parquet", row_group_size=5)
    dataset = datasets.Dataset(table)
    for source in [path, frame, frame.astype("category"), table, dataset, dataset.to_iterable_dataset(2)]:
        assert read_triples(source) == (triples, list(range(1, len(triples) + 1)))
