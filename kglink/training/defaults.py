"""The settings that a user left open, chosen from the graph's size and density and from the model."""

import math
from typing import Any

from kglink.batching.negatives import Count
from kglink.distributed.world import World
from kglink.errors import InputError, suggest
from kglink.model.encoders.embedding import Embedding
from kglink.model.encoders.text.ngrams import Ngrams
from kglink.model.encoders.text.transformer import Transformer
from kglink.model.link_model import LinkModel
from kglink.model.losses import Softmax
from kglink.model.precision import choose_precision
from kglink.training.arguments import TrainingArguments

# About the number of updates after which validation stops improving on graphs of up to a million triples.
STEPS, STEPS_FINE_TUNING = 2500, 300


def with_defaults(args: TrainingArguments, model: LinkModel, world: World) -> TrainingArguments:
    """A copy of `args` with nothing left open. No choice depends on the number of processes."""
    schema, args = model.schema, args.model_copy()
    triples, streams = model.training_triples or 0, model.training_triples is None
    if not (triples or streams):
        raise InputError("the graph has no training triples")
    if streams and args.decay != "none" and args.max_steps is None:
        raise InputError("train.decay: the length of a stream is unknown, so decay needs train.max_steps")
    fine_tuning = any(_is_fine_tuned(model, type) for type in schema.entities)

    args.precision = choose_precision(world.device, args.precision)
    args.negatives = args.negatives.model_copy(update=_for_negatives(args, model))
    if args.workers is None:
        args.workers = 2 if world.device.type == "cuda" else 0  # On a CPU they would take training's cores.
    if args.batch_size is None:
        args.batch_size = 128 if fine_tuning or (triples < 5000 and not streams) else 512
    if args.epochs is None:
        wanted = math.ceil((STEPS_FINE_TUNING if fine_tuning else STEPS) * args.batch_size / max(triples, 1))
        args.epochs = 1 if streams else min(max(wanted, 2), 10) if fine_tuning else min(max(wanted, 8), 60)
    n3, rate = _for_tables(model, triples)
    args.n3 = n3 if args.n3 is None else args.n3
    rates = {part: rate if given is None else given for part, given in args.learning_rate}
    args.learning_rate = args.learning_rate.model_copy(update=rates)
    if args.eval_epochs is None:
        args.eval_epochs = 1 if streams or fine_tuning else _epochs_between_validations(args, model)
    return args


def _for_tables(model: LinkModel, triples: int) -> tuple[float, float]:
    """The weight of N3, and Adagrad's learning rate.

    The fewer triples an entity has, the more its vector must be held back, and the further each of its few
    updates must move it. Large steps would drown what other encoders know of it already.
    """
    sparsity = min(2 * sum(model.schema.entities.values()) / triples, 1.0) if triples else 0.1
    n3, rate = 0.1 * sparsity**1.25, max(0.3 * sparsity**0.5, 0.05)
    return float(f"{n3:.2g}"), round(rate, 2) if _has_only_ids(model) else 0.05


def _for_negatives(args: TrainingArguments, model: LinkModel) -> dict[str, Any]:
    """Id vectors under a softmax rank best if they learn each query's distribution over all entities.

    With its training answers masked, a query's whole gradient goes to its likeliest other candidates, and
    those are the links that are missing.
    """
    whole = _has_only_ids(model) and all(isinstance(s.loss, Softmax) for _, s in model.each_scorer())
    given = args.negatives.model_dump(include={"mask", "weighted"}, exclude_none=True)
    return {"uniform": _uniform(args, model), "mask": not whole, "weighted": whole} | given


def _has_only_ids(model: LinkModel) -> bool:
    return all(isinstance(encoder, Embedding) for _, encoder in model.each_encoder())


def _is_fine_tuned(model: LinkModel, type: str) -> bool:
    return any(isinstance(e, Transformer) and not e.frozen for e in model.encoders[type].values())


def _uniform(args: TrainingArguments, model: LinkModel) -> dict[str, Count]:
    """A uniform negative costs an encoding, so a type gets fewer the dearer its encoders are."""
    given, types = args.negatives.uniform, model.schema.entities
    for type in given if isinstance(given, dict) else ():
        if type not in types:
            raise InputError(f"train.negatives.uniform.{type}: no such type. {suggest(type, types)}")
    counts: dict[str, Count] = {}
    for type, entities in types.items():
        counts[type] = args.negatives.uniform_count(type, entities)
        if args.negatives.uniform_for(type) == "auto":
            if _is_fine_tuned(model, type):
                counts[type] = 32
            elif any(isinstance(encoder, Ngrams) for encoder in model.encoders[type].values()):
                counts[type] = 256
    return counts


def _epochs_between_validations(args: TrainingArguments, model: LinkModel) -> int:
    """As many as it takes for training to compute twice the scores that one validation does."""
    trained = ranked = queries = 0
    for name, pair in model.schema.pairs.items():
        for side in pair.sides:
            type = pair.answer_type(side)
            entities, valid = model.schema.entities[type], len(model.graph.triples(name, "valid"))
            pool = min(args.negatives.uniform_count(type, entities) + (args.batch_size or 0), entities)
            trained += len(model.graph.triples(name, "train")) * pool
            ranked, queries = ranked + valid * entities, queries + valid
    sampled = min((args.eval_sample or queries) / max(queries, 1), 1)
    return max(math.ceil(2 * ranked * sampled / max(trained, 1)), 1)
