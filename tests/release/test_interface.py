"""Every released name, signature, config key and flag is still there. `pin.py` takes the snapshots."""

from typing import Annotated, Literal

import pytest
import typer
from pydantic import BaseModel, create_model
from typer.main import get_command
from typer.testing import CliRunner

import kglink
from kglink.cli import app
from tests.release.interface import breaks, command, describe, parameters, section
from tests.release.snapshots import RELEASES, label, read_yaml

each_release = pytest.mark.parametrize("release", RELEASES, ids=label)

# Defaults that gave wrong results: they overrode a pretrained model's own pooling and prompts. For any other
# model, and for all that a release saved, the new ones mean the same as the old.
CORRECTED = {
    f"{owner}: {name} had the default {old!r} and now has None"
    for owner in ("Transformer()", "encoder transformer")
    for name, old in (("pooling", "mean"), ("prefix", ""))
}
# This one changes only the speed, and on a CPU the new default means the old one.
CORRECTED |= {
    f"{owner}: chunk_tokens had the default 4096 and now has None"
    for owner in ("Transformer()", "encoder transformer")
}
# This one became automatic. It is still `none` wherever a program sets the run's length or the tables' rates.
CORRECTED |= {
    f"{owner}: decay had the default 'none' and now has None"
    for owner in ("TrainingArguments()", "config.train")
}


def test_the_first_release_is_pinned():
    assert "02dbb68" in map(label, RELEASES)


@each_release
def test_nothing_that_was_released_is_broken(release):
    found = [
        line for line in breaks(read_yaml(release / "interface.yaml"), describe()) if line not in CORRECTED
    ]
    assert not found, "\n".join(found)


@each_release
def test_a_config_can_name_every_released_kind(release, monkeypatch):
    monkeypatch.chdir(release / "runs" / "text")
    owners = [owner.partition(" ") for owner in read_yaml(release / "interface.yaml")]
    encoders, decoders, losses = (
        [{"kind": kind} for base, _, kind in owners if base == wanted]
        for wanted in ("encoder", "decoder", "loss")
    )
    encoders[encoders.index({"kind": "transformer"})]["model"] = "bert"
    scorers = [{"decoder": decoder, "loss": loss} for decoder in decoders for loss in losses]

    def inspect():
        overrides = [f"entities.item.encoders={encoders}", f"pairs.links.scorers={scorers}"]
        arguments = ["inspect", "config.yaml", "pairs.links.query=null", *overrides]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    assert inspect().exit_code == 0
    losses[-1]["kind"] = "unheard_of"
    with pytest.raises(kglink.InputError, match="unheard_of"):
        inspect()


def test_breaks_in_the_package_itself_are_found(monkeypatch):
    before = describe()
    monkeypatch.setattr(kglink, "__all__", [name for name in kglink.__all__ if name != "Rescal"])
    monkeypatch.delattr(kglink.Graph, "from_pyg")
    monkeypatch.delattr(kglink.World, "is_main")
    monkeypatch.setattr(kglink.Margin.__init__, "__defaults__", (2.0,))
    monkeypatch.setattr(kglink.Negatives.model_fields["hard"], "default", 1)
    monkeypatch.setattr(app, "registered_commands", app.registered_commands[:-1])
    found = breaks(before, describe())
    for line in (
        "kglink.__all__: Rescal is gone",
        "decoder rescal is gone",
        "Graph.from_pyg() is gone",
        "World: is_main is gone",
        "Margin(): margin had the default 1.0 and now has 2.0",
        "loss margin: margin had the default 1.0 and now has 2.0",
        "config.train.negatives: hard had the default 0 and now has 1",
    ):
        assert line in found
    assert sum(line.startswith("kglink ") and line.endswith(" is gone") for line in found) == 1


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (lambda a, b=1, *, c=2, d=3: None, []),
        (lambda a, b=1, more=0, *, d=3, other=0, c=2: None, []),
        (lambda a=0, b=1, c=2, d=3: None, []),
        (lambda a, b=1, *, c=2: None, ["d is gone"]),
        (lambda x, b=1, *, c=2, d=3: None, ["x is new and required", "a is gone"]),
        (lambda a, more=0, b=1, *, c=2, d=3: None, ["b has moved"]),
        (lambda a, *, b=1, c=2, d=3: None, ["b has moved"]),
        (lambda a, /, b=1, *, c=2, d=3: None, ["a can no longer be given by name"]),
        (lambda a, b=None, *, c=2, d=3: None, ["b had the default 1 and now has None"]),
        (lambda a, b=1, *, c, d=3: None, ["c is now required"]),
        (lambda a, b=1, *, c=2, d=3, e: None, ["e is new and required"]),
    ],
)
def test_what_breaks_a_signature(new, expected):
    found = breaks({"f": parameters(lambda a, b=1, *, c=2, d=3: None)}, {"f": parameters(new)})
    assert found == [f"f: {line}" for line in expected]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"side": (Literal["head", "tail", "both"], "head"), "more": (int, 0)}, []),
        ({"side": (str | None, "head")}, []),
        ({"side": (Literal["head"], "head")}, ["side no longer accepts 'tail'"]),
        ({"side": (Literal["head", "tail"], "tail")}, ["side had the default 'head' and now has 'tail'"]),
        ({"side": (Literal["head", "tail"], ...)}, ["side is now required"]),
        ({"end": (Literal["head", "tail"], "head")}, ["side is gone"]),
    ],
)
def test_what_breaks_a_config(fields, expected):
    def config(fields):
        class Config(BaseModel):
            pairs: dict[str, create_model("Pair", **fields) | None]

        return section(Config, "config")

    found = breaks(config({"side": (Literal["head", "tail"], "head")}), config(fields))
    assert found == [f"config.pairs.*: {line}" for line in expected]


def test_what_breaks_a_command():
    def interface(function):
        one = typer.Typer(add_completion=False)
        one.command()(function)
        return command(get_command(one), "c")

    def old(run: str, top_k: int = 10, format: Literal["npy", "csv"] = "npy", hide: list[str] | None = None):
        pass

    def extended(
        folder: str,
        more: Annotated[str, typer.Argument()] = "",
        format: Literal["npy", "csv", "tsv"] = "npy",
        k: Annotated[int, typer.Option("--top-k", "-k")] = 10,
        hide: list[str] | None = None,
    ):
        pass

    def broken(run: str, more: str, k: int = 10, format: Literal["npy"] = "npy", hide: str | None = None):
        pass

    assert breaks(interface(old), interface(extended)) == []
    assert breaks(interface(old), interface(broken)) == [
        "c: argument 2 is new and required",
        "c: --top-k is gone",
        "c: --format no longer accepts 'csv'",
        "c: --hide no longer accepts several",
    ]
