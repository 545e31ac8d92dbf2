"""Columns are read right where their roles are plain, and otherwise refused with advice that works."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from kglink.build import build_graph
from kglink.config import load_config
from kglink.data.graph import Graph
from kglink.data.importing.columns import roles
from kglink.errors import InputError

TOWNS = ["Ayr", "Bath", "Cork", "Derby", "Ely", "Fife", "Goole", "Hull", "Ince", "Jarrow", "Kew", "Leeds"]
TRIPLES = [
    (TOWNS[n % 12], ["road", "rail", "canal"][n % 5 % 3], TOWNS[(n + 1 + n // 12) % 12]) for n in range(48)
]
PAIRS = {(head, "links", tail) for head, _, tail in TRIPLES}


def lines(form, header="", triples=TRIPLES):
    """`form` has the fields h, r and t, the row's number n, a fraction w and a grade g."""
    rows = [
        form.format(h=h, r=r, t=t, n=n, w=(n % 17 + 1) / 20, g=n % 5 + 1)
        for n, (h, r, t) in enumerate(triples)
    ]
    return "\n".join([header] * bool(header) + rows) + "\n"


def warnings(graph):
    return "\n".join(graph.report()["warnings"])


def advice(message):
    """The overrides that a message offers, as a shell would pass them."""
    return [
        shlex.split(text)[0]
        for text in re.findall(r"'pairs\.links\.\w+=\S.*?[}\]]'(?=[ .;]|$)", str(message))
    ]


def load(path, *overrides):
    return build_graph(load_config(path, overrides))


@pytest.mark.parametrize(
    ("form", "header"),
    [
        ("{h},{r},{t}", ""),
        ("{h},{t},{r}", ""),
        ("{r},{h},{t}", ""),
        ("{h},{r},{t}", "0,1,2"),
        ("{n},{h},{r},{t}", ",0,1,2"),
        ("{n},{h},{r},{t}", ""),
        ("{n},{h},{r},{t}", ",town,way,other"),
        ("{n},{h},{t},{r}", "Unnamed: 0,town,other,relation"),
        ("{h},{r},{t},{w}", "town,relation,other,confidence"),
        ("{h},{t},{r}", ":START_ID(Town),:END_ID(Town),:TYPE"),
        ("{h},{n},{g},x,{t},{r}", "a:START_ID,from,to,type,b:END_ID,:TYPE"),
        ("{n},{h},{t},{r}", "~id,~from,~to,~label"),
        ("{h},{r},{t},", "subject,predicate,object,relation"),
        ("{h},{r},{t},199{g},200{g}", "town,relation,other,start,end"),
        ("{h} {r} {t} .", ""),
        ("{n},{n},{h},{r},{t}", ",Unnamed: 0,town,way,other"),
        ("{h},{r},{t},{n}", "town,relation,other,__index_level_0__"),
    ],
)
def test_plain_roles_are_read_right(write, spelled, form, header):
    graph = Graph.from_path(write("g.csv", lines(form, header)))
    assert spelled(graph) == set(TRIPLES)
    assert graph.first_triples() == {"links": TRIPLES[:3]}


@pytest.mark.parametrize(
    ("form", "header"),
    [
        ("{h} {t} {w}", ""),
        ("{h} {t} 1", ""),
        ("{h} {t} {{}}", ""),
        ("{h},{t},2020-01-0{g}", ""),
        ("{n},{h},{t}", ""),
        ("{n},{h},{t}", ",town,neighbour"),
        ("{n},{h},{t}", ",0,1"),
        ("{h},{t},{g}", "node1,node2,weight"),
        ("{h},{t},{g},{n}", "user_id,item_id,rating,created_at"),
    ],
)
def test_what_describes_a_link_is_no_entity(write, spelled, form, header):
    assert spelled(Graph.from_path(write("g.txt", lines(form, header)))) == PAIRS


def test_an_unusual_reading_is_announced(write):
    graph = Graph.from_path(write("g.csv", lines("{h},{t},{r}")))
    assert "'1' is read as the head, '3' as the relation and '2' as the tail" in warnings(graph)


NUMBERED = [(str(n % 30), str(n % 4), str(n * 7 % 31)) for n in range(120)]
SHOP = [(f"u{n % 15}", ["views", "buys"][n % 2], f"i{n % 14}") for n in range(60)]


