"""The settings that a user left open, chosen from the graph's size and density and from the model."""

import math

import numpy as np

from kglink.batching.negatives import Count, Negatives
from kglink.data.echoes import missing_echoes
from kglink.data.entities import Entities
from kglink.errors import InputError, suggest
from kglink.model.link_model import LinkModel
from kglink.model.losses import Softmax
from kglink.training.arguments import Reranking, TrainingArguments
from kglink.training.run.automatic import Automatic

# About the number of updates after which validation stops improving on graphs of up to a million triples.
STEPS, STEPS_DECAYING, STEPS_FINE_TUNING = 2500, 2200, 300
UNIFORM_BESIDE_ANSWERS = 512  # For id vectors. Their pool also has the step's answers, about twice as many.
RATE_OF_COLUMNS = 0.05


def with_defaults(args: TrainingArguments, model: LinkModel, choose: Automatic) -> TrainingArguments:
    """A copy of `args` with nothing left open but the precision. The processes play no part in it."""
    args = args.model_copy()
    triples, streams = model.training_triples or 0, model.training_triples is None
    args = _for_matching(args, model, choose)
    if not (triples or streams or (args.rerank and any(p.one_to_one for p in model.schema.pairs.values()))):
        raise InputError("the graph has no training triples")
    # Rates that start higher and fall to 0 need fewer steps, but such a run is not the start of a longer one.
    # So it is done only where the user has no schedule in mind.
    given = [args.epochs, args.max_steps, args.learning_rate.tables, args.learning_rate.relations]
    is_open = _is_led_by_ids(model) and not streams and all(value is None for value in given)
    args.decay = choose("decay", args.decay, "linear" if is_open else "none")
    decays = is_open and args.decay != "none"
    if streams and args.decay != "none" and args.max_steps is None:
        raise InputError("train.decay: the length of a stream is unknown, so decay needs train.max_steps")
    fine_tuning = any(encoder.abilities.fine_tuned for _, encoder in model.each_encoder())

    args.negatives = _negatives(args, model, choose)
    is_small = fine_tuning or (triples < 5000 and not streams)
    args.batch_size = size = choose("batch_size", args.batch_size, 128 if is_small else 512)
    steps = STEPS_DECAYING if decays else STEPS
    steps, fewest, most = (STEPS_FINE_TUNING, 2, 10) if fine_tuning else (steps, 8, 60)
    epochs = 1 if streams else min(max(math.ceil(steps * size / max(triples, 1)), fewest), most)
    args.epochs = choose("epochs", args.epochs, epochs)
    n3, rate = _for_tables(model, triples, decays)
    args.n3 = choose("n3", args.n3, n3)
    # An update of an id vector counts several times over: by itself, and in each layer of messages.
    chosen = {"tables": round(rate / 4, 3)} if model.link_readers() and _is_led_by_ids(model) else {}
    rates = {
        part: choose(f"learning_rate.{part}", given, chosen.get(part, rate))
        for part, given in args.learning_rate
        if part != "words"
    }
    # The large steps of id vectors would drown what the words know. A run that began without this goes on so.
    has_words = any(e.abilities.table_rows and not e.abilities.by_id for _, e in model.each_encoder())
    is_apart = (
        has_words and _is_led_by_ids(model) and args.learning_rate.tables is None and not choose.is_resumed
    )
    rates["words"] = choose(
        "learning_rate.words", args.learning_rate.words, RATE_OF_COLUMNS if is_apart else None
    )
    args.learning_rate = args.learning_rate.model_copy(update=rates)
    between = 1 if streams or fine_tuning else _epochs_between_validations(args, model)
    args.eval_epochs = choose("eval_epochs", args.eval_epochs, between)
    return args


def _for_matching(args: TrainingArguments, model: LinkModel, choose: Automatic) -> TrainingArguments:
    """A `one_to_one` pair lives by its second stage, which needs no trained vectors."""
    matched = [pair.one_to_one for pair in model.schema.pairs.values()]
    if not any(matched):
        return args.model_copy(update={"rerank": args.rerank or None})
    args = args.model_copy(update={"rerank": Reranking() if args.rerank is None else args.rerank})
    has_only_ids = all(e.abilities.by_id or e.abilities.reads_links for _, e in model.each_encoder())
    if model.training_triples == 0:
        args.epochs, args.max_steps = 0, None
    elif len(matched) == 1 and has_only_ids and args.rerank and args.max_steps is None:
        args.epochs = choose("epochs", args.epochs, 0)  # The entities that seek a partner have no id vector.
    return args


