"""The source `word_overlap` and its baseline, against slow and obvious versions."""

import math
import re
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import kglink
from kglink.data.history.snapshot import History
from kglink.data.history.timetable import Timetable
from kglink.evaluation.word_baseline import word_baseline
from kglink.ranking.evidence.base import Queries
from kglink.ranking.evidence.words.fields import Field, fields_of
from kglink.ranking.evidence.words.term_sets import term_sets
from kglink.ranking.evidence.words.term_space import TermSpace
from kglink.ranking.evidence.words.word_overlap import WordOverlap, links_share_words
from tests.ranking.matching.registers import people

OLD, NEW = ([f"{row[1 + 2 * side]} {row[2]}" for row in own.values()] for side, own in enumerate(people()))
OLD, NEW = OLD[:70], [*NEW[:60], NEW[0], NEW[0], ""]  # With ties, and with a text that is like no other.


def grams(text):
    text = f" {' '.join(re.findall('[a-z0-9]+', text.lower()))} "
    return {text[start : start + 3] for start in range(len(text) - 2)}


def cosines(heads, tails):
    counts = Counter(gram for text in heads + tails for gram in grams(text))
    weights = {gram: (1 + math.log((1 + len(heads + tails)) / (1 + n))) ** 2 for gram, n in counts.items()}

    def mass(terms):
        return sum(weights[term] for term in sorted(terms))

    pairs = ((grams(head), grams(tail)) for head in heads for tail in tails)
    found = [mass(one & other) / (math.sqrt(mass(one) * mass(other)) or 1) for one, other in pairs]
    return np.reshape(found, (len(heads), len(tails)))


def graph_of(heads, tails, **links):
    tables = {"a": pd.DataFrame(heads), "b": pd.DataFrame(tails)}
    tables = {type: table.assign(id=[f"{type}{n}" for n in table.index]) for type, table in tables.items()}
    links = {
        split: pd.DataFrame([(f"a{h}", f"b{t}") for h, t in own], columns=["head", "tail"])
        for split, own in (links or {"train": [(0, 0)]}).items()
    }
    entities = {type: {"file": table, "id": "id"} for type, table in tables.items()}
    graph = kglink.Graph.from_tables(entities, {"same": {"head": "a", "tail": "b", **links}})
    return graph, graph.schema.pairs["same"]


def feature(graph, pair, name, side="tail"):
    source, counts = WordOverlap().fit(graph, None, pair), graph.schema.entities
    given, every = np.arange(counts[pair.given_type(side)]), np.arange(counts[pair.answer_type(side)])
    found = source.features(Queries(graph, pair, side, given, 0 * given), every[None])
    return found[..., list(source.names).index(name)]


def test_cosines_are_those_of_tf_idf_from_either_end():
    graph, pair = graph_of({"text": OLD}, {"words": NEW})
    assert feature(graph, pair, "all_text.grams.cosine") == pytest.approx(cosines(OLD, NEW), abs=1e-3)
    assert (
        feature(graph, pair, "all_text.grams.share_of_head")
        == feature(graph, pair, "all_text.grams.share_of_head", "head").T
    ).all()


def test_the_index_finds_the_nearest_and_keeps_to_its_budget():
    sets = {side: term_sets(pa.chunked_array([own]), "grams") for side, own in (("head", OLD), ("tail", NEW))}
    space, given, wanted = TermSpace(sets), np.arange(len(OLD)), cosines(OLD, NEW)
    found = np.take_along_axis(wanted, space.nearest("tail", given, 5, 10_000), 1)
    assert found == pytest.approx(-np.sort(-wanted)[:, :5], abs=1e-3)
    assert set((space.nearest("tail", given, 5, 2) >= 0).sum(1)) == {1, 2}


@pytest.mark.parametrize(
    ("one", "other", "terms"),
    [
        ("KX-TG9342T", "kxtg9342t", "grams"),
        ("phone KX-TG9342T black", "Panasonic (kxtg9342t)", "codes"),
        ("Crème, Brûlée!", "brulee creme", "words"),
        ("東京都庁", "都庁 東京", "words"),
        ("ПРИВЕТ, мир", "привет мир", "grams"),
    ],
)
def test_spellings_that_have_the_same_terms(one, other, terms):
    sets = term_sets(pa.chunked_array([[one, None, other, "北海道 sony x200"]]), terms)
    first, blank, second, third = (set(own.tolist()) for own in np.split(sets.values, sets.offsets[1:-1]))
    assert first == second and len(first) > 1 and third and not first & third and not blank


