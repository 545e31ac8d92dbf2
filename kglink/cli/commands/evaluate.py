"""`kglink evaluate`."""

from inspect import signature
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kglink.cli.loading import candidate_files, import_custom, input_files, load
from kglink.cli.options import Candidates, Custom, Json, Links, OtherGraph, Run, UseIndex, file
from kglink.cli.output.printing import print_json, print_metrics, print_table
from kglink.errors import InputError


def evaluate(
    run: Run,
    split: Annotated[Literal["train", "valid", "test"], typer.Option()] = "test",
    sample: Annotated[int | None, typer.Option(min=1, help="Evaluate only this many queries.")] = None,
    candidates: Candidates = None,
    ranks: Annotated[Path | None, file("Write each query's rank: .csv, .tsv, .jsonl or .parquet.")] = None,
    graph: OtherGraph = None,
    lists: Annotated[str, file("The lengths of the lists to measure, or none.", "K,K")] = "10,20",
    links: Links = None,
    index: UseIndex = False,
    custom: Custom = None,
    as_json: Json = False,
) -> None:
    """Print the filtered ranking metrics of one split, and how good the probabilities are."""
    from kglink.cli.output.writing import check_output, write_rows
    from kglink.prediction.predictor import assess
    from kglink.prediction.rows import rank_rows

    check_output(ranks, input_files(candidates, links))
    lengths = list_lengths(lists)
    model = load(run, custom, links=links, graph=graph)
    allowed, metrics = candidate_files(candidates), metrics_among(import_custom(custom))
    with model.catalogue() as catalogue:
        evaluation = assess(
            catalogue.searching(index), split, allowed, sample=sample, metrics=metrics, lists=lengths
        )
    if ranks:
        write_rows(rank_rows(model.graph, evaluation), ranks)
    if as_json:
        print_json(evaluation.metrics)
    else:
        print_metrics(split, evaluation.metrics)
        _print_probabilities(evaluation.metrics)


def list_lengths(option: str) -> list[int]:
    try:
        return [] if option == "none" else [int(part) for part in option.split(",")]
    except ValueError:
        raise InputError(f"--lists: give whole numbers, as in 10,20, or none (got {option!r})") from None


def metrics_among(custom: list[Any]) -> list[Any]:
    """Of the user's objects the metrics, with an instance in the place of each class."""
    from kglink.evaluation.metrics import Metric

    metrics = [item for item in custom if isinstance(item, Metric)]
    for item in custom:
        if isinstance(item, type) and issubclass(item, Metric):
            try:
                signature(item).bind()
            except TypeError as error:
                raise InputError(f"--custom: name an instance of {item.__name__} ({error})") from None
            metrics.append(item())
    return metrics


def _print_probabilities(metrics: dict[str, Any]) -> None:
    if found := metrics.get("classification"):
        print_table(list(found), [list(found.values())], "triple classification")
    if found := metrics.get("matching"):
        rows = [(at, part.get("precision"), part["recall"]) for at, part in found["by_threshold"].items()]
        title = f"first answers: calibration error {found['calibration_error']:.4f}"
        print_table(["min probability", "precision", "recall"], rows, title)
