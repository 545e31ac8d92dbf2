import numpy as np
import pytest
import yaml

from kglink.build import build_graph, build_model
from kglink.config import load_config
from kglink.model.encoders.contents import contents_of
from kglink.tuning.auto.choices import applied
from kglink.tuning.auto.designs import designs_for
from kglink.tuning.auto.survey import choices_of_data, survey_of
from tests.toy import WORDS, write_table


def config_in(folder, values, *overrides):
    (folder / "c.yaml").write_text(yaml.safe_dump(values))
    return load_config(folder / "c.yaml", overrides)


def write_films(folder):
    random = np.random.default_rng(0)
    columns = {
        "id": lambda n: f"f{n}",
        "title": lambda n: f"{WORDS[n % 30]} {n}",
        "plot": lambda n: ", ".join(random.choice(WORDS, 9)),
        "year": lambda n: 1990 + n % 30,
        "released": lambda n: f"2020-01-{1 + n % 28:02}",
        "country": lambda n: ["Norway", "South Africa", ""][n % 3],
        "genres": lambda n: "|".join(random.choice(WORDS[:6], 2)),
        "price": lambda n: "ask us" if n == 7 else f"{n}.50",
        "source": lambda n: "the same for all",
    }
    write_table(folder / "films.csv", columns, [[cell(n) for cell in columns.values()] for n in range(100)])
    likes = {(f"u{user}", f"f{film}") for user, film in random.integers((60, 100), size=(600, 2))}
    write_table(folder / "likes.csv", ["head", "tail"], sorted(likes))
    pair = {"head": "user", "tail": "film", "file": "likes.csv"}
    return {"entities": {"user": {}, "film": {"file": "films.csv"}}, "pairs": {"likes": pair}}


def designs_of(config):
    """Each must give a model, and leave the graph as it is."""
    graph, models = build_graph(config), {}
    for design in designs_for(config, graph, survey_of(graph), None):
        chosen = applied(config, design.choices)[0]
        assert build_graph(chosen).fingerprint == graph.fingerprint
        (model := build_model(chosen, graph)).fit(graph)
        models[design.name] = model
    return models


def test_each_column_goes_to_an_encoder_that_can_read_it(tmp_path):
    contents = contents_of(build_graph(config_in(tmp_path, write_films(tmp_path))).entities["film"])
    assert contents.texts == ["title", "plot", "price"]
    assert contents.features == {
        "year": "number",
        "released": "number",
        "country": "category",
        "genres": "multi",
    }


def test_id_vectors_lead_where_entities_are_seen_and_columns_get_a_scorer_of_their_own(tmp_path):
    models = designs_of(config_in(tmp_path, write_films(tmp_path)))
    assert list(models) == ["ids", "ids beside columns", "messages over columns"]
    ids, columns = models["ids beside columns"].scorers["likes"]
    assert [names for _, names in ids.views.values()] == [("embedding",), ("embedding",)]
    assert [names for _, names in columns.views.values()] == [("beside_columns",), ("ngrams", "features")]


def test_given_encoders_and_decoders_stay(tmp_path):
    values = write_films(tmp_path)
    (model,) = designs_of(config_in(tmp_path, values, "entities.film.encoders=[ngrams]")).values()
    assert list(model.encoders["film"]) == ["ngrams"]
    models = designs_of(config_in(tmp_path, values, "pairs.likes.decoder=rotate"))
    assert len(models) == 2
    assert {scorer.decoder.kind for model in models.values() for _, scorer in model.each_scorer()} == {
        "rotate"
    }


def test_the_configs_own_ngrams_are_shared_unless_it_says_otherwise(tmp_path):
    values = write_films(tmp_path)
    write_table(tmp_path / "users.csv", ["id", "bio"], [(f"u{n}", f"{WORDS[n % 30]} {n}") for n in range(60)])
    given = ["entities.user={file: users.csv, encoders: ngrams}", "entities.film.encoders=[ngrams]"]
    for more, groups in (([], 1), (["entities.film.encoders.0.share=own"], 2)):
        (model,) = designs_of(config_in(tmp_path, values, *given, *more)).values()
        assert len(model.sharing()) == groups


def test_one_nodes_file_and_one_edges_file(tmp_path):
    random, kinds = np.random.default_rng(0), ("drug", "gene", "illness")
    nodes = [(f"{kind}{n}", kind, f"{WORDS[n]} of {kind}") for kind in kinds for n in range(30)]
    write_table(tmp_path / "nodes.csv", ["id", "type", "label"], nodes)
    edges = [(nodes[h][0], "r", nodes[t][0]) for h, t in random.integers(90, size=(900, 2))]
    write_table(tmp_path / "edges.csv", ["head", "relation", "tail"], edges)
    models = designs_of(config_in(tmp_path, {"nodes": {"file": "nodes.csv"}, "edges": {"file": "edges.csv"}}))
    assert {len(scorers) for scorers in models["ids beside columns"].scorers.values()} == {2}


def test_a_table_without_a_header(tmp_path):
    (tmp_path / "texts.tsv").write_text(
        "".join(f"e{n}\t{WORDS[n % 30]} {WORDS[n // 30]}\n" for n in range(90))
    )
    edges = [(f"e{h}", f"e{t}") for h, t in np.random.default_rng(0).integers(90, size=(900, 2))]
    write_table(tmp_path / "edges.csv", ["head", "tail"], edges)
    pair = {"head": "e", "tail": "e", "file": "edges.csv"}
    assert (
        len(designs_of(config_in(tmp_path, {"entities": {"e": {"file": "texts.tsv"}}, "pairs": {"p": pair}})))
        > 1
    )


@pytest.mark.parametrize(("tails", "expected"), [(range(80), True), ([0, *range(79)], False)])
def test_links_that_are_one_to_one_are_matches(tmp_path, tails, expected):
    write_table(tmp_path / "same.csv", ["head", "tail"], [(f"a{h}", f"b{t}") for h, t in enumerate(tails)])
    pair = {"head": "a", "tail": "b", "train": "same.csv"}
    config = config_in(tmp_path, {"entities": {"a": {}, "b": {}}, "pairs": {"same": pair}})
    found = [own.keys[-1] for own in choices_of_data(config, build_graph(config))]
    assert found == ["one_to_one"] * expected


def test_without_validation_triples_entities_with_one_link_count_as_unseen(tmp_path):
    values = write_films(tmp_path)
    write_table(tmp_path / "likes.csv", ["head", "tail"], [(f"u{n % 3}", f"f{n}") for n in range(40)])
    assert list(designs_of(config_in(tmp_path, values, "pairs.likes.split=none"))) == ["columns"]


def test_a_type_gets_a_name_unless_it_has_one(tmp_path):
    for overrides, expected in (([], "title"), (["entities.film.name=country"], "country")):
        config = config_in(tmp_path, write_films(tmp_path), *overrides)
        chosen = applied(config, choices_of_data(config, build_graph(config)))[0]
        assert build_graph(chosen).entities["film"].name_column == expected
