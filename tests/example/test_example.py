import csv
import os
import subprocess
import sys

import pytest
import yaml

from kglink import example
from kglink.errors import InputError, KglinkError
from kglink.example.library import read_library
from kglink.example.tables import make_tables

SOURCES = {
    "json/__init__.py": "from .decoder import Broken\n",
    "json/decoder.py": '''
class Broken(ValueError):
    def explain(self):
        """Say what
        is wrong.

        Details."""
        self.locate()

    def locate(self):
        """Find the place."""
''',
    "json/tests/test_it.py": "this is not Python",
    "site-packages/other.py": "this is not Python",
    "csv.py": """
import json as j

def _read(path, *, strict):
    try:
        return j.Broken(len(path))
    except (IOError, KeyError):
        raise j.Broken()
""",
}


@pytest.fixture
def library(tmp_path, monkeypatch):
    """A small stand-in for the standard library."""
    for name, source in SOURCES.items():
        path = tmp_path / "library" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)
    monkeypatch.setattr(example, "read_library", lambda _: read_library(tmp_path / "library"))
    return tmp_path / "library"


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_names_resolve_through_imports_and_self(library):
    tables = {
        name: [tuple(row.values()) for row in found]
        for name, found in make_tables(read_library(library)).items()
    }
    broken = "json.decoder.Broken"
    assert [row[0] for row in tables["modules"]] == ["csv", "json", "json.decoder"]
    assert tables["imports"] == [("csv", "json"), ("json", "json.decoder")]
    assert tables["defines"] == [("json.decoder", broken)]
    assert {(broken, "ValueError"), ("KeyError", "LookupError")} <= set(tables["inherits"])
    assert tables["calls"] == [(f"{broken}.explain", f"{broken}.locate")]
    assert tables["methods"] == [(broken, f"{broken}.explain"), (broken, f"{broken}.locate")]
    uses = {("creates", broken), ("raises", broken), ("catches", "OSError"), ("catches", "KeyError")}
    assert {row[1:] for row in tables["uses"]} == uses
    assert tables["functions"][:2] == [
        ("csv._read", "read", "", 5, 2, "private"),
        (f"{broken}.explain", "explain", "Say what is wrong.", 6, 1, "method"),
    ]


def test_the_real_example_fits_its_config_and_is_the_same_each_time(tmp_path):
    # The second run has another order of sets, and would refuse any file that came out differently.
    code = "import sys, kglink.example as e; e.write_example(sys.argv[1]); assert 'torch' not in sys.modules"
    for seed in "12":
        subprocess.run(
            [sys.executable, "-c", code, tmp_path], env=os.environ | {"PYTHONHASHSEED": seed}, check=True
        )

    config = yaml.safe_load((tmp_path / "config.yaml").read_text())
    ids = {}
    for name, entity in config["entities"].items():
        table = rows(tmp_path / entity["file"])
        ids[name] = {row[name] for row in table}
        assert len(ids[name]) == len(table) > 300
        assert {encoder["kind"] for encoder in entity["encoders"]} == {"ngrams", "features", "embedding"}
        assert all(
            column in table[0] for encoder in entity["encoders"] for column in encoder.get("columns", ())
        )
    for pair in config["pairs"].values():
        table = rows(tmp_path / pair["file"])
        assert len(table) > 500
        for side in ("head", "tail"):
            assert {row[pair["columns"][side]] for row in table} <= ids[pair[side]]


def test_an_edited_file_is_kept_and_an_absent_one_is_written_again(library, tmp_path):
    config = example.write_example(tmp_path / "new/example")
    modules = config.with_name("modules.csv")
    modules.unlink()
    config.write_text("dim: 8\n")
    with pytest.raises(InputError, match=r"config\.yaml differs"):
        example.write_example(config.parent)
    assert config.read_text() == "dim: 8\n"
    assert not modules.exists()

    config.unlink()
    assert example.write_example(config.parent) == config
    assert len(rows(modules)) == 3


def test_a_file_is_not_a_folder(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match="taken is a file"):
        example.write_example(tmp_path / "taken")


def test_a_python_without_sources_gets_a_message(tmp_path):
    with pytest.raises(KglinkError, match="has none"):
        list(read_library(tmp_path))
