"""Links that survive a kill, a new model, overload, and the end."""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import httpx
import psutil
import pytest

import kglink
from kglink.serving.bodies import Known, Links
from kglink.serving.browsing import known
from kglink.serving.link_log import LinkLog, NotWritten
from kglink.support.console import collected
from tests.answering import json_lines
from tests.changes.shop import day, shop_log, train_shop
from tests.serving.running import Server, wait_for
from tests.toy import toy_trainer

LINKS = [["newcomer", "led", "p3"], ["newcomer", "led", "p15"], ["Author, no. 9", "helped", "p0"]]


@pytest.fixture
def run(library_run, tmp_path):
    return Path(shutil.copytree(library_run, tmp_path / "run"))


def test_acknowledged_links_survive_a_kill(run):
    model, log = kglink.LinkPredictor.from_pretrained(run), run / "added_links.jsonl"
    model.add_triples(LINKS)
    expected = model.predict("newcomer", "led")
    with Server(run, "--allow-links", python=sys.executable) as server:
        assert server.post("/links", triples=LINKS) == {
            "added": 3,
            "known": 0,
            "new_entities": {"author": ["newcomer"]},
        }
        assert server.post("/links", triples=LINKS[:1]) == {"added": 0, "known": 1, "new_entities": {}}
        assert (
            server.client.post("/links", json={"triples": [["x", "led", "p1"], ["x", "?", "p1"]]}).status_code
            == 400
        )
        assert server.post("/predict", head="newcomer", relation="led") == expected
        assert server.get("/entities", q="newc") == [{"type": "author", "id": "newcomer", "name": None}]
        with pytest.raises(kglink.InputError, match="another server"):
            LinkLog(log, is_writable=True)
        server.process.kill()
    assert json_lines("predict", run, "--head", "newcomer", "--relation", "led", "--links", log) == expected
    with log.open("a") as file:
        file.write('{"pair": "wrote", "head": "cut sh')
    with Server(run / "model", "--allow-links") as server:
        assert server.post("/predict", head="newcomer", relation="led") == expected
        server.post("/links", triples=[["newcomer", "p27"]], relation="led")
    assert [json.loads(line)["head"] for line in log.read_text().splitlines()] == [
        "newcomer",
        "newcomer",
        "a9",
        "newcomer",
    ]


def test_links_that_the_disk_refuses_are_not_added(library_run, tmp_path, monkeypatch):
    model, log = kglink.LinkPredictor.from_pretrained(library_run), LinkLog(tmp_path / "links.jsonl", True)
    log.add(model, Links(triples=LINKS[2:]))
    before = model.graph, log.path.read_bytes(), [*log.rows]

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(NotWritten, match="No space"):
        log.add(model, Links(triples=LINKS))
    assert (model.graph, log.path.read_bytes(), log.rows) == before


def test_a_file_that_is_edited_meanwhile_takes_no_more_links(library_run, tmp_path):
    model, log = kglink.LinkPredictor.from_pretrained(library_run), LinkLog(tmp_path / "links.jsonl", True)
    log.add(model, Links(triples=LINKS[:2]))
    log.path.write_text(first := log.path.read_text().splitlines()[0])
    with pytest.raises(NotWritten, match="something else has changed it"):
        log.add(model, Links(triples=LINKS[2:]))
    assert LinkLog(log.path, False).rows == [json.loads(first)]
    log.path.write_text(f"{first}\nnewcomer,p1\n")
    with pytest.raises(kglink.InputError, match="line 2"):
        LinkLog(log.path, False)


def test_links_with_times(tmp_path):
    train_shop(tmp_path, "train.rerank=false", "train.epochs=1")
    model, again = (kglink.LinkPredictor.from_pretrained(tmp_path / "run") for _ in range(2))
    log = LinkLog(tmp_path / "links.jsonl", True)
    log.add(model, Links(triples=[["u-new", "buys", "i1"], ["i-new", "kind", "g1"]]))
    log.add(model, Links(triples=[["u-new", "buys", "i4", day(50)]]))
    LinkLog(log.path, False).replay(again)
    assert [row.get("time") for row in log.rows] == [day(41), None, day(50)]
    assert again.predict("u-new", "buys", as_of=day(45)) == model.predict("u-new", "buys", as_of=day(45))

    bought = {f"i{item}" for user, how, item, _ in shop_log()["buys"] if (user, how) == (3, "buys")}
    for user, expected in (("u3", bought), ("u-new", {"i1", "i4"})):
        assert {row["id"] for row in known(model, Known(head=user, relation="buys"))["entities"]} == expected
    with collected() as warnings:
        log.add(model, Links(triples=[["u3", "buys", "i4", "9999-12-31T23:59:59.999999"]]))
    assert "far after the last" in warnings[0]


