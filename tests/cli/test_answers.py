import csv
import json
import os
import subprocess
import sys
from itertools import groupby

import numpy as np
import pyarrow.parquet as pq
import pytest

from kglink import InputError, LinkPredictor, Metric
from tests.answering import AUTHOR_IDS, PAPERS, invoke, json_lines, links_of
from tests.launch import environment
from tests.toy import WORDS, write_table

HEADER = ["head", "relation", "tail"]


@pytest.fixture
def run(library_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return library_run


def read_csv(path, delimiter=","):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def test_the_reported_mrr_and_ranks_follow_from_predictions(run, tmp_path):
    graph = LinkPredictor.from_pretrained(run).graph
    known = {triple for pair in graph.schema.pairs for triple in links_of(graph, pair)}
    asked = [(triple, "tail") for pair in ("wrote", "about") for triple in links_of(graph, pair, ["test"])]
    asked += [(triple, "head") for triple in links_of(graph, "wrote", ["test"])]
    write_table("q.csv", HEADER, [(h, r, "") if side == "tail" else ("", r, t) for (h, r, t), side in asked])
    rows = json_lines("predict", run, "--queries", "q.csv", "--include-known", "--top-k", PAPERS)

    ranks = {}
    for number, group in groupby(rows, lambda row: row["query"]):
        scores = {(row["head"], row["relation"], row["tail"]): row["score"] for row in group}
        target, rivals = scores[asked[number][0]], np.array([s for t, s in scores.items() if t not in known])
        ranks[asked[number]] = 1 + (rivals > target).sum() + (rivals == target).sum() / 2
    (metrics,) = json_lines("evaluate", run, "--ranks", "ranks.parquet")
    assert metrics == json.loads((run / "metrics.json").read_text())["test"]
    assert np.mean([1 / rank for rank in ranks.values()]) == pytest.approx(metrics["mrr"], abs=1e-12)
    written = pq.read_table("ranks.parquet").to_pylist()
    assert {((r["head"], r["relation"], r["tail"]), r["side"]): r["rank"] for r in written} == ranks


def test_tables_for_people_show_names_and_probabilities(run):
    printed = invoke("predict", run, "--tail", "p3", "--relation", "led", "--include-known").stdout
    assert "Author, no. 15" in printed
    assert "probability" in printed
    assert "none" in invoke("predict", run, "--head", "p3", "--min-probability", 1).stdout
    printed = invoke("evaluate", run).stdout
    assert "accuracy" in printed
    assert "precision" in printed


def test_matching_answers_every_head_and_reports_its_threshold(run, tmp_path):
    write_table("new.csv", ["id", "title", "year"], [("n", WORDS[2], 1990)])
    options = ["--all-heads", "--pair", "about", "--min-probability", 0.5, "--entities", "paper=new.csv"]
    result = invoke("predict", run, *options, "--top-k", 1, "--output", "out.csv")
    rows = read_csv(tmp_path / "out.csv")
    assert len(rows) == PAPERS + 1
    answered = {row["head"]: row for row in rows if row["tail"]}
    assert answered["n"]["tail"] == "t2"
    assert min(float(row["probability"]) for row in answered.values()) >= 0.5
    assert len(answered) < PAPERS / 20  # The others' topics are known, and so left out.
    assert "precision" in result.stderr
    assert not result.stdout


def test_delimited_files_hold_no_formulas_and_json_keeps_the_text(run, tmp_path):
    write_table("t.csv", HEADER, [(id, "led", "p1") for id in AUTHOR_IDS])
    assert [row["head"] for row in json_lines("score", run, "t.csv")] == AUTHOR_IDS
    for name, delimiter in (("out.csv", ","), ("out.tsv", "\t")):
        invoke("score", run, "t.csv", "--output", name)
        rows = read_csv(tmp_path / name, delimiter)
        assert [row["head"] for row in rows] == [
            {"=1+1": "'=1+1", "-3": "'-3"}.get(id, id) for id in AUTHOR_IDS
        ]
        assert min(float(row["score"]) for row in rows) < 0


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.txt", "nan\nAuthor, no. 9\n"),
        ("c.csv", "id\nnan\na9\n"),
        ("c.csv", "nan\na9\n"),
        ("c.csv", "price,id\n1,nan\n2,a9\n"),
        ("c.jsonl", '{"who": "nan"}\n{"who": "a9"}\n'),
    ],
)
def test_candidate_files_need_no_header(run, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    rows = json_lines("predict", run, "--tail", "p1", "--relation", "led", "--candidates", name)
    assert {row["head"] for row in rows} == {"nan", "a9"}


@pytest.mark.parametrize("content", ["head\n7\nnan\n", "head\trelation\ttail\n7\tled\t\nnan\t\t\n"])
def test_a_query_file_may_leave_out_what_options_give(run, tmp_path, content):
    (tmp_path / "q.tsv").write_text(content)
    rows = json_lines("predict", run, "--queries", "q.tsv", "--relation", "led", "--top-k", 1)
    assert [(row["query"], row["head"]) for row in rows] == [(0, "7"), (1, "nan")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--queries", "bad.csv", "--output", "out.csv"], r"bad\.csv, line 3: 'a99' is no entity"),
        (["--queries", "bare.csv"], "need the header"),
        (["--queries", "bad.csv", "--output", "./bad.csv"], "is an input"),
        (["--head", "p1", "--entities", "paper=bad.csv", "--output", "bad.csv"], "is an input"),
        (["--head", "p1", "--output", "out.xlsx"], "ends in one of"),
        (["--head", "p1", "--tail", "t1"], "only one of --head and --tail"),
        (["--head", "p1", "--entities", "bad.csv"], "give TYPE=FILE"),
        (["--all-tails", "--pair", "about"], "tails only"),
        ([], "give --head"),
    ],
)
def test_bad_input_is_named_and_changes_no_file(run, tmp_path, options, message):
    write_table("bad.csv", HEADER, [("a9", "led", ""), ("a99", "led", "")])
    (tmp_path / "bare.csv").write_text("a9,led,\n")
    (tmp_path / "out.csv").write_text("earlier results")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=message):
        invoke("predict", run, *options)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


