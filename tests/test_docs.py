"""The docs' code blocks run as they stand, each page's in order, unless `<!-- not run -->` precedes one."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import kglink
from kglink.config import Config
from kglink.example import write_example
from kglink.support.yaml_reader import parse_yaml
from tests.answering import invoke
from tests.launch import ROOT, environment
from tests.toy import toy_trainer

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```(sh|python|yaml)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def run_line(line):
    """A plain `kglink` command runs in this process, as most of its time would go to importing torch."""
    words = shlex.split(line, comments=True)
    if words[:1] == ["kglink"] and not re.search(r"[|<>&;$*]", line):
        result = invoke(*words[1:])
        assert result.exit_code == 0, f"{line}\n{result.output}"
    else:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        result = subprocess.run(["bash", "-ec", line], env=environment(PATH=path), capture_output=True)
        assert result.returncode == 0, f"{line}\n{result.stderr.decode()}"


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """A folder as the quick start leaves it, but for a shorter run."""
    folder = tmp_path_factory.mktemp("docs")
    config = write_example(folder / "data" / "example")
    toy_trainer(config, f"output={folder}/runs/example", "train.max_steps=10", "wandb.mode=disabled").train()
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_code_blocks(page, example, tmp_path, monkeypatch):
    shutil.copytree(example, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    names = {"__name__": "__main__"}
    for language, code in blocks(page):
        if language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                run_line(line)
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            Config.parse({"output": "run"} | parse_yaml(code, page.name))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        file, _, anchor = target.partition("#")
        path = page.parent / file if file else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ], target


def test_every_public_name_exists_and_is_documented():
    text = " ".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert [
        name for name in kglink.__all__ if not (getattr(kglink, name) and re.search(rf"[`.]{name}\b", text))
    ] == []
