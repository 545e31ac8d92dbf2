"""What happens once before the loop: settle the defaults, make the weights and the sampler."""

import json
from typing import Any

from kglink.batching.sampler import Sampler
from kglink.data.graph import Graph
from kglink.distributed.launch_checks import OPTIONS, training_options
from kglink.distributed.world import World
from kglink.errors import InputError
from kglink.model.precision import Precision, fastest, is_fast
from kglink.model.saving import describe
from kglink.model.specs import import_object
from kglink.prediction.predictor import LinkPredictor
from kglink.support.console import note
from kglink.training.arguments import TrainingArguments, TrainSettings
from kglink.training.defaults import with_defaults
from kglink.training.run.automatic import Automatic
from kglink.training.run.kept_splits import keep_old_graph, warn_of_trained
from kglink.training.run.warm_start import WarmStart, keep_released_fit, restore_fitted


def fit_model(
    model: LinkPredictor, graph: Graph, args: TrainingArguments, world: World, choose: Automatic
) -> tuple[TrainingArguments, str]:
    """Fit the encoders, unless the model has been trained before.

    Returns `args` with nothing left open, and the words for what decided the precision.
    """
    args = _with_launcher_options(args, world)
    if not model.is_built:
        given = model.dim or None
        _fit_encoders(model, graph, args.seed, world, choose)
        model.dim = choose("dim", given, model.dim)
    elif model.graph is not graph:
        if graph.schema != model.schema or any(
            not e.ids.equals(model.graph.entities[t].ids) for t, e in graph.entities.items()
        ):
            raise InputError("the model was trained on other entities or relations; see train.warm_start")
        model.use(graph)
    for type, encoder in model.each_encoder():
        if encoder.abilities.by_id and encoder.abilities.table_rows != len(graph.entities[type]):
            raise InputError(f"entities were added to {type!r} after training; see train.warm_start")
    args = with_defaults(args, model, choose)
    if args.workers is None:
        args.workers = 2 if world.device.type == "cuda" else 0  # On a CPU they would take training's cores.
    precision, decided_by = _precision(args, world, choose)
    if "fp16" in world.gather_objects(precision) and precision != "fp16":
        precision, decided_by = "fp16", "another GPU"  # Gradients that are summed must have one loss scale.
    if precision != model.precision and any(encoder.lockstep for _, encoder in model.each_encoder()):
        raise InputError(f"train.precision: must be {model.precision}, in which FSDP has sharded this model")
    model.precision = args.precision = precision
    return args, decided_by


def _fit_encoders(model: LinkPredictor, graph: Graph, seed: int, world: World, choose: Automatic) -> None:
    """A run keeps the pooling and the prompts that its pretrained models began with. Collective.

    A run of the first release recorded none, as it took none from them.
    """
    leaders = {f"{key}.fitted": group[0][1] for key, group in model.sharing().items()}
    for key, encoder in leaders.items():
        encoder.fitted_before = choose.kept.get(key, {}) if choose.is_resumed else None
    model.fit(graph, seed)
    fitted = {key: e.fitted for key, e in leaders.items() if e.abilities.backbone is not None}
    if any(other != fitted for other in world.gather_objects(fitted)):
        raise InputError("the processes have different files of a pretrained model; give each the same copy")
    choose.kept |= fitted


def _with_launcher_options(args: TrainingArguments, world: World) -> TrainingArguments:
    args = args.model_copy()
    for key, value in training_options(world.size).items():
        default, given = TrainSettings.model_fields[key].default, getattr(args, key)
        if value <= 0 or (given not in (default, value) and value != default):
            raise InputError(f"--{OPTIONS[key]}: must be above 0, and agree with train.{key} (got {value})")
        if value != default:
            note(f"--{OPTIONS[key]} sets train.{key} to {value}")
            setattr(args, key, value)
    return args


def _precision(args: TrainingArguments, world: World, choose: Automatic) -> tuple[Precision, str]:
    launched, kept = world.accelerator.mixed_precision, choose.kept.get("precision")
    if args.precision != "auto":
        overrides = ", which overrides --mixed_precision" if launched not in ("no", args.precision) else ""
        precision, decided_by = args.precision, f"train.precision{overrides}"
    elif launched != "no":
        precision, decided_by = launched, "--mixed_precision"
    elif kept and is_fast(world.device, kept):
        precision, decided_by = kept, "train.precision=auto when the run began"
    else:
        precision, decided_by = fastest(world.device), "train.precision=auto for this hardware"
        choose.kept["precision"] = precision
    if precision == "fp16" and world.device.type != "cuda":
        raise InputError(f"{decided_by.partition(',')[0]}: fp16 needs a GPU; use bf16, or leave it out")
    return precision, decided_by


def make_weights(
    model: LinkPredictor, args: TrainingArguments, world: World, resuming: bool, released: bool = False
) -> None:
    """Random ones, or those of `train.warm_start`. When resuming, the checkpoint's replace them.

    `released` says that the first release wrote that checkpoint.
    """
    warm_start, fitted = None, args.output / "checkpoints" / "warm_start.json"
    model.records = {}  # Metrics and probabilities are those of the weights that are about to change.
    model.second_stages, model.portable = {}, None
    if model.is_built:
        if args.warm_start and not resuming:
            raise InputError("train.warm_start: needs a new model, and this one has weights already")
    else:
        if released:
            keep_released_fit(model, fitted, world)
        if resuming:
            restore_fitted(model, fitted)
        elif args.warm_start:
            warm_start = WarmStart(model, args.warm_start, world)
            warm_start.keep_fitted(fitted)
        elif world.is_main:
            fitted.unlink(missing_ok=True)
        if world.is_main and not resuming:
            keep_old_graph(warm_start.old.graph if warm_start else None, model.graph, args.output)
        model.build(args.seed)
    if not model.is_placed:
        model.place(world, args.seed)
    elif (model.world.size, model.world.device) != (world.size, world.device):
        raise InputError("to train a saved model on the launched processes, load it with distributed=True")
    if warm_start:
        warm_start.copy_weights()
        warn_of_trained(warm_start.old.graph, model.graph)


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
