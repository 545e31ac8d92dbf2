"""Bad requests, limits, and who may ask."""

import json
import socket
import sys

import pytest

from kglink.errors import InputError
from kglink.serving.bodies import LIMITS
from tests.answering import invoke
from tests.serving.running import Server

QUERY = {"head": "7", "relation": "led"}
JSON = {"content-type": "application/json"}
BAD = [
    ("/predict", {}, "give one of head, tail, text and queries (got none)"),
    ("/predict", QUERY | {"tail": "p1"}, "(got head and tail)"),
    ("/predict", QUERY | {"topk": 3}, "topk: unknown key. Did you mean 'top_k'?"),
    ("/predict", QUERY | {"top_k": 1001}, "top_k: Input should be less than or equal to 1000"),
    ("/predict", QUERY | {"top_k": True}, "top_k: "),
    ("/predict", QUERY | {"hide": "tests"}, "Did you mean 'test'?"),
    ("/predict", QUERY | {"as_of": 10**400}, "as_of: "),
    ("/predict", QUERY | {"index": True}, "kglink index RUN"),
    ("/predict", QUERY | {"candidates": []}, "no candidates"),
    ("/predict", QUERY | {"candidates": ["p1", "p1000"]}, "'p1000' is no entity of 'paper'"),
    (
        "/predict",
        {"head": "Kim", "relation": "led"},
        "'Kim' is the name of 2 entities of 'author'. Give an id: 'a10'",
    ),
    ("/predict", {"head": "p2000", "pair": "about"}, "Did you mean 'p200'"),
    ("/predict", {"head": " ", "relation": "led"}, "a query needs a head or a tail"),
    ("/predict", {"head": "x" * 1001}, "head: String should have at most 1000"),
    ("/predict", {"queries": [QUERY] * 1001}, "queries: List should have at most 1000"),
    ("/predict", {"queries": [QUERY] * 101, "top_k": 1000}, "at most 100,000"),
    ("/predict", {"text": " ", "pair": "about"}, "text: is empty"),
    ("/predict", QUERY | {"entities": {"paper": [{"title": "x"}]}}, "needs its id, under 'id'"),
    ("/predict", QUERY | {"entities": {"paper": [{"id": "p1", "title": "x"}]}}, "is already an entity"),
    ("/predict", QUERY | {"entities": {"papers": []}}, "Did you mean 'paper'?"),
    ("/predict", QUERY | {"links": [["7", "wrote", "p1"]]}, "links: "),
    ("/score", {"triples": [["7"]]}, "triples.0: expected [head, tail]"),
    ("/explain", QUERY, "tail: Field required"),
    ("/similar", {"entity": "p1", "type": "topic"}, "'p1' is no entity of 'topic'"),
    ("/predict", b'{"head": ', "not JSON"),
    ("/predict", b'{"head": "\xff"}', "not JSON"),
    ("/predict", b'{"head": "\\ud800"}', "not JSON"),
    ("/predict", b'{"head": "7", "min_probability": NaN}', "not JSON"),
    ("/predict", b"[" * 100_000, "not JSON"),
    ("/predict", b"[]", "one JSON object"),
]


@pytest.mark.parametrize(("path", "body", "message"), BAD, ids=[message for *_, message in BAD])
def test_a_bad_request_is_told_what_is_wrong(library_server, path, body, message):
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = library_server.client.post(path, content=content, headers=JSON)
    assert response.status_code == 400
    assert message in response.json()["detail"]


def test_no_text_of_a_request_names_a_file(library_server, library_run):
    """In Python, each of these would read the file."""
    papers, links = str(library_run.parent / "papers.csv"), str(library_run.parent / "wrote.csv")
    bodies = [QUERY | {"candidates": own} for own in (papers, [papers], {"paper": papers})]
    bodies += [QUERY | {"links": links}, QUERY | {"links": [links]}, QUERY | {"entities": {"paper": papers}}]
    for body in [*bodies, {"queries": links}]:
        assert library_server.client.post("/predict", json=body).status_code == 400
    assert library_server.client.post("/score", json={"triples": [links]}).status_code == 400


