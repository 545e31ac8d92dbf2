"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def as_text(value: str | None) -> str | None:
    """Under an ASCII locale, Python leaves the UTF-8 bytes of an argument undecoded."""
    return value and value.encode("utf-8", "surrogateescape").decode("utf-8", "replace")


def text(help: str) -> Any:
    """An option whose value may be an id or a name."""
    return typer.Option(callback=as_text, help=help)


def file(help: str, metavar: str = "FILE") -> Any:
    return typer.Option(metavar=metavar, help=help)


Source = Annotated[
    str, typer.Argument(help="A config, a folder with train, valid and test files, or one triple file.")
]
Overrides = Annotated[
    list[str] | None, typer.Argument(help="Settings such as train.epochs=3.", show_default=False)
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Delete the run in `output` and start again.")]
Run = Annotated[str, typer.Argument(help="A run folder, a model folder, or a model's id on the Hub.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Custom = Annotated[
    list[str] | None,
    typer.Option(metavar="MODULE:CLASS", help="A class of your own that the model uses. Repeat it for each."),
]
Relation = Annotated[str | None, text("Needed where more than one fits.")]
PairName = Annotated[str | None, text("Needed where more than one fits.")]
AskedSide = Annotated[
    Literal["head", "tail"] | None, typer.Option(help="The side to predict. By default the tail.")
]
Queries = Annotated[str | None, file("A table of head, relation and tail, with the side to predict blank.")]
NewEntities = Annotated[
    list[str] | None, file("A table of entities that training never saw. Repeatable.", "TYPE=FILE")
]
Links = Annotated[
    list[str] | None,
    file("A table of further links, which may name new entities. Repeatable.", "[PAIR=]FILE"),
]
AsOf = Annotated[str | None, file("Use only the links before this time. By default all.", "TIME")]
Candidates = Annotated[
    list[str] | None, file("A list of the only entities that may be answers.", "[TYPE=]FILE")
]
OtherGraph = Annotated[
    str | None, file("Answer on this graph, which has the same relations and other entities.", "FOLDER")
]
UseIndex = Annotated[
    bool, typer.Option("--index", help="Search through the model's index: faster, and not exact.")
]
Output = Annotated[Path | None, file("Write a .csv, .tsv, .jsonl or .parquet file instead.")]
