"""The docs' code blocks run as they stand, each page's in order.

A comment on the line before a block changes that:

    <!-- not run -->      the block is skipped
    <!-- file: PATH -->   the block is saved as that file
    <!-- output -->       the shell or Python block before it must have printed these lines
"""

import re
import runpy
import shlex
import shutil
import subprocess
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import pytest

import kglink
from kglink.config import Config
from kglink.example import write_example
from kglink.support.yaml_reader import parse_yaml
from tests.answering import invoke
from tests.launch import ROOT, environment, warm_path
from tests.release.interface import MEMBERS
from tests.toy import toy_trainer

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# A command is one line, or goes on to the end of its here-document.
COMMAND = re.compile(r"^[^\n]*<<'END'\n.*?^END$|^[^\n]+", re.MULTILINE | re.DOTALL)


def blocks(page):
    """The comment, language and text of each block that is run, saved or compared."""
    return [
        (comment, language, code)
        for comment, language, code in BLOCK.findall(page.read_text(encoding="utf-8"))
        if comment != "not run" and (comment or language in ("sh", "python", "yaml"))
    ]


def run_command(command):
    """Returns its standard output.

    A plain `kglink` command runs in this process, as most of its time would go to importing torch.
    """
    if command.startswith("kglink auto "):
        command += " --minutes 0.25"  # The last one counts.
    if command.startswith("kglink ") and not re.search(r"[|<>&;$*]", command):
        result = invoke(*shlex.split(command, comments=True)[1:])
        assert result.exit_code == 0, f"{command}\n{result.output}"
        return result.stdout
    result = subprocess.run(["bash", "-ec", command], env=environment(PATH=warm_path()), capture_output=True)
    assert result.returncode == 0, f"{command}\n{result.stderr.decode()}"
    return result.stdout.decode()


def words_of(text):
    """Decimal numbers as floats. A table's rules are left out."""
    words = text.replace("─", "").split()
    return [float(word) if re.fullmatch(r"-?\d+\.\d+", word) else word for word in words]


def is_printed(shown, printed):
    """Whether `printed` has the words of `shown` in a row. Another CPU may round the numbers differently."""
    wanted, found = words_of(shown), words_of(printed)
    close = pytest.approx(wanted, abs=0.005)
    return any(found[start : start + len(wanted)] == close for start in range(len(found)))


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
    names, printed = {"__name__": "__main__"}, ""
    for comment, language, code in blocks(page):
        if comment == "output":
            assert is_printed(code, printed), f"The page shows\n{code}\nbut the output was\n{printed}"
        elif comment.startswith("file: "):
            Path(comment.removeprefix("file: ")).write_text(code, encoding="utf-8")
        elif language == "sh":
            printed = "".join(map(run_command, COMMAND.findall(code.replace("\\\n", " "))))
        elif language == "python":
            with redirect_stdout(StringIO()) as output:
                exec(compile(code, page.name, "exec"), names)
            printed = output.getvalue()
        else:
            Config.parse({"output": "run"} | parse_yaml(code, page.name))


def test_shown_output_may_differ_only_by_rounding():
    printed = "tail  score\n───────────\npork  3.6290\negg   3.1606\n"
    assert is_printed("pork 3.6291\negg 3.1606", printed)
    assert not is_printed("pork 3.7290\negg 3.1606", printed)
    assert not is_printed("egg 3.1606\npork 3.6290", printed)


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
    text = " ".join(page.read_text(encoding="utf-8") for page in PAGES if page.name != "api.md")
    assert [
        name for name in kglink.__all__ if not (getattr(kglink, name) and re.search(rf"[`.]{name}\b", text))
    ] == []


def test_the_api_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "api_reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "Run scripts/api_reference.py"


def test_the_api_reference_has_every_released_member():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    sections = dict(re.findall(r"^### `(\w+)`(.*?)(?=^### |\Z)", text, re.MULTILINE | re.DOTALL))
    assert sections.keys() >= set(kglink.__all__)
    for owner in MEMBERS.keys() & sections.keys():
        listed = re.findall(rf"^(?:- `|#### `{owner}\.)(\w+)", sections[owner], re.MULTILINE)
        assert set(listed) >= set(MEMBERS[owner].split()), owner
