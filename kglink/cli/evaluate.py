"""`kglink evaluate`."""

from typing import Annotated, Literal

import typer

from kglink.cli.options import Custom, Json, Run
from kglink.cli.printing import print_json, print_metrics


def evaluate(
    run: Run,
    split: Annotated[Literal["train", "valid", "test"], typer.Option()] = "test",
    sample: Annotated[int | None, typer.Option(min=1, help="Evaluate about this many queries.")] = None,
    custom: Custom = None,
    as_json: Json = False,
) -> None:
    """Print the filtered ranking metrics of one split."""
    from kglink.inference.predictor import LinkPredictor
    from kglink.model.specs import import_object

    classes = [import_object(path, "--custom") for path in custom or ()]
    metrics = LinkPredictor.from_pretrained(run, custom=classes, distributed=True).evaluate(
        split, sample=sample
    )
    if as_json:
        print_json(metrics)
    else:
        print_metrics(split, metrics)
