"""The command line. A command imports what it needs when it runs, so that `--help` answers at once."""

from typing import Annotated

import typer

from kglink.cli import process
from kglink.cli.commands import (
    auto,
    compare,
    embed,
    evaluate,
    example,
    explain,
    index,
    inspect,
    predict,
    score,
    serve,
    similar,
    train,
    tune,
)
from kglink.cli.failures import reported_once
from kglink.support.console import is_main_process

app = typer.Typer(
    help="Predict links in knowledge graphs. Any command also runs under `accelerate launch -m kglink`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
# An override may be written as an option, `--train.epochs=3`, as a sweep's agent does.
WITH_OVERRIDES = {"ignore_unknown_options": True}

app.command()(example.example)
app.command(context_settings=WITH_OVERRIDES)(inspect.inspect)
app.command(context_settings=WITH_OVERRIDES)(auto.auto)
app.command(context_settings=WITH_OVERRIDES)(train.train)
app.command(context_settings=WITH_OVERRIDES)(tune.tune)
app.command()(evaluate.evaluate)
app.command()(compare.compare)
app.command()(predict.predict)
app.command()(score.score)
app.command()(explain.explain)
app.command()(similar.similar)
app.command()(embed.embed)
app.command()(index.index)
app.command()(serve.serve)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        if is_main_process():
            print(f"kglink {version('kglink')}")
        raise typer.Exit


VERSION = typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")


@app.callback()
def _options(version: Annotated[bool, VERSION] = False) -> None:
    pass


def main() -> None:
    process.set_up()
    with reported_once():
        app(prog_name="kglink")
