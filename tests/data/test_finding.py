"""A directory finds what a scan finds, without one."""

import numpy as np
import pyarrow as pa
import pytest

from kglink.data.entities import Entities
from kglink.data.finding import directory, whole_cells
from kglink.data.finding.whole_cells import take_cells
from kglink.prediction.requests.lookup import why_not_found

WORDS = ["Ann", "Zoë", "李雷", "van der Berg", "O'Neil", "x", "ANN"]


def people(count=3000):
    random = np.random.default_rng(0)
    names = [None if n % 50 == 0 else f" {random.choice(WORDS)} {n // 2}" for n in range(count)]
    table = pa.table({"id": [f"p{n}" for n in range(count)], "name": names})
    table = pa.concat_tables([table.slice(0, 700), table.slice(700, 0), table.slice(700)])
    return Entities("person", table, "id", random.integers(9, size=count), "name")


def grown(entities):
    more = pa.table(
        {"id": ["new", "newer", "Ann 7"], "name": ["Fresh", entities.table["name"][3].as_py(), None]}
    )
    return entities.grown_to(pa.concat_tables([entities.table, more]))


def indexed():
    (entities := people()).keep_directory()
    return entities


def test_cells_are_taken_across_chunks():
    column, rows = people().ids, np.array([2999, -1, 0, 700, 699, 0])
    assert take_cells(column, rows).to_pylist() == ["p2999", None, "p0", "p700", "p699", "p0"]
    assert len(take_cells(column, rows[:0])) == 0


@pytest.mark.parametrize("change", [lambda entities: entities, grown], ids=["stored", "grown"])
def test_ids_and_names_are_found_as_by_a_scan(change, monkeypatch):
    plain, fast = change(people()), change(indexed())
    names = [name and name.strip() for name in plain.table["name"].to_pylist()]
    words = pa.array([*plain.ids.to_pylist(), *names, "nobody", ""])
    expected = plain.identify(words)
    shared = words[int(np.flatnonzero(expected == whole_cells.AMBIGUOUS)[0])].as_py()
    messages = [why_not_found(word, [plain]) for word in (shared, "p29999")]

    def short_scan(column, *arguments, **options):
        assert len(column) <= 3
        return whole_cells.scan(column, *arguments, **options)

    monkeypatch.setattr(directory, "scan", short_scan)
    monkeypatch.setattr("kglink.data.entities.scan", short_scan)
    assert fast.identify(words).tolist() == expected.tolist()
    assert why_not_found(shared, [fast]) == messages[0]
    assert why_not_found("p29999", [fast]).split(" or ")[0] == messages[1].split(" or ")[0]


@pytest.mark.parametrize("text", ["zoe 12", "DER berg", "'nei", "雷", "x 14", "fres", "p299", "ann", "qq"])
def test_a_search_finds_the_texts_with_all_its_words(text):
    entities, expected = grown(indexed()), set()
    for row, cells in enumerate(entities.table.to_pylist()):
        whole = f" {cells['id']} {cells['name'] or ''}".lower().replace("ë", "e")
        if all((word if len(word.encode()) > 2 else f" {word}") in whole for word in text.lower().split()):
            expected.add(row)
    assert {row for _, row in entities.directory.search(entities.ids_and_names, text, 5000)} == expected


def test_the_best_fit_comes_first_and_then_the_most_links():
    names = ["Joanna", "Mary Ann", "Annabel", "Anne", "ann"]
    entities = Entities(
        "person", pa.table({"id": list("12345"), "name": names}), "id", np.array([9, 8, 1, 2, 0]), "name"
    )
    entities.keep_directory()
    assert [row for _, row in entities.directory.search(entities.ids_and_names, "Ann", 9)] == [4, 3, 2, 1, 0]
    assert [row for _, row in entities.directory.search(entities.ids_and_names, " ", 3)] == [0, 1, 3]