def _for_tables(model: LinkModel, triples: int, decays: bool) -> tuple[float, float]:
    """The weight of N3, and Adagrad's learning rate.

    The fewer triples an entity has, the more its vector must be held back, and the further each of its few
    updates must move it. Where training triples echo each other and the sought ones do not, learning them
    by heart pays only in training.
    """
    linked = sum(map(_linked, model.graph.entities.values()))
    sparsity = min(2 * linked / triples, 1.0) if triples else 0.1
    n3, rate = 0.1 * sparsity**1.25, max(0.3 * sparsity**0.5, 0.05) * (1.5 if decays else 1)
    if _is_led_by_ids(model):
        n3 += 0.1 * missing_echoes(model.graph)
    return float(f"{n3:.2g}"), round(rate, 2) if _is_led_by_ids(model) else RATE_OF_COLUMNS


def _linked(entities: Entities) -> int:
    """A table may list many entities that have no link. Without one, a type has only those of the links."""
    return int(np.count_nonzero(entities.degree)) if entities.table.num_columns > 1 else len(entities)


def _negatives(args: TrainingArguments, model: LinkModel, choose: Automatic) -> Negatives:
    """Id vectors under a softmax rank best if they learn each query's distribution over all entities.

    With its training answers masked, a query's whole gradient goes to its likeliest other candidates, and
    those are the links that are missing.
    """
    whole = _is_led_by_ids(model) and all(isinstance(s.loss, Softmax) for _, s in model.each_scorer())
    most = UNIFORM_BESIDE_ANSWERS if whole and args.negatives.in_batch is True else None
    uniform = _uniform(args, model, choose, most)
    mask = choose("negatives.mask", args.negatives.mask, not whole)
    weighted = choose("negatives.weighted", args.negatives.weighted, whole)
    return args.negatives.model_copy(update={"uniform": uniform, "mask": mask, "weighted": weighted})


def _is_led_by_ids(model: LinkModel) -> bool:
    """Whether each pair that is validated has a scorer with id vectors on both sides.

    Further encoders and pairs then leave those vectors the settings that they learn best with. A fine-tuned
    transformer is the exception, as it affords too few steps and negatives for them.
    """
    has_ids = all(
        any(scorer.has_ids(model.encoders) for scorer in model.scorers[name]) for name in _validated(model)
    )
    return has_ids and not any(encoder.abilities.fine_tuned for _, encoder in model.each_encoder())


def _validated(model: LinkModel) -> list[str]:
    """The pairs that have validation triples, or else all."""
    return [name for name in model.scorers if len(model.graph.triples(name, "valid"))] or list(model.scorers)


def _uniform(
    args: TrainingArguments, model: LinkModel, choose: Automatic, most: int | None
) -> dict[str, Count]:
    """A uniform negative costs an encoding, so a type gets fewer the dearer its encoders are."""
    given, types = args.negatives.uniform, model.schema.entities
    for type in given if isinstance(given, dict) else ():
        if type not in types:
            raise InputError(f"train.negatives.uniform.{type}: no such type. {suggest(type, types)}")
    counts: dict[str, Count] = {}
    for type, entities in types.items():
        counts[type] = count = args.negatives.uniform_count(type, entities)
        if args.negatives.uniform_for(type) == "auto":
            limits = [encoder.abilities.negatives for encoder in model.encoders[type].values()]
            affordable = filter(None, [*limits, most if count < entities else None])
            counts[type] = choose(f"negatives.uniform.{type}", None, min(affordable, default=count))
    return counts


def _epochs_between_validations(args: TrainingArguments, model: LinkModel) -> int:
    """As many as it takes for training to compute five times the scores that one validation does."""
    trained = ranked = queries = 0
    for name, pair in model.schema.pairs.items():
        for side in pair.sides:
            type = pair.answer_type(side)
            entities, valid = model.schema.entities[type], len(model.graph.triples(name, "valid"))
            pool = min(args.negatives.uniform_count(type, entities) + (args.batch_size or 0), entities)
            trained += len(model.graph.triples(name, "train")) * pool
            ranked, queries = ranked + valid * entities, queries + valid
    sampled = min((args.eval_sample or queries) / max(queries, 1), 1)
    return max(math.ceil(5 * ranked * sampled / max(trained, 1)), 1)
