"""Links and entities that a model gets after its training."""

from unittest.mock import patch

import numpy as np
import pytest
import torch

import kglink
from kglink.distributed.patched import PatchedRows
from tests.answering import invoke, json_lines, links_of
from tests.changes.shop import END, GENRES, ITEMS, day, train_shop
from tests.toy import WORDS, write_table

NEWCOMER = [("new", "likes", f"i{n}") for n in (1, 4, 7, 10, 13)]


def genres(rows, end="tail"):
    return [int(row[end][1:]) % GENRES for row in rows]


@pytest.mark.parametrize("first_stage", [False, True])
@pytest.mark.parametrize("genre", range(GENRES))
def test_a_new_user_is_offered_more_of_what_they_like(shop, genre, first_stage):
    liked = [f"i{genre + GENRES * n}" for n in range(5)]
    shop.add_triples([("new", "likes", item) for item in liked])
    found = shop.predict("new", "likes", top_k=ITEMS, first_stage=first_stage)
    assert genres(found[:10]).count(genre) >= 8  # By chance it would be 3.
    assert len(found) == ITEMS - 5 and not {row["tail"] for row in found} & set(liked)
    shop.add_triples([("new", "buys", item) for item in liked])
    assert genres(shop.similar("new", top_k=5), "id") == [genre] * 5


def test_a_new_item_is_an_answer_for_users_like_its_buyers(shop):
    shop.add_triples(
        [(f"u{user}", relation, "fresh") for user in range(0, 24, 3) for relation in ("buys", "likes")]
    )
    scores = [row["score"] for row in shop.score([(f"u{user}", "likes", "fresh") for user in range(24, 54)])]
    assert np.mean(scores[0::3]) > max(np.mean(scores[1::3]), np.mean(scores[2::3])) + 0.5


def test_an_added_link_is_evidence_from_its_own_time_on(shop):
    def place(**options):
        return [row["tail"] for row in shop.predict("u0", "buys", top_k=ITEMS, **options)].index("i2")

    before, then = place(), shop.predict("u0", "buys", as_of=day(END))
    shop.add_triples([("u0", "buys", "i2", day(END + n)) for n in range(3)])
    assert place() < 3 and before > 20
    assert shop.predict("u0", "buys", as_of=day(END)) == then


def test_added_links_of_a_graph_without_times_are_paths_and_known_answers(towns_run):
    model = kglink.LinkPredictor.from_pretrained(towns_run)
    pair = next(pair for pair in model.schema.pairs.values() if pair.name in model.second_stages)
    head = model.graph.entities[pair.head].ids[0].as_py()
    best = model.predict(head, pair.relations[0], pair=pair.name)[0]
    model.add_triples(
        [(head, best["relation"], best["tail"]), ("new", best["relation"], best["tail"])], pair=pair.name
    )
    assert best["tail"] not in [row["tail"] for row in model.predict(head, best["relation"], pair=pair.name)]
    other = next(
        row
        for row in model.predict(head, best["relation"], pair=pair.name, include_known=True)
        if row["tail"] != best["tail"]
    )
    model.add_triples([(head, best["relation"], other["tail"])], pair=pair.name)
    paths = model.explain("new", best["relation"], other["tail"], pair=pair.name, paths=1000)["paths"]
    assert ["new", best["relation"], best["tail"]] in [path["links"][0] for path in paths]


def test_the_result_is_the_same_at_once_in_parts_and_after_saving(shop, shop_run, tmp_path):
    links = [*NEWCOMER, ("u3", "buys", "fresh"), ("other", "rents", "i5"), ("fresh", "kind", "g0")]
    queries = [("new", "likes", None), ("other", "buys", None), (None, "buys", "fresh"), ("u3", "buys", None)]
    shop.add_triples(links)
    wanted = list(shop.predict_many(queries))
    parts = kglink.LinkPredictor.from_pretrained(shop_run)
    for link in links:
        parts.add_triples([link])
        parts.predict("new", "likes")
    assert list(parts.predict_many(queries)) == wanted
    parts.save_pretrained(tmp_path / "grown")
    loaded = kglink.LinkPredictor.from_pretrained(tmp_path / "grown")
    assert list(loaded.predict_many(queries)) == wanted
    np.testing.assert_array_equal(loaded.embed("user").vectors, parts.embed("user").vectors)


