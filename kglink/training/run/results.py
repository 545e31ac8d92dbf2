"""The end of a run: evaluate the best model, save it, and report."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch

from kglink.data.graph import Graph
from kglink.evaluation.calibration.matching import examples_in
from kglink.evaluation.calibration.probabilities import RECORD, calibration_metrics, fit_calibration
from kglink.evaluation.calibration.weight_fitting import fit_score_weights
from kglink.evaluation.evaluator import Evaluation, evaluate
from kglink.evaluation.lists import LENGTHS, lengths_in
from kglink.evaluation.metrics import Metric
from kglink.prediction.explaining.rules import best_rules
from kglink.prediction.predictor import LinkPredictor
from kglink.ranking import score_weights
from kglink.ranking.catalogue import ModelCatalogue
from kglink.schema import Split
from kglink.support.console import warn
from kglink.support.files import read_json
from kglink.support.hashing import digest
from kglink.training.arguments import Mixing, TrainingArguments
from kglink.training.reporting.report import write_report
from kglink.training.reporting.trackers import Tracker
from kglink.training.run import reranking
from kglink.training.run.folder import RunFolder
from kglink.training.run.identity import plain
from kglink.training.run.state import State
from kglink.training.validation import held_out_splits

WORST_QUERIES = 50
CUSTOM_METRICS = "custom_metrics"


def finished_metrics(state: State, custom: Sequence[Metric], run: RunFolder) -> dict[str, Any] | None:
    """The content of `metrics.json`, if no step is left and `conclude` would only write the same again."""
    if not (state.is_over and run.model.is_dir() and run.report.exists()):
        return None
    records = state.model.saved_records(run.path)
    with suppress(OSError, ValueError, KeyError, TypeError):
        metrics = read_json(run.metrics)
        facts = metrics["train"]
        if (
            facts["steps"] == state.progress.step
            and Mixing(**facts["mix"]) == state.args.mix
            and facts.get("rerank") == reranking.describe(state.args.rerank, state.model.graph)
            and records.get(CUSTOM_METRICS, []) == _describe(custom)
            and _names(Graph.open(run.model / "graph")) == _names(state.model.graph)
            # A kill could leave the first release with the metrics of one model beside another.
            and digest(metrics) == digest({"train": facts, **records["metrics"]})
        ):
            return metrics
    return None


def _describe(custom: Sequence[Metric]) -> list[dict[str, Any]]:
    return [{"name": m.key, "class": type(m).__name__, "values": plain(vars(m))} for m in custom]


def _names(graph: Graph) -> list[tuple[str | None, str | None]]:
    """Each type's column of names, with the hash of its cells."""
    hashes, names = graph.describe(), {type: own.name_column for type, own in graph.entities.items()}
    return [(name, hashes.get(f"entities.{type}.columns.{name}")) for type, name in names.items()]


def conclude(
    model: LinkPredictor,
    args: TrainingArguments,
    custom: Sequence[Metric],
    run: RunFolder,
    tracker: Tracker,
    config: dict[str, Any],
    facts: dict[str, Any],
) -> dict[str, Any]:
    """Returns the content of `metrics.json`, which is written once the model is safe. Collective."""
    with model.eval().catalogue() as catalogue:
        catalogue.score_weights = fit_score_weights(catalogue, **dict(args.mix), sample=args.eval_sample)
        fitted = catalogue.score_weights.items()
        model.records[score_weights.RECORD] = {pair: weights.to_dict() for pair, weights in fitted}
        facts = facts | reranking.fit_second_stages(catalogue, args)
        lists = sorted({*LENGTHS, *lengths_in(args.monitor)})
        measure = partial(evaluate, catalogue, sample=args.eval_sample, metrics=custom, lists=lists)
        evaluations = {split: measure(split) for split in held_out_splits(model)}
        _calibrate(catalogue, evaluations)
    model.records["metrics"] = {split: evaluation.metrics for split, evaluation in evaluations.items()}
    _compare_with_baselines(next(iter(model.records["metrics"].values()), {}), args)
    if custom:
        model.records[CUSTOM_METRICS] = _describe(custom)
    metrics = {"train": facts, **model.records["metrics"]}
    with run.new_model() as folder:
        model.save_pretrained(folder)
    run.finish(metrics)

    # Single queries come from `valid` where there is one: looking into them is a kind of tuning.
    shown = next(iter(evaluations.values()), Evaluation({}, []))
    ranks = np.concatenate([np.empty(0), *(result.ranks for result in shown.results)])
    worst = _worst_queries(model.graph, shown)
    rules = best_rules(model.graph, model.world) if args.rerank or args.mix.paths else []
    if model.world.is_main:
        write_report(run.path, run.path.absolute().name, config, metrics, ranks, worst, rules)
    tracker.finish(metrics, ranks, worst, run.path / "model", rules)
    model.world.barrier()  # A caller may go on to read the run, or to a collective, on any process.
    return metrics


def _compare_with_baselines(metrics: Mapping[str, Any], args: TrainingArguments) -> None:
    for name, own in metrics.get("baselines", {}).items():
        if own["mrr"] > metrics["mrr"]:
            hint = "" if args.rerank else " train.rerank=true gives the model what the baseline knows."
            figures = f"{own['mrr']:.4f} to {metrics['mrr']:.4f}"
            warn(f"the {name} baseline beats this model, with an MRR of {figures}.{hint}")


def _calibrate(catalogue: ModelCatalogue, evaluations: Mapping[Split, Evaluation]) -> None:
    """Fit the probabilities and add their metrics. A trained model is worth saving without them."""
    model, examples = catalogue.model, examples_in(catalogue)
    try:
        model.records[RECORD] = fit_calibration(catalogue, examples)
        measured = {split: calibration_metrics(catalogue, split, examples) for split in evaluations}
    except Exception as error:
        model.records.pop(RECORD, None)
        if model.world.size > 1 and isinstance(error, OSError | MemoryError | torch.OutOfMemoryError):
            raise  # The other processes may not have this error, and are waiting in a collective.
        warn(f"calibration failed, so the model gives scores but no probabilities: {error!r}")
        return
    for split, evaluation in evaluations.items():
        evaluation.metrics.update(measured[split])


def _worst_queries(graph: Graph, evaluation: Evaluation) -> list[dict[str, Any]]:
    def name(type: str, number: int) -> str:
        entities = graph.entities[type]
        return str(entities.table[entities.name_column or entities.id_column][number].as_py())

    rows = []
    for result in evaluation.results:
        pair = result.pair
        for row in np.argsort(-result.ranks, kind="stable")[:WORST_QUERIES]:
            h, r, t = result.triples[row].tolist()
            names = {"head": name(pair.head, h), "relation": pair.relations[r], "tail": name(pair.tail, t)}
            rows.append({"pair": pair.name, "side": result.side, **names, "rank": float(result.ranks[row])})
    return sorted(rows, key=lambda row: -row["rank"])[:WORST_QUERIES]
