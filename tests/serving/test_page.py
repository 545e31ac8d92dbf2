"""The page, in headless Chromium. With `KGLINK_SCREENSHOTS=FOLDER`, the tests leave pictures there."""

import csv
import os
import re
import shutil
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from playwright.sync_api import expect, sync_playwright

import kglink
from kglink.example import write_example
from tests.launch import ROOT
from tests.serving.running import Server
from tests.toy import toy_trainer, write_table

MARKUP = '<img src=x onerror="document.title=1">&amp;'
ODD_NAMES = [MARKUP, '=HYPERLINK("x")', "a&b=c#d+e %41", "__proto__", "שלום, 李", "long" * 60]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (path := os.environ.get("KGLINK_CHROMIUM") or shutil.which("chromium")):
        pytest.skip("install chromium, or name a browser in KGLINK_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture(scope="module")
def example_run(tmp_path_factory):
    write_example(folder := tmp_path_factory.mktemp("example"))
    toy_trainer(
        folder / "config.yaml", f"output={folder / 'run'}", "train.epochs=1", "dim=32", "wandb.mode=disabled"
    ).train()
    return folder / "run"


@pytest.fixture(scope="module")
def example_server(example_run):
    with Server(example_run) as server:
        yield server


@contextmanager
def visit(browser, server, address="/", width=1100):
    """A script's error, a breach of the page's policy, or a request to anywhere else fails the test."""
    with browser.new_context(viewport={"width": width, "height": 800}) as context:
        page, problems = context.new_page(), []
        page.on("pageerror", problems.append)
        page.on(
            "console",
            lambda said: (
                said.type == "error" and "Failed to load" not in said.text and problems.append(said.text)
            ),
        )
        page.on("request", lambda sent: server.url not in sent.url and problems.append(sent.url))
        page.goto(server.url + address)
        yield page
        assert problems == []


def look(page, name):
    expect(page.locator("[aria-busy]")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "the page scrolls sideways"
    if folder := os.environ.get("KGLINK_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def predicted(page):
    return page.locator(".predictions .entity a")


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    with Path(download.value.path()).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_search_predict_and_explain_on_the_example(browser, example_server, example_run):
    model = kglink.LinkPredictor.from_pretrained(example_run)
    rows = model.predict("json.loads", "catches")
    with visit(browser, example_server) as page:
        look(page, "start")
        page.get_by_role("searchbox").fill("JSON loads")
        page.get_by_role("link", name="json.loads", exact=True).click()
        page.get_by_label("Relation").select_option(label="raises")
        expect(page.get_by_role("region", name="Known links")).to_contain_text("JSONDecodeError")
        page.get_by_label("Relation").select_option(label="catches")
        expect(predicted(page)).to_have_text([row["tail"] for row in rows])
        expect(page.locator(".predictions .figure").first).to_have_text(f"{rows[0]['probability']:.1%}")
        similar = page.get_by_role("region", name="Similar entities").get_by_role("link")
        expect(similar).to_have_text([row["id"] for row in model.similar("json.loads")])
        assert [(own["tail"], float(own["score"])) for own in downloaded(page)] == [
            (row["tail"], row["score"]) for row in rows
        ]

        page.locator(".predictions .figure").first.click()
        paths = model.explain("json.loads", "catches", rows[0]["tail"], paths=5)["paths"]
        expect(page.locator("svg .link")).to_have_count(1 + sum(len(path["links"]) for path in paths))
        look(page, "explanation")
        page.reload()
        between = page.locator("svg .node:not(.end)").first
        name = between.get_attribute("aria-label")
        assert name in paths[0]["links"][0]
        between.click()
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
        page.go_back()
        expect(page.locator(".chosen")).to_contain_text(rows[0]["tail"])
        page.go_back()
        expect(page.locator("svg")).to_have_count(0)


def test_by_keyboard_on_a_narrow_screen(browser, example_server):
    with visit(browser, example_server, width=360) as page:
        press = page.keyboard.press
        expect(page.locator(".results a").first).to_be_visible()
        press("/")
        page.keyboard.type("shutil.copy")
        expect(page.locator(".results a").first).to_have_text("shutil.copy")
        for key in ("ArrowDown", "ArrowDown", "ArrowUp", "Enter"):
            press(key)
        expect(page.get_by_role("heading", name="shutil.copy")).to_be_focused()
        press("Tab")
        address = page.url
        press("ArrowDown")
        expect(page).not_to_have_url(address)
        expect(page.get_by_label("Relation")).to_be_focused()
        expect(predicted(page)).to_have_count(10)
        while not page.evaluate("document.activeElement.matches('.why')"):
            press("Tab")
        press("Enter")
        expect(page.get_by_role("heading", name="Why the model predicts it")).to_be_focused()
        look(page, "narrow")
        page.get_by_role("searchbox").fill("json.dumps")
        press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text("json.dumps")


def test_a_new_text_with_restricted_candidates(browser, example_server, example_run):
    text, allowed = "Open a file, and read its lines", ["OSError", "KeyError"]
    rows = kglink.LinkPredictor.from_pretrained(example_run).predict_text(text, "raises", candidates=allowed)
    with visit(browser, example_server, "/#view=text") as page:
        page.get_by_label("Type").select_option("function")
        page.get_by_label("Relation").select_option(label="raises")
        page.get_by_label("Text", exact=True).fill(text)
        page.get_by_role("button", name="Predict").click()
        expect(predicted(page)).to_have_count(10)
        page.get_by_text("Restrict the candidates").click()
        for names, shown in (
            (["OSErorr"], page.get_by_role("alert")),
            (allowed, predicted(page).first),
        ):
            page.get_by_label("Candidates").fill("\n".join(names))
            page.get_by_role("button", name="Apply").click()
            expect(shown).to_contain_text(re.compile("Did you mean 'OSError'|^[A-Za-z]+Error$"))
        expect(predicted(page)).to_have_text([row["tail"] for row in rows])
        look(page, "text")


def test_the_overview_and_the_description(browser, example_server):
    metrics = example_server.get("/overview")["metrics"]["test"]
    with visit(browser, example_server, "/#view=overview") as page:
        rows = page.get_by_role("table", name="Metrics on test").get_by_role("row")
        expect(rows.nth(1)).to_contain_text(f"the model{metrics['mrr']:.3f}")
        expect(rows.nth(2)).to_contain_text(
            f"popularity baseline{metrics['baselines']['popularity']['mrr']:.3f}"
        )
        expect(page.get_by_role("table", name="Pairs")).to_contain_text("function → class")
        look(page, "overview")
        page.get_by_role("link", name="API").click()
        route = page.get_by_role("region", name="POST /similar")
        route.get_by_text("Try it").click()
        route.get_by_label("Body").fill('{"entity": "json.loads"}')
        route.get_by_role("button").click()
        expect(route.locator("pre")).to_contain_text("Status 200")
        look(page, "description")


def test_empty_loading_and_error_states(browser, example_server):
    with visit(browser, example_server, "/#q=zzzzzz") as page:
        expect(page.get_by_role("status")).to_contain_text("No entity has “zzzzzz”")
        page.goto(f"{example_server.url}/#view=entity&id=json.lods")
        expect(page.get_by_role("alert")).to_contain_text("Did you mean 'json.loads'")
        held = []
        page.route("**/predict", lambda route: held.append(route))
        with page.expect_request("**/predict"):
            page.goto(f"{example_server.url}/#view=entity&id=json.loads")
        region = page.get_by_role("region", name="Predicted links")
        expect(region).to_contain_text("Loading…")
        held[0].abort()
        expect(region.get_by_role("alert")).to_contain_text("cannot be reached")
        page.unroute("**/predict")
        region.get_by_role("button", name="Try again").click()
        expect(predicted(page)).to_have_count(10)


@pytest.fixture(scope="module")
def odd_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    links = [(ODD_NAMES[n], MARKUP, ODD_NAMES[(n + 1) % 6]) for n in range(6)]
    write_table(folder / "train.csv", ["head", "relation", "tail"], links)
    toy_trainer(folder, f"output={folder / 'run'}", "train.epochs=1", "dim=8", "wandb.mode=disabled").train()
    return folder / "run"


def test_a_token_is_asked_for_and_names_stay_text(browser, odd_run):
    with Server(odd_run, "--token", "s3cret") as server, visit(browser, server, width=360) as page:
        for token, said in (("wrong", "needs its token"), ("s3cret", "not the server's")):
            expect(page.get_by_role("alert")).to_contain_text(said)
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
        for name in ODD_NAMES[2], MARKUP:
            page.get_by_role("link", name=name, exact=True).first.click()
            expect(page.get_by_role("heading", level=1)).to_have_text(name)
        page.get_by_label("Side").select_option("head")
        page.get_by_label(f"Why {ODD_NAMES[2]}?").click()
        expect(page.locator("svg .node:not(.end)").first).to_have_attribute("aria-label", ODD_NAMES[1])
        look(page, "odd")
        assert page.locator("img").count() == 0
        assert {row["head"] for row in downloaded(page)} == {MARKUP, f"'{ODD_NAMES[1]}", *ODD_NAMES[2:5]}


def test_the_page_of_another_site_can_neither_read_nor_write(browser, odd_run, tmp_path):
    (tmp_path / "index.html").write_text("<title>another site</title>")
    script = """async (url) => {
        const body = JSON.stringify({triples: [["a", "b"]]});
        const outcome = (sent) => sent.then((response) => response.text(), () => "");
        return Promise.all([
            fetch(`${url}/entities`),
            fetch(`${url}/links`, {method: "POST", body, mode: "no-cors"}),
            fetch(`${url}/links`, {method: "POST", body, headers: {"content-type": "application/json"}}),
        ].map(outcome));
    }"""
    other = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    Thread(target=other.serve_forever, daemon=True).start()
    with other, Server(odd_run, "--allow-links", "--links-file", log := tmp_path / "links.jsonl") as server:
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{other.server_port}")
        assert (page.evaluate(script, server.url), log.read_text()) == (["", "", ""], "")
        other.shutdown()
        page.goto(server.url)  # The same script works from the server's own page.
        assert '"added":1' in page.evaluate(script, server.url)[2]


def test_the_wheel_holds_the_page(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    page = {path.relative_to(ROOT).as_posix() for path in (ROOT / "kglink/serving/page").iterdir()}
    assert (
        "kglink/serving/page/index.html"
        in page
        <= set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    )
