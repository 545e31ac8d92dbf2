"""Feed damaged tables and configs to kglink, and fail on any exception that is not one of its own.

python scripts/fuzz.py --seconds 600
python scripts/fuzz.py --target tables --seed 1234 --cases 1    # repeats the case with that seed
"""

import argparse
import gzip
import io
import itertools
import random
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import yaml

from kglink.data.tables import TableFormat, as_ids, fingerprint, open_table, triple_columns
from kglink.errors import KglinkError

SNIPPETS = [
    *"\t,;| \"'\n\r\0#[]{}:-&*!%\\.<>\ufeff\u2028\x85é",
    *['""', "\r\n", "\n\n", "null", "1e999", "NaN", "9" * 30, "head", "id", "\\ud800", "_:b", "[" * 300],
    *["&a ", "*a", "<<: ", "!!binary ", "!!set ", "? ", "---\n", "2020-13-45", "0x", "~"],
]
FORMATS: dict[str, list[Any]] = {
    "type": ["delimited", "jsonl", "parquet", "arrow", "xlsx", "ntriples", "turtle"],
    "delimiter": ["tab", ",", ";", "|", " ", "\\", "é", "a", "^", "::", "\ud800"],
    "header": [True, False, [], [""], ["a"], ["a", "a"], ["head", "relation", "tail"]],
    "encoding": ["utf-8", "utf-8-sig", "utf-16", "utf-32", "utf-7", "latin-1", "shift_jis", "idna", "hex"],
    "quoting": [True, False, "backslash"],
    "short_rows": [True],
    "sheet": ["1", "0", "Sheet1", ""],
    "skip": [0, 1, 2, 10**30],
}
CONFIG = """
entities:
  paper:
    file: papers.csv
    id: paper_id
    format: {delimiter: comma, header: true}
    encoders:
      - {kind: ngrams, columns: [title]}
      - {kind: features, columns: {year: number}}
      - {kind: embedding}
  author: {}
pairs:
  wrote:
    head: author
    tail: paper
    file: wrote.tsv
    split: {valid: 0.05, test: 0.05}
    columns: {head: author_id, tail: [paper_id]}
    decoder: {kind: complex}
  coauthor: {head: author, tail: author, file: wrote.tsv, split: none, symmetric: true, weight: 0.5}
dim: 16
train:
  epochs: 2
  batch_size: 8
  negatives: {uniform: 4, in_batch: true, hard: 0}
wandb: {mode: offline}
output: runs/fuzz
"""
VALUES: list[Any] = [None, True, 0, -1, 10**30, 0.5, float("nan"), "", "x", "a.b:c", "\0", [], [[]]]
VALUES += [[1], {}, {1: 2}, {"kind": None}, {"kind": []}, {"kind": "dot"}, [{"kind": "x"}], b"x"]


@cache
def sample_tables() -> list[tuple[str, bytes]]:
    """A valid file of each type, with its suffix."""
    frame = pd.DataFrame(
        {"head": ["007", "Zoë", 'a "b",\nc'], "relation": ["r", "r", ""], "tail": [1, 2, None]}
    )
    workbook, arrow = io.BytesIO(), io.BytesIO()
    frame.to_feather(arrow)
    frame.to_excel(workbook, index=False)
    return [
        *((".csv", frame.to_csv(sep=mark, index=False).encode()) for mark in ",;\t|"),
        (".tsv", b"e1\tr\te2\ne2\tr\te3\n"),
        (".txt", b"# title\n\n1 2\n2 3\n"),
        (".csv", b"Title,,\n\nid,name,\n1,a,\n2,b,\n"),
        (".jsonl", frame.to_json(orient="records", lines=True).encode()),
        (".jsonl", b'{"id": 1, "v": [1, 2.5]}\n{"id": "a", "v": [], "o": {"k": null}}\n["x", 1]\n'),
        (".nt", b'<urn:a> <urn:p> _:b .\n_:b <urn:p> "x"@en .\n<urn:\\u00e9> <urn:p> <urn:c> .\n'),
        (".ttl", b'@prefix : <urn:> .\n:a :p :b, [ :q "x" ] ; a :c .\n'),
        (".json", frame.to_json(orient="records", indent=1).encode()),
        (".json", b'{"nodes": [{"id": 1}], "links": [{"source": 1, "target": "a"}]}'),
        (".csv", b'a,b\n"x \\"y\\"",c\n'),
        (".dat", b"1::2::5\n2::3::4\n"),
        (".arrow", arrow.getvalue()),
        (".parquet", frame.to_parquet()),
        (".xlsx", workbook.getvalue()),
    ]