def test_columns_are_paired_by_content_and_values_by_closeness():
    old, new = (list(own.values())[:200] for own in people())
    heads = pd.DataFrame(old, columns=["key", "name", "address", "born"]).drop(columns="key")
    tails = pd.DataFrame(new, columns=["key", "dob", "street", "person"]).drop(columns="key")
    graph, pair = graph_of(heads.assign(row=range(200), vector=[[0.5, 1.5]] * 200), tails)
    assert [field.column for field in fields_of(graph, "a")] == ["name", "address", "born"]
    views = {view.name for view in WordOverlap().fit(graph, None, pair).views}
    assert views == {"all_text", "name=person", "address=street", "born=dob"}
    born = heads["born"].to_numpy(object)
    assert (feature(graph, pair, "born=dob.value.equal") == (born[:, None] == born)).all()


def test_a_name_that_opens_a_text_is_found_in_a_sentence():
    senses = ["bank, sloping land beside a river", "walk, to go along a sloping way beside a river", "shore"]
    graph, pair = graph_of({"sentence": ["we sat on the bank beside a river"]}, {"definition": senses})
    assert feature(graph, pair, "tail_opening.grams.share_of_tail")[0] == pytest.approx([1, 0, 0], abs=0.01)


def test_numbers_are_read_in_any_spelling():
    table = pa.table({"price": ["12.50", "$1,299.5", "n/a", None, "ask us", "-3", "12.50"]})
    wanted = [12.5, 1299.5, np.nan, np.nan, np.nan, -3, 12.5]
    assert Field("price", "number").values(table) == pytest.approx(wanted, nan_ok=True)
    assert Field("price", "number").texts(table).to_pylist() == [
        "12.5",
        "1299.5",
        "",
        "",
        "ask us",
        "-3",
        "12.5",
    ]


def test_ids_and_columns_that_state_links_are_no_text():
    table = pd.DataFrame({"id": ["red fox", "red hen"], "code": ["x1", "x2"], "note": ["one", "two"]})
    entities = {"a": table, "b": table.drop(columns="note")}
    joined = {"head": "a", "tail": "b", "join": {"head": "code", "tail": "code"}, "split": "none"}
    graph = kglink.Graph.from_tables(entities, {"same": joined})
    assert (fields_of(graph, "a"), fields_of(graph, "b")) == ([Field("note", "text")], [])
    assert not links_share_words(graph, graph.schema.pairs["same"])


def test_it_is_left_out_where_links_have_nothing_to_do_with_words():
    for step, wanted in ((0, True), (17, False)):
        graph, pair = graph_of({"text": OLD}, {"text": NEW}, train=[(n, (n + step) % 60) for n in range(60)])
        assert links_share_words(graph, pair) == wanted


@pytest.mark.parametrize("allowed", [None, np.arange(0, 63, 2)])
def test_the_baseline_counts_filtered_ranks_with_ties_at_the_mean(allowed):
    train, test = [(2, 2), (0, 61), (4, 3)], [(0, 0), (2, 4), (4, 4), (6, 62), (69, 8), (10, 10)]
    graph, pair = graph_of({"text": OLD}, {"text": NEW}, train=train, test=test)
    timetable, scores = Timetable(History(graph), pair, "tail", "test"), cosines(OLD, NEW)
    triples, wanted = graph.triples("same", "test"), []
    for head, _, tail in triples.tolist():
        rivals = [n for n in (range(63) if allowed is None else allowed) if (head, n) not in train + test]
        wanted.append(1 + sum(1 + np.sign(scores[head, n] - scores[head, tail]) for n in rivals) / 2)
    asked, hidden = timetable.queries_of(timetable.links), graph.known("same", "tail", "all")
    assert word_baseline(timetable, allowed).ranks(graph, hidden, asked, triples[:, 2]).tolist() == wanted
