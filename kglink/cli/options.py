"""Arguments that several commands take."""

from typing import Annotated

import typer

Source = Annotated[
    str, typer.Argument(help="A config, a folder with train, valid and test files, or one triple file.")
]
Overrides = Annotated[
    list[str] | None, typer.Argument(help="Settings such as train.epochs=3.", show_default=False)
]
Run = Annotated[str, typer.Argument(help="A run folder, a model folder, or a model's id on the Hub.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Custom = Annotated[
    list[str] | None,
    typer.Option(metavar="MODULE:CLASS", help="A class of your own that the model uses. Repeat it for each."),
]