@pytest.mark.parametrize(
    ("form", "header", "triples", "has_relation"),
    [
        ("{h} {t} {r}", "", NUMBERED, True),
        ("{r} {h} {t}", "", NUMBERED, True),
        ("{h} {t} {g}", "", NUMBERED, False),
        ("{h} {t} {g}", "", TRIPLES, False),
        ("{h} {t} {w}", "", SHOP, False),
        ("{h} {t} {r}", "", SHOP, True),
        ("{r} {h} {t}", "", SHOP, True),
        ("{h},{t},{r}", "the user's $id,item: id,null", SHOP, True),
        ("{h} {t} {g} 170000{n}", "", NUMBERED, False),
        ("{h} {r} {t} {n} -1", "", NUMBERED, True),
        ("{h} 0.{n}5 {t}", "", TRIPLES, False),
        ("{h} 19{n:02}-01-01 {t}", "", SHOP, False),
        ("{h} 170000{n} {t}", "", NUMBERED, False),
        ("2020-01-0{g} {h} {t}", "", SHOP, False),
    ],
)
def test_unclear_roles_are_refused_with_a_setting_that_works(
    write, spelled, form, header, triples, has_relation
):
    path = write("g.txt", lines(form, header, triples))
    with pytest.raises(InputError) as refusal:
        load(path)
    expected = {(h, r if has_relation else "links", t) for h, r, t in triples}
    assert expected in [spelled(load(path, setting)) for setting in advice(refusal.value)]


@pytest.mark.parametrize("prefixes", [("e", "r", "e"), ("", "", ""), ("u", "r", "i")])
@pytest.mark.parametrize(
    ("count", "entities", "relations"),
    [(3, 3, 2), (30, 12, 3), (60, 40, 30), (1500, 14, 55), (3000, 2000, 1345)],
)
def test_usual_graphs_raise_no_alarm(write, spelled, prefixes, count, entities, relations):
    if prefixes[0] == "u":  # With so few items it would pass for a file in another order.
        entities = max(entities, relations)
    rows = np.random.default_rng(count).integers(0, [entities, relations, entities], (count, 3))
    triples = [
        tuple(f"{prefix}{number}" for prefix, number in zip(prefixes, row, strict=True)) for row in rows
    ]
    graph = Graph.from_path(write("g.tsv", lines("{h}\t{r}\t{t}", triples=triples)))
    assert spelled(graph) == set(triples)
    assert "columns" not in warnings(graph)


def test_facts_about_one_subject_are_plausible(write, spelled):
    facts = [("Ely", f"{verb}_{town}", town) for verb in ("near", "like") for town in TOWNS[5:]]
    facts += [("Ely", "founded", "673"), ("Ely", "height", "26.5"), ("Ely", "river", "Ouse")]
    assert spelled(Graph.from_path(write("g.csv", lines("{h},{r},{t}", triples=facts)))) == set(facts)


VISITS = [
    (town, ["saw", "left", "met"][n % 3], TOWNS[n * 5 % 11].upper()) for n, town in enumerate(TOWNS * 4)
]


@pytest.mark.parametrize("form", ["{h},{t},{r}", "{r},{h},{t}"])
def test_a_doubt_without_the_marks_of_entities_is_only_a_warning(write, spelled, form):
    """Heads and tails share no id here, and a dozen words in the middle may well be relations."""
    text = lines(form, triples=VISITS)
    graph = load(path := write("g.csv", text))
    assert spelled(graph) == {tuple(line.split(",")) for line in text.split()}
    assert spelled(load(path, advice(warnings(graph))[0])) == set(VISITS)


