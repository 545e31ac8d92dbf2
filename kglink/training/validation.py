"""Validation during a run: when it is due, which weights are the best, and when to stop early."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from accelerate.utils import send_to_device

from kglink.batching.collate import take
from kglink.distributed.sharded import Sharded
from kglink.errors import InputError
from kglink.evaluation.calibration.classification import classification_metrics, fit_classifier
from kglink.evaluation.calibration.weight_fitting import fit_score_weights
from kglink.evaluation.evaluator import Evaluation, evaluate
from kglink.evaluation.lists import lengths_in
from kglink.evaluation.metrics import Metric, look_up
from kglink.model.encoders.catalogue_pass import tokens_at_once
from kglink.model.precision import autocast
from kglink.model.saving import save_weights
from kglink.prediction.predictor import LinkPredictor
from kglink.ranking.catalogue import ModelCatalogue
from kglink.ranking.exact_scores import QUERY_CHUNK
from kglink.schema import Split
from kglink.training.run.state import State

CHECKED_TOKENS = 100_000


def held_out_splits(model: LinkPredictor) -> list[Split]:
    splits: list[Split] = ["valid", "test"]
    return [split for split in splits if any(len(model.graph.triples(p, split)) for p in model.schema.pairs)]


class Validation:
    def __init__(self, state: State, metrics: Sequence[Metric]) -> None:
        self.state, self.model, self.args, self.metrics = state, state.model, state.args, metrics
        self.splits = held_out_splits(state.model)
        lower_is_better = ["mean_rank", *(metric.key for metric in metrics if not metric.higher_is_better)]
        self.sign = -1 if self.args.monitor.rpartition(".")[2] in lower_is_better else 1

    @property
    def is_due(self) -> bool:
        progress = self.state.progress
        if self.args.eval_every:
            regular = progress.step % self.args.eval_every == 0
        else:
            regular = progress.position == 0 and progress.epoch % (self.args.eval_epochs or 1) == 0
        return "valid" in self.splits and (regular or self.state.is_over)

    def run(self) -> dict[str, Any]:
        """Evaluate, keep the weights if they are the best so far, and stop early if patience is up."""
        progress, checkpoints = self.state.progress, self.state.checkpoints
        metrics = self.evaluate(self.args.eval_sample).metrics
        value = look_up(metrics, self.args.monitor)
        if progress.best_value is None or self.sign * value > self.sign * progress.best_value:
            name = checkpoints.publish("best", progress.step, partial(save_weights, self.model, frozen=False))
            checkpoints.drop(progress.best)
            progress.best, progress.best_step = name, progress.step
            progress.best_value, progress.stale = value, 0
        else:
            progress.stale += 1
            progress.stopped_early |= self.args.patience is not None and progress.stale >= self.args.patience
        return metrics

    def evaluate(self, sample: int | None) -> Evaluation:
        """The model as it is now, with its scorers mixed."""
        self.state.align_buffers()
        with self.model.eval().catalogue() as catalogue:
            # The model does not keep these weights, or validation triples would reach mining through them.
            weights = fit_score_weights(catalogue, by_relation=self.args.mix.by_relation, sample=sample)
            return self._measure(catalogue.with_weights(weights), "valid", sample)

    def _measure(self, catalogue: ModelCatalogue, split: Split, sample: int | None) -> Evaluation:
        """The ranks, and of what takes a further pass only that which `monitor` names."""
        monitor = self.args.monitor
        lists = lengths_in(monitor)
        evaluation = evaluate(catalogue, split, sample=sample, metrics=self.metrics, lists=lists)
        if monitor.removeprefix("classification.") in ("auroc", "average_precision"):
            graph = catalogue.graph
            pairs = [
                pair for name, pair in graph.schema.pairs.items() if len(graph.false_triples(name, "valid"))
            ]
            fitted = {pair.name: own for pair in pairs if (own := fit_classifier(catalogue, pair))}
            if not (found := classification_metrics(catalogue, fitted, "valid")):
                raise InputError(
                    f"train.monitor: {monitor} needs validation triples, both true and false ones"
                )
            evaluation.metrics["classification"] = found
        return evaluation

    def sanity_check(self) -> None:
        """Evaluate a few queries, so that a failure shows before the first epoch and not after the last."""
        if self.splits:
            catalogue = ModelCatalogue(self.model.eval(), self.stand_ins())
            # A monitor such as `by_relation.NAME.mrr` needs a query of its group among those of a validation.
            is_of_group = self.args.monitor.startswith("by_")
            sample = self.args.eval_sample if is_of_group else 2 * QUERY_CHUNK
            metrics = self._measure(catalogue, self.splits[0], sample).metrics
            try:
                look_up(metrics, self.args.monitor)
            except InputError as error:
                if is_of_group and "sampled_from" in metrics:
                    hint = "If the sample has only missed that group, raise train.eval_sample."
                    raise InputError(f"{error} {hint}") from None
                raise

    @torch.no_grad()
    def stand_ins(self) -> dict[tuple[str, str], Sharded]:
        """Where a whole pass of a transformer is slow: encode its dearest block, and make up vectors."""
        model, world, stand_ins = self.model, self.model.world, {}
        for type, encoder in model.each_encoder():
            is_slow = encoder.abilities.backbone is not None
            costs = encoder.costs(model.inputs(type, encoder.name)) if is_slow else None
            if costs is not None and costs.sum() > CHECKED_TOKENS:
                rows = np.sort(costs.argsort()[-max(tokens_at_once(world.device) // int(costs.max()), 1) :])
                inputs = send_to_device(take(model.inputs(type, encoder.name), rows), world.device)
                with autocast(world.device, model.precision):
                    encoder.checked_call(inputs, model.dim)
                stand_ins[type, encoder.name] = Sharded.zeros(len(costs), (model.dim,), world)
                stand_ins[type, encoder.name].local.normal_(generator=torch.Generator(world.device))
        return stand_ins