def damage(rng: random.Random, data: bytes) -> bytes:
    """Insert, overwrite, delete or repeat a few stretches of bytes."""
    for _ in range(rng.choice([0, 1, 1, 2, 3, 8])):
        start = rng.randint(0, len(data))
        end = start + rng.choice([0, 0, 1, 1, 5, 40, len(data)])
        snippet = rng.choice(SNIPPETS).encode()
        piece = rng.choice([snippet, snippet, snippet, b"", rng.randbytes(1), data[start:end] * 2])
        data = data[:start] + piece + data[end:]
    return data


def fuzz_table(rng: random.Random, folder: Path) -> None:
    suffix, data = rng.choice(sample_tables())
    data = damage(rng, data)
    if rng.random() < 0.15:
        data = data.decode(errors="replace").encode(rng.choice(["utf-16", "utf-16-be", "cp1252"]), "replace")
    if rng.random() < 0.1:
        data = damage(rng, gzip.compress(data, mtime=0))
    path = folder / ("table" + rng.choice([suffix, suffix, rng.choice(sample_tables())[0], ""]))
    path.write_bytes(data)
    format = TableFormat.parse(
        {key: rng.choice(values) for key, values in FORMATS.items() if rng.random() < 0.08}
    )
    fingerprint(path, format)
    expect = rng.choice([[], [], ["head"], ["id", "name"], ["1"]])
    table = open_table(path, format, expect=expect, kind=rng.choice(["triples", "entities"]))
    for rows in table.batches():
        rows.table.validate(full=True)
        if rows.table.column_names != table.columns or len(rows.table) != len(rows.lines):
            raise AssertionError("a batch does not match its table")
        for column in rows.table.columns:
            as_ids(column)
    triple_columns(table)


def places(node: Any, path: tuple[Any, ...] = ()) -> list[tuple[Any, tuple[Any, ...]]]:
    """Every value of a config: what holds it, and the keys that lead to it."""
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    return [place for key in keys for place in [(node, (*path, key)), *places(node[key], (*path, key))]]


def fuzz_config(rng: random.Random, folder: Path) -> None:
    from kglink.config import load_config

    config = yaml.safe_load(CONFIG)
    everything = places(config)
    overrides = []
    for holder, path in rng.sample(everything, rng.randint(0, 2)):
        value = rng.choice(VALUES)
        if rng.random() < 0.5:
            holder[path[-1]] = value
        else:
            text = (
                f"{'.'.join(map(str, path))}={yaml.safe_dump(value, default_flow_style=True).splitlines()[0]}"
            )
            overrides.append(damage(rng, text.encode()).decode(errors="surrogateescape"))
    data = yaml.safe_dump(config, sort_keys=False, default_flow_style=rng.choice([None, False])).encode()
    (folder / "papers.csv").write_text("paper_id,title,year\np1,A title,2020\n")
    (folder / "wrote.tsv").write_text("author_id\tpaper_id\na1\tp1\n")
    (folder / "config.yaml").write_bytes(damage(rng, data) if rng.random() < 0.5 else data)
    load_config(folder / "config.yaml", overrides)


TARGETS: dict[str, Callable[[random.Random, Path], None]] = {"tables": fuzz_table, "config": fuzz_config}


def run_case(target: str, seed: int, crashes: Counter[str]) -> str:
    """The outcome of one case. Each new kind of crash is printed once."""
    with TemporaryDirectory() as folder:
        try:
            TARGETS[target](random.Random(seed), Path(folder))
        except KglinkError:
            return "refused"
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            kind = f"{type(error).__name__} at {frame.filename}:{frame.lineno}"
            crashes[kind] += 1
            if crashes[kind] == 1:
                print(f"\n--target {target} --seed {seed} --cases 1\n{traceback.format_exc(-12)}", flush=True)
            return "crashed"
    return "accepted"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--cases", type=int, help="stop after this many cases of each target")
    parser.add_argument("--seed", type=int, default=0, help="of the first case; the others count up")
    parser.add_argument("--target", choices=TARGETS, help="default: all")
    arguments = parser.parse_args()

    deadline = time.monotonic() + arguments.seconds
    outcomes: Counter[tuple[str, str]] = Counter()
    crashes: Counter[str] = Counter()
    for seed in itertools.islice(itertools.count(arguments.seed), arguments.cases):
        for target in [arguments.target] if arguments.target else TARGETS:
            outcomes[target, run_case(target, seed, crashes)] += 1
        if time.monotonic() > deadline:
            break
    for (target, outcome), count in sorted(outcomes.items()):
        print(f"{target}: {count:,} {outcome}")
    return 1 if crashes else 0


if __name__ == "__main__":
    sys.exit(main())
