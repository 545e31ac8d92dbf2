"""`kglink index`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from kglink.cli import options
from kglink.cli.loading import load
from kglink.cli.output.printing import print_json, print_table
from kglink.cli.process import join
from kglink.errors import InputError
from kglink.support.console import note


def index(
    run: Annotated[str, typer.Argument(help="A run folder or a model folder.")],
    recall: Annotated[float, typer.Option(help="The share of the ten best answers to find.")] = 0.95,
    pair: Annotated[str | None, options.text("Index only this pair.")] = None,
    custom: options.Custom = None,
    as_json: options.Json = False,
) -> None:
    """Build an index for faster, approximate answers, measure its recall, and save it with the model."""
    from kglink.prediction.pretrained import find_model
    from kglink.ranking.index.building import check_recall
    from kglink.training.run.folder import RunFolder, run_of

    check_recall(recall)
    if not Path(run).exists():
        raise InputError(f"{run}: no such run or model folder. Save a model from the Hub to a folder first.")
    folder = find_model(run, {})
    # A job that saved a newer model meanwhile would lose it.
    with RunFolder(path, join()).claimed() if (path := run_of(folder)) else nullcontext():
        model = load(run, custom)
        rows = model.build_index(pair, recall=recall)
        model.save_pretrained(folder)
    if as_json:
        for row in rows:
            print_json(row)
    else:
        print_table([name.replace("_", " ") for name in rows[0]], ([*row.values()] for row in rows))
    note("The index is saved with the model. With --index, predict, evaluate and serve search through it.")