def test_wrong_routes_methods_and_parameters(library_server):
    expected = {"/nowhere": 404, "/page/%2e%2e/routes.py": 404, "/predict": 405, "/entities?top_k=0": 400}
    expected |= {"/entities?query=a": 400, "/entities?q=a&q=b": 400, "/entity?id=%ff": 400, "/known": 400}
    responses = {path: library_server.client.get(path) for path in expected}
    assert {path: response.status_code for path, response in responses.items()} == expected
    assert all(response.json()["detail"] for response in responses.values())


def test_a_large_body_is_refused_before_it_has_all_arrived(library_server):
    start = b"POST /predict HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
    size = LIMITS["body_bytes"] + 1
    in_chunks = b"transfer-encoding: chunked\r\n\r\n%x\r\n%s\r\n" % (size, b" " * size)
    for rest in (b"content-length: 999999999\r\n\r\n{", in_chunks):
        with socket.create_connection(("127.0.0.1", library_server.port), timeout=5) as connection:
            connection.sendall(start + rest)
            assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_another_site_can_neither_write_nor_read(library_server):
    client = library_server.client
    for headers in (
        {"origin": "https://other.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec-fetch-site": "same-site"},
        {"host": "rebound.example", "origin": "http://rebound.example", "sec-fetch-site": "same-origin"},
        {"host": "127.0.0.1.example"},
    ):
        assert client.post("/predict", json=QUERY, headers=headers).status_code == 403
        assert client.get("/entities", headers=headers).status_code == 403
    assert (
        client.post("/predict", content=json.dumps(QUERY), headers={"content-type": "text/plain"}).status_code
        == 415
    )
    asking = client.options(
        "/predict", headers={"origin": "https://other.example", "access-control-request-method": "POST"}
    )
    assert not [name for name in asking.headers if name.startswith("access-control")]
    assert client.post("/predict", json=QUERY, headers={"origin": library_server.url}).status_code == 200


def test_links_are_off_by_default(library_server, library_run):
    response = library_server.client.post("/links", json={"triples": [["7", "led", "p1"]]})
    assert (response.status_code, "--allow-links" in response.text) == (403, True)
    assert not (library_run / "added_links.jsonl").exists()


def test_with_a_token_every_route_with_data_needs_it(library_run):
    with Server(library_run, KGLINK_TOKEN="s3cret") as server:
        paths = server.get("/openapi.json")["paths"]
        for given in ({}, {"authorization": "Bearer s3cre"}, {"authorization": "Bearer é".encode()}):
            for path, (method,) in paths.items():
                assert server.client.request(method, path, headers=given).status_code == 401
        allowed = {"authorization": "Bearer s3cret", "host": "models.example"}
        assert server.client.post("/predict", json=QUERY, headers=allowed).status_code == 200
        assert server.client.get("/").status_code == 200


def test_it_refuses_to_start_unsafely_or_without_what_it_needs(library_server, library_run, monkeypatch):
    monkeypatch.setattr("kglink.cli.commands.serve.keep_freed_memory", lambda: None)
    for options, message in (
        (["--host", "0.0.0.0"], "set KGLINK_TOKEN or --token"),
        (["--host", ""], "set KGLINK_TOKEN or --token"),
        (["--token", ""], "--token: must be"),
        (["--port", library_server.port], "cannot listen on 127.0.0.1"),
        (["--links-file", "mistyped.jsonl"], "no such file"),
    ):
        with pytest.raises(InputError, match=message):
            invoke("serve", library_run, *options)
    monkeypatch.setitem(sys.modules, "fastapi", None)
    with pytest.raises(InputError, match=r"pip install 'kglink\[serve\]'"):
        invoke("serve", library_run)
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(InputError, match="one process"):
        invoke("serve", library_run)
