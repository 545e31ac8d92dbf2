"""`kglink train`."""

from typing import TYPE_CHECKING

from kglink.cli.options import Overrides, Overwrite, Source
from kglink.cli.output.printing import print_metrics
from kglink.cli.process import join
from kglink.support.console import note, warn

if TYPE_CHECKING:
    from kglink.training.trainer import Trainer

CHECKED_TEXTS = 10_000
NO_VALIDATION = (
    "there are no validation triples, so the last model is kept and has no probabilities. "
    "A pair's `split: {valid: 0.05}` holds some out."
)


def train(source: Source, overrides: Overrides = None, overwrite: Overwrite = False) -> None:
    """Train, then evaluate the best model. The same command again resumes."""
    from kglink.build import build_graph, build_trainer
    from kglink.config import load_config

    config = load_config(source, overrides or ())
    # Before the processes join: an import can take longer than a collective may wait.
    graph = build_graph(config)
    join()
    train_and_report(build_trainer(config, graph, overwrite))


def train_and_report(trainer: "Trainer") -> None:
    from kglink.training.preflight import memory_estimate
    from kglink.training.preflight.text_checks import text_warnings

    world, graph = trainer.world, trainer.graph
    if world.is_main:
        report, args = graph.report(), trainer.args
        triples = sum(pair["train"] for pair in report["pairs"].values())
        note(f"{sum(report['entities'].values()):,} entities, {triples:,} stored training triples")
        for pair, first in graph.first_triples().items():
            if shown := ", ".join(f"{row!r:.300}" for row in first):
                note(f"{pair} begins with (head, relation, tail) = {shown}")
        for warning in report["warnings"] + text_warnings(trainer.model, CHECKED_TEXTS):
            warn(warning)
        is_matching = args.rerank and all(pair.one_to_one for pair in graph.schema.pairs.values())
        if not (is_matching or any(pair["valid"] for pair in report["pairs"].values())):
            warn(NO_VALIDATION)
        parts = memory_estimate.estimate(trainer.model, args, world.size)
        note(f"memory for each: {memory_estimate.summary(parts)}")
    metrics = trainer.train()
    for split in ("valid", "test"):
        if split in metrics:
            print_metrics(split, metrics[split], groups=("side", "pair", "seen"))
    if (run := metrics["train"])["best_step"] is not None:
        note(f"Validation was best at step {run['best_step']:,} of {run['steps']:,}; that model is kept.")
    note(f"The model, metrics.json and report.html are in {trainer.args.output}")
