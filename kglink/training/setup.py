"""What happens once before the loop: settle the defaults, make the weights and the sampler."""

import json
from pathlib import Path
from typing import Any

from kglink.batching.sampler import Sampler
from kglink.data.graph import Graph
from kglink.distributed.world import World
from kglink.errors import InputError
from kglink.model.encoders.embedding import Embedding
from kglink.model.saving import describe
from kglink.model.specs import import_object
from kglink.prediction.predictor import LinkPredictor
from kglink.training.arguments import TrainingArguments, TrainSettings
from kglink.training.defaults import with_defaults
from kglink.training.run.memory_estimate import check_fits, estimate
from kglink.training.run.warm_start import WarmStart, restore_fitted


def fit_model(model: LinkPredictor, graph: Graph, args: TrainingArguments, world: World) -> TrainingArguments:
    """Fit the encoders, unless the model has been trained before, and return `args` with its defaults."""
    if args.warm_start and Path(args.warm_start).resolve().is_relative_to(args.output.resolve()):
        raise InputError(
            f"train.warm_start: {args.warm_start} is in this run's `output`; choose another output"
        )
    if not model.is_built:
        model.fit(graph, args.seed)
    elif model.graph is not graph:
        if graph.schema != model.schema or any(
            not e.ids.equals(model.graph.entities[t].ids) for t, e in graph.entities.items()
        ):
            raise InputError("the model was trained on other entities or relations; see train.warm_start")
        model.use(graph)
    for type, encoder in model.each_encoder():
        if isinstance(encoder, Embedding) and encoder.fitted["count"] != len(graph.entities[type]):
            raise InputError(f"entities were added to {type!r} after training; see train.warm_start")
    args = with_defaults(args, model, world)
    if "fp16" in world.gather_objects(args.precision):
        args.precision = "fp16"  # GPUs may differ, and gradients that are summed must have one loss scale.
    if args.precision != model.precision and any(encoder.lockstep for _, encoder in model.each_encoder()):
        raise InputError(f"train.precision: must be {model.precision}, in which FSDP has sharded this model")
    model.precision = "fp32" if args.precision == "auto" else args.precision
    check_fits(estimate(model, args, world.size), world)
    return args


def make_weights(model: LinkPredictor, args: TrainingArguments, world: World, resuming: bool) -> None:
    """Random ones, or those of `train.warm_start`. When resuming, the checkpoint's replace them."""
    warm_start, fitted = None, args.output / "checkpoints" / "warm_start.json"
    model.records = {}  # Metrics and probabilities are those of the weights that are about to change.
    if model.is_built:
        if args.warm_start and not resuming:
            raise InputError("train.warm_start: needs a new model, and this one has weights already")
    else:
        if resuming:
            restore_fitted(model, fitted)
        elif args.warm_start:
            warm_start = WarmStart(model, args.warm_start, world)
            warm_start.keep_fitted(fitted)
        elif world.is_main:
            fitted.unlink(missing_ok=True)
        model.build(args.seed)
    if not model.is_placed:
        model.place(world, args.seed)
    elif (model.world.size, model.world.device) != (world.size, world.device):
        raise InputError("to train a saved model on the launched processes, load it with distributed=True")
    if warm_start:
        warm_start.copy_weights()


def make_sampler(model: LinkPredictor, args: TrainingArguments) -> Sampler:
    return Sampler(
        model.graph,
        args.batch_size or 1,
        rank=model.world.rank,
        processes=model.world.size,
        seed=args.seed,
        order=args.order,
        negatives=args.negatives,
        batch_tokens=args.batch_tokens,
        costs={type: model.costs(type) for type in model.schema.entities},
        divide=import_object(args.divide, "train.divide") if isinstance(args.divide, str) else args.divide,
    )


def resolved_config(
    model: LinkPredictor, args: TrainingArguments, given: dict[str, Any] | None
) -> dict[str, Any]:
    """The user's config, or else a description of the model, with every setting of training as it is used."""
    values = args.model_dump()
    train = {key: values[key] for key in TrainSettings.model_fields}
    rest = {"dim": model.dim, "train": train, "wandb": values["wandb"], "output": args.output.absolute()}
    return json.loads(json.dumps((given or describe(model)) | rest, default=_as_text))


def _as_text(value: Any) -> str:
    return f"{value.__module__}:{value.__qualname__}" if hasattr(value, "__qualname__") else str(value)
