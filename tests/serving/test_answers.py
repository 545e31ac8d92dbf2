"""The service gives the answers of the Python API."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import kglink
from kglink.serving.bodies import Predict
from kglink.serving.questions import predict_together
from tests.answering import AUTHOR_IDS, links_of
from tests.serving.running import Server
from tests.toy import WORDS

OPTIONS = [
    {},
    {"top_k": 3, "include_known": True},
    {"hide": "train"},
    {"hide": ["train", "valid"]},
    {"min_probability": 0.3},
    {"candidates": ["p1", "p13", "p200"]},
    {"candidates": {"paper": ["p1", "p13"]}},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_predict_takes_the_arguments_of_python(library_server, library, options):
    for query in ({"head": "Zoë 李", "relation": "led"}, {"head": "Author, no. 9", "relation": "helped"}):
        assert library_server.post("/predict", **query, **options) == library.predict(**query, **options)


def test_the_other_routes_answer_as_python_does(library_server, library):
    post, triples = library_server.post, [["007", "led", "p2"], {"head": "p3", "tail": "t3"}]
    queries = [{"head": "7", "relation": "led"}, [None, "helped", "p5"], {"head": "p1", "pair": "about"}]
    assert post("/predict", queries=queries, top_k=2) == list(library.predict_many(queries, top_k=2))
    assert post("/predict", head=7, relation="led") == library.predict("7", "led")
    assert post("/score", triples=triples) == library.score(triples)
    assert post("/explain", head="007", relation="led", tail="p2") == library.explain("007", "led", "p2")
    assert post("/similar", entity="p2", top_k=4) == library.similar("p2", top_k=4)


def test_concurrent_requests_are_batched_and_each_gets_its_own_answer(towns_run):
    """With a second stage, and with bad requests and other options among them."""
    bodies = [{"head": f"p{n}", "relation": ("friend", "speaks", "parent")[n % 3]} for n in range(150)]
    bodies += [{"tail": f"Person {n}", "relation": "grandparent", "top_k": 3 + n % 2} for n in range(60)]
    bodies += [{"head": f"nobody {n}", "relation": "friend"} for n in range(15)]
    bodies += [
        {"head": f"p{n}", "relation": own, "min_probability": 0.1}
        for n in range(9)
        for own in ("speaks", "lives in")
    ]
    bodies = sorted(bodies, key=lambda body: str(body.get("head") or body["tail"])[::-1])
    model = kglink.LinkPredictor.from_pretrained(towns_run)
    with Server(towns_run) as server, ThreadPoolExecutor(32) as pool:
        responses = list(pool.map(lambda body: server.client.post("/predict", json=body), bodies))
        health = server.get("/health")
    assert health["batched_requests"] > health["batches"] > 0
    for body, response in zip(bodies, responses, strict=True):
        if response.status_code == 200:
            assert response.json() == model.predict(**body)
        else:
            with pytest.raises(kglink.InputError) as refusal:
                model.predict(**body)
            assert response.status_code == 400
            assert response.json()["detail"].split(". ")[0] == str(refusal.value).split(". ")[0]
    assert sum(response.status_code == 400 for response in responses) == 15 + 9


def test_a_batch_leaves_out_only_its_bad_queries(library):
    bodies = [Predict(head=head, relation="led") for head in ("7", "Kim", "nobody", "007")]
    assert predict_together(library, bodies) == {
        0: library.predict("7", "led"),
        3: library.predict("007", "led"),
    }
    assert predict_together(library, bodies[1:3]) == {}


def test_new_entities_count_for_one_request_only(library_server, library_run, library):
    post, before = library_server.post, library_server.get("/overview")
    assert post("/predict", text=WORDS[4], pair="about") == library.predict_text(WORDS[4], pair="about")
    for number in (2, 5):  # The same ids twice, with other cells and links.
        cells = [{"id": "fresh", "title": WORDS[number], "year": 1991}]
        links = [["newcomer", "led", f"p{number + 12 * n}"] for n in range(3)]
        model = kglink.LinkPredictor.from_pretrained(library_run)
        model.add_entities("paper", pd.DataFrame(cells))
        found = post("/predict", head="fresh", pair="about", entities={"paper": cells})
        assert found == model.predict("fresh", pair="about")
        assert found[0]["tail"] == f"t{number}"
        model.add_triples(links)
        more = {"entities": {"paper": cells}, "links": links}
        assert post("/predict", head="newcomer", relation="led", **more) == model.predict("newcomer", "led")
        assert post("/similar", entity="newcomer", **more) == model.similar("newcomer")
    assert (
        library_server.client.post("/predict", json={"head": "newcomer", "relation": "led"}).status_code
        == 400
    )
    assert library_server.get("/overview") == before
    assert post("/predict", head="7", relation="led") == library.predict("7", "led")


def test_a_warning_goes_to_the_client(library_server):
    body = {
        "head": "fresh",
        "pair": "about",
        "entities": {"paper": [{"id": "fresh", "title": "x", "yaer": 1}]},
    }
    assert "no column 'year'" in library_server.client.post("/predict", json=body).headers["kglink-warnings"]
    assert "year" not in library_server.log


def test_entities_are_found_by_a_part_of_their_name_or_id(library_server):
    def ids(q, **more):
        return [row["id"] for row in library_server.get("/entities", q=q, **more)]

    assert ids("zoe") == ids("李") == ["Zoë 李"]
    assert sorted(ids("KIM")) == ["a10", "a11"]
    assert ids("p1")[0] == "p1"
    assert sorted(ids("no. 2 author")) == sorted(AUTHOR_IDS[n] for n in range(36) if str(n).startswith("2"))
    assert ids("p1", type="topic") == ids("no such words") == []
    assert len(ids("", top_k=7)) == 7


def test_known_links_are_those_of_all_splits(library_server, library):
    links = links_of(library.graph, "wrote")
    known = library_server.get("/known", head="007", relation="led")
    assert {row["id"] for row in known["entities"]} == {t for h, r, t in links if (h, r) == ("007", "led")}
    entity = library_server.get("/entity", id="Author, no. 2")
    assert {"pair": "wrote", "relation": "led", "side": "tail", "known": known["count"]} in entity["queries"]
    assert library_server.get("/known", tail="t0", pair="about", top_k=2)["count"] == 20
    assert library_server.get("/entity", id="p7")["cells"]["year"] == "1990"


def test_the_description_has_every_route_and_no_loose_reference(library_server):
    response = library_server.client.get("/openapi.json")
    paths, schemas = response.json()["paths"], response.json()["components"]["schemas"]
    assert paths.keys() >= {"/predict", "/score", "/explain", "/similar", "/links", "/entities", "/health"}
    assert {part.split('"')[0] for part in response.text.split("#/components/schemas/")[1:]} == schemas.keys()
    described = paths["/predict"]["post"]["responses"]["200"]["content"]["application/json"]["schema"]
    assert (
        library_server.post("/predict", head="7", relation="led")[0].keys()
        == described["items"]["properties"].keys()
    )
