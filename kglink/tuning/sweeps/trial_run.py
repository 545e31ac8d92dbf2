"""One trial: an ordinary run, which may be stopped early, and whose failure need not end the sweep."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kglink.build import build_trainer
from kglink.distributed.world import World
from kglink.errors import Diverged, InputError
from kglink.training.callbacks import Callback
from kglink.training.reporting.panels import records
from kglink.training.run.folder import HISTORY
from kglink.training.trainer import Trainer
from kglink.tuning.sweeps.ledger import Trial
from kglink.tuning.sweeps.plan import Plan


class EarlyTermination(Callback):
    """It reads the run's history and keeps nothing, so a resumed trial stops where it would have."""

    def __init__(self, plan: Plan, earlier: Sequence[Trial]) -> None:
        self.plan, self.earlier = plan, earlier

    def on_log(self, trainer: Trainer, record: dict[str, Any]) -> None:
        is_due = "valid" in record and trainer.world.is_main
        if is_due and self.is_poor(_curve(self.plan, trainer.args.output)):
            trainer.stop()

    def is_poor(self, curve: Sequence[float]) -> bool:
        rule, sign = self.plan.sweep.early_terminate, self.plan.criterion.sign
        own, *others = ([sign * value for value in one] for one in [curve, *(t.curve for t in self.earlier)])
        return rule is not None and rule.is_poor(own, others)


def run_trial(plan: Plan, trial: Trial, earlier: Sequence[Trial], world: World) -> Trial:
    """Returns the trial with its outcome, which is whole on the main process. Collective."""
    folder, termination = plan.folder / trial.name, EarlyTermination(plan, earlier)
    is_resumed = world.any(any(folder.glob("checkpoints/step-*")))
    try:
        config = plan.config_of(trial)
        graph = plan.graph_of(config)
        world.barrier()  # One process may have had to import the graph.
        trainer = build_trainer(config, graph)
        if plan.sweep.early_terminate:
            trainer.callbacks = [*trainer.callbacks, termination]
        metrics = trainer.train()
        value = plan.criterion.of(metrics["valid"])
    except Diverged as error:  # Its advice is for a single run.
        return trial.model_copy(update={"state": "diverged", "reason": str(error).partition(". ")[0]})
    except InputError as error:
        key, _, problem = str(error).partition(": ")
        if key == "train.monitor":
            raise InputError(f"the sweep's metric {plan.criterion.name}: {problem}") from None
        if is_resumed or key == "output":  # These settings did train, or could, so the fault is elsewhere.
            raise
        return trial.model_copy(update={"state": "refused", "reason": str(error)})
    if not math.isfinite(value):
        return trial.model_copy(update={"state": "diverged", "reason": f"{plan.criterion.name} is {value}"})
    facts, curve = metrics["train"], _curve(plan, folder) if world.is_main else []
    state = "stopped" if termination.is_poor(curve) and not _took_all_steps(trainer, facts) else "finished"
    outcome = {"state": state, "value": value, "curve": curve, "steps": facts["steps"]}
    return trial.model_copy(update=outcome | {"seconds": facts["seconds"]})


def _curve(plan: Plan, run: Path) -> list[float]:
    values = [plan.criterion.of(record["valid"]) for record in records(run / HISTORY) if "valid" in record]
    return list(filter(math.isfinite, values))


def _took_all_steps(trainer: Trainer, facts: dict[str, Any]) -> bool:
    args, triples = trainer.args, trainer.model.training_triples
    if args.max_steps is not None:
        return facts["steps"] >= args.max_steps
    return bool(triples and facts["triples"] >= triples * (args.epochs or 0))