def test_a_newly_saved_model_is_picked_up_with_no_failed_request(run, library_run, tmp_path):
    trainer = toy_trainer(
        library_run.parent / "config.yaml", f"output={tmp_path / 'other'}", "train.epochs=1"
    )
    trainer.train()
    expected = []
    for folder in (library_run, tmp_path / "other"):
        (model := kglink.LinkPredictor.from_pretrained(folder)).add_triples(LINKS)
        expected.append(model.predict("newcomer", "led"))
    assert expected[0] != expected[1]
    done = Event()

    def keep_asking():
        seen = []
        while not done.is_set():
            seen.append(expected.index(server.post("/predict", head="newcomer", relation="led")))
        return seen

    with Server(run, "--allow-links") as server, ThreadPoolExecutor(2) as pool:
        server.post("/links", triples=LINKS)
        clients = [pool.submit(keep_asking) for _ in range(2)]
        try:
            for path in (run / "model").rglob("*.npy"):  # As a copy over it would begin.
                path.write_bytes(b"")
            (run / "model" / "config.json").touch()
            assert str(run / "model") in wait_for(lambda: server.get("/health")["new_model_refused"])
            assert server.post("/explain", head="7", relation="led", tail="p3")["paths"]
            trainer.model.save_pretrained(run / "model")
            wait_for(lambda: server.get("/health")["models_loaded"] == 2)
            assert server.post("/predict", head="newcomer", relation="led") == expected[1]
        finally:
            done.set()
        assert all(
            client.result() == sorted(client.result()) and client.result()[0] == 0 for client in clients
        )
        assert server.get("/health")["new_model_refused"] is None


class Gated(kglink.DistMult):
    """It answers no query while there is a file at the path in `GATE`."""

    def queries(self, given, relations):
        wait_for(lambda: not Path(os.environ.get("GATE", "no gate")).exists())
        return super().queries(given, relations)


def test_overload_is_refused_at_once_and_sigterm_finishes_what_is_in_flight(tmp_path):
    (tmp_path / "links.tsv").write_text("".join(f"e{n}\tnext\te{(n + 1) % 30}\n" for n in range(30)))
    graph, gate = kglink.Graph.from_path(tmp_path / "links.tsv"), tmp_path / "gate"
    model = kglink.LinkPredictor(graph.schema, decoders=dict.fromkeys(graph.schema.pairs, Gated()), dim=8)
    kglink.Trainer(
        model, graph, kglink.TrainingArguments(output=tmp_path / "run", epochs=1, report_to="none")
    ).train()
    options = ["--queue", 3, "--custom", "tests.serving.test_lifetime:Gated"]
    with Server(tmp_path / "run", *options, GATE=str(gate)) as server, ThreadPoolExecutor(3) as pool:
        gate.touch()
        in_flight = [pool.submit(server.post, "/predict", head=f"e{n}") for n in range(3)]
        wait_for(lambda: server.get("/health")["waiting"] == 3)
        refused = server.client.post("/predict", json={"head": "e1"})
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        server.process.terminate()
        listening = psutil.net_connections
        wait_for(
            lambda: not any(own.status == "LISTEN" and own.laddr.port == server.port for own in listening())
        )
        with pytest.raises(httpx.TransportError):
            server.get("/health")
        gate.unlink()
        assert [future.result() for future in in_flight] == [model.predict(f"e{n}") for n in range(3)]
        assert server.process.wait(60) == 0


def test_a_server_with_an_index_builds_one_if_the_model_has_none(run):
    with Server(run, "--index") as server:
        assert len(server.post("/predict", head="7", relation="led")) == 10
        assert "building an index" in server.log
        exact = server.post("/predict", head="7", relation="led", index=False)
    assert exact == kglink.LinkPredictor.from_pretrained(run).predict("7", "led")