def test_adding_changes_no_weight_and_copies_no_vectors(shop):
    shop.predict("u1", "likes")
    tables = {key: table.rows.local.clone() for key, table in shop.tables().items()}
    view = shop.scorers["likes"][0].views["item"]
    with shop.catalogue() as catalogue:
        stored = catalogue.vectors(view).local
    shop.add_triples([*NEWCOMER, ("u3", "buys", "fresh")])
    shop.predict("new", "likes")
    with shop.catalogue() as catalogue:
        rows = catalogue.vectors(view).local
    assert isinstance(rows, PatchedRows) and rows.base is stored and len(rows.rows) == 1
    assert all(torch.equal(table.rows.local, tables[key]) for key, table in shop.tables().items())


def test_answering_for_a_text_never_changes_the_model(shop):
    graph, before = shop.graph, shop.predict("u1", "likes", top_k=ITEMS)
    with patch.object(shop, "use", side_effect=AssertionError):
        found = shop.predict_text(WORDS[2], "buys", side="head", top_k=5, first_stage=True)
        assert shop.predict_text(WORDS[2], "buys", side="head", as_of=day(END - 2))
    assert genres(found, "head") == [2] * 5
    assert shop.graph is graph and shop.predict("u1", "likes", top_k=ITEMS) == before


def test_bad_links_leave_the_model_as_it_was(shop):
    graph = shop.graph
    with pytest.raises(kglink.InputError, match="lieks"):
        shop.add_triples([*NEWCOMER, ("new", "lieks", "i2")])
    assert shop.graph is graph and shop.predict("u1", "likes")


def test_held_out_triples_among_added_links_are_warned_of(library_run, capsys):
    model = kglink.LinkPredictor.from_pretrained(library_run)
    model.add_triples(sorted(links_of(model.graph, "wrote", ["test"]))[:2])
    model.evaluate(sample=10, lists=[])
    assert "2 test triples of 'wrote' were added" in capsys.readouterr().err


def test_a_new_user_gets_a_vector_by_message_passing(tmp_path):
    encoders = "entities.user.encoders=[{kind: neighbours, layers: 1, fanout: [20]}]"
    model = kglink.LinkPredictor.from_pretrained(train_shop(tmp_path, encoders, "train.rerank=null"))
    model.add_triples(NEWCOMER)
    found = model.predict("new", "likes")
    assert genres(found) == [1] * 10
    model.save_pretrained(tmp_path / "grown")
    assert kglink.LinkPredictor.from_pretrained(tmp_path / "grown").predict("new", "likes") == found


def test_every_command_takes_links_from_a_file_like_the_pairs_own(shop, shop_run, tmp_path):
    rows = [(*link, day(END)) for link in NEWCOMER]
    links = write_table(tmp_path / "links.csv", ["head", "relation", "tail", "when"], rows)
    shop.add_triples(links)
    run, query = (shop_run, "--links", links), ("--head", "new", "--relation", "likes")
    wanted = shop.predict("new", "likes")
    assert json_lines("predict", *run, *query) == wanted
    then = shop.predict("new", "likes", as_of=day(END))
    assert json_lines("predict", *run, *query, "--as-of", day(END)) == then != wanted
    every = shop.predict("new", "likes", include_known=True)
    assert json_lines("predict", *run, *query, "--hide", "none") == every != wanted
    best = wanted[0]
    assert json_lines("explain", *run, *query, "--tail", best["tail"])[0]["score"] == best["score"]
    asked = write_table(tmp_path / "t.csv", ["head", "relation", "tail"], [("new", "likes", best["tail"])])
    assert json_lines("score", *run, asked)[0]["score"] == best["score"]
    assert json_lines("similar", *run, "new") == shop.similar("new")
    invoke("embed", *run, "--type", "user", "--format", "npy", "--output", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "user.npy"), shop.embed("user").vectors)