def test_the_top_of_a_sorted_file_does_not_decide(write, spelled, monkeypatch):
    monkeypatch.setattr(roles, "FEW_ROWS", 40)
    triples = [(str(n // 20), str(n % 20), str(n * 7 % 101)) for n in range(2000)]
    assert spelled(Graph.from_path(write("g.csv", lines("{h},{r},{t}", triples=triples)))) == set(triples)


def test_held_out_files_follow_the_training_file(write, spelled):
    write("g/test.txt", "Ayr Ayr road\n")
    graph = Graph.from_path(write("g/train.txt", lines("{h} {t} {r}")).parent)
    assert spelled(graph, split="test") == {("Ayr", "road", "Ayr")}


def test_numbered_users_and_films_are_not_merged(write):
    path = write("ratings.csv", "userId,movieId,rating\n1,1,4.0\n1,2,3.5\n2,3,5.0\n")
    with pytest.raises(InputError, match="the same numbers stand in 'userId' and in 'movieId'") as refusal:
        load(path)
    types = shlex.split(str(refusal.value).partition("two types: ")[2])
    assert load(path, *types).schema.entities == {"left": 2, "right": 3}
    assert load(path, *advice(refusal.value)).schema.entities == {"entity": 3}


def test_the_id_spaces_of_neo4j_are_not_merged(write, graph_of):
    path = write("g.csv", ":START_ID(User),:END_ID(Film),:TYPE\n1,1,saw\n1,2,saw\n")
    with pytest.raises(InputError, match="the same numbers stand in"):
        load(path)
    listed = write("e.csv", "id\n1\n2\n")  # A table of the ids says that they are of one type.
    assert graph_of(listed, train=path).schema.entities == {"entity": 2}


@pytest.mark.parametrize(
    "overrides", [[], ["pairs.links.columns={head: 1, relation: 2, tail: 3}"], ["pairs.links.where={4: 1}"]]
)
def test_labelled_held_out_files_beside_plain_training_triples(write, spelled, overrides):
    write("g/valid.tsv", "Ayr\troad\tKew\t1\nAyr\troad\tInce\t-1\n")
    graph = load(write("g/train.tsv", lines("{h}\t{r}\t{t}")).parent, *overrides)
    assert spelled(graph, split="train") == set(TRIPLES)
    assert spelled(graph, split="valid") == {("Ayr", "road", "Kew")}
    false = set() if "where" in str(overrides) else {("Ayr", "road", "Ince")}
    assert spelled(graph, false=True) == false


@pytest.mark.parametrize("labels", [[1, 0], [1.0, -1.0], [True, False], ["TRUE", "FALSE"]])
def test_a_column_of_labels_tells_true_triples_from_false_ones(graph_of, spelled, labels):
    frame = pd.DataFrame({"source": ["a", "b"], "target": ["b", "a"], "label": labels})
    graph = graph_of(train=frame)
    assert (spelled(graph), spelled(graph, false=True)) == ({("a", "links", "b")}, {("b", "links", "a")})
    assert len(spelled(graph_of(train=frame, where={"label": labels}))) == 2


def test_what_may_be_labels_is_not_ignored_in_silence(write, spelled):
    path = write("g.tsv", lines("{h}\t{r}\t{t}\t1") + "Ayr\troad\tInce\t-1\n")
    with pytest.raises(InputError) as refusal:
        load(path)
    columns, where = advice(refusal.value)
    assert spelled(load(path, columns, where)) == set(TRIPLES)
    assert advice(warnings(load(path, columns))) == [where]


def test_the_advice_for_labelled_pairs_keeps_the_true_ones(write, spelled):
    path = write("g.csv", lines("{h},{t},1", "one,other,is_duplicate") + "Ayr,Leeds,0\n")
    with pytest.raises(InputError) as refusal:
        load(path)
    _, columns, where, _ = advice(refusal.value)
    assert spelled(load(path, columns, where)) == PAIRS


def test_a_flag_beside_guessed_columns_gets_a_warning(write):
    path = write("g.csv", "head,tail,y\na,b,1\nb,c,0\n")
    assert advice(warnings(load(path))) == ["pairs.links.where={y: 1}"]
    assert not advice(warnings(load(path, "pairs.links.columns={head: head, tail: tail}")))


@pytest.mark.parametrize(
    "overrides",
    [
        ["entities.topic.encoders=[{kind: ngrams, columns: phrase}]"],
        ["entities.topic.encoders=[{kind: features, columns: {phrase: category}}]"],
        ["pairs.alike={head: topic, tail: topic, join: {head: phrase, tail: phrase}}"],
        [
            "entities.word={}",
            "pairs.has={head: topic, tail: word, file: t.csv, columns: {head: 1, tail: phrase}}",
        ],
    ],
)
def test_a_column_that_the_config_names_anywhere_marks_the_header(write, overrides):
    write("t.csv", "topic,phrase\nsea,water\nlake,water\n")
    write("l.csv", "head,tail\nsea,lake\n")
    config = write(
        "c.yaml", "{entities: {topic: {file: t.csv}}, pairs: {l: {head: topic, tail: topic, file: l.csv}}}"
    )
    assert load(config).schema.entities["topic"] == 3
    assert load(config, *overrides).entities["topic"].ids.to_pylist() == ["sea", "lake"]


def test_the_index_of_pandas_is_no_id_and_no_feature(write, graph_of):
    films = pd.DataFrame({"filmId": [2, 0, 1], "title": ["Up", "Solo", "Jaws"]})
    entities = graph_of(write("films.csv", films.to_csv()), train=[("2", "r", "0")]).entities["entity"]
    assert (entities.ids.to_pylist(), entities.columns) == (["2", "0", "1"], ["title"])


@pytest.mark.parametrize(
    ("name", "nodes"),
    [
        ("n.jsonl", '{"id": "Ayr", "category": ["Port"]}\n{"id": "Ely", "category": ["City"]}\n'),
        ("n.csv", "name,townId:ID(Town),:LABEL\nair,Ayr,Port\neel,Ely,City\n"),
        ("n.csv", "~id,~label\nAyr,Port\nEly,City\n"),
    ],
)
def test_the_nodes_of_graph_databases(write, spelled, name, nodes):
    graph = Graph.from_tables(
        nodes=write(name, nodes), edges=write("e.csv", "~from,~to,~label\nAyr,Ely,road\n")
    )
    assert spelled(graph, "Port_to_City") == {("Ayr", "road", "Ely")}