class InTopFive(Metric):
    def of_ranks(self, ranks):
        return ranks <= 5


def test_evaluate_takes_candidates_and_metrics(run, tmp_path):
    (tmp_path / "c.txt").write_text("t0\nt1\nt2\nt3\nt4\n")
    options = ["--candidates", "topic=c.txt", "--custom", f"{__name__}:InTopFive"]
    (metrics,) = json_lines("evaluate", run, *options)
    assert metrics["by_pair"]["about"]["InTopFive"] == 1
    assert metrics["outside_candidates"] > 0


def test_a_non_ascii_id_survives_an_ascii_locale(run):
    locale = environment(LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    command = [sys.executable, "-m", "kglink", "predict", os.fspath(run), "--relation", "led", "--json"]
    result = subprocess.run(
        [*command, "--head", "Zoë 李".encode()], env=locale, capture_output=True, check=True
    )
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert rows == LinkPredictor.from_pretrained(run).predict("Zoë 李", "led")


def test_a_table_without_rows_gives_a_result_without_rows(run, tmp_path):
    write_table("empty.csv", HEADER, [])
    invoke("predict", run, "--queries", "empty.csv", "--output", "out.parquet")
    assert pq.read_table("out.parquet").shape == (0, 9)
    assert json_lines("score", run, "empty.csv") == []


def test_triples_need_no_header(run, tmp_path):
    (tmp_path / "t.tsv").write_text("007\tled\tp1\n7\thelped\tp2\n")
    assert [row["head"] for row in json_lines("score", run, "t.tsv")] == ["007", "7"]
    (tmp_path / "t.tsv").write_text("Author, no. 9\tp1\nnan\tp2\n")
    assert [row["head"] for row in json_lines("score", run, "t.tsv", "--relation", "led")] == ["a9", "nan"]
