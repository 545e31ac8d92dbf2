"""About how much memory a run needs, so that one that cannot fit is refused before it starts."""

import copy
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from kglink.batching.neighbours.hops import types_within
from kglink.data.triples import StoredTriples
from kglink.distributed.launch_checks import uses_fsdp
from kglink.distributed.world import World
from kglink.errors import InputError
from kglink.evaluation.calibration.weight_fitting import listed_bytes
from kglink.model.encoders.base import Encoder
from kglink.model.link_model import LinkModel
from kglink.ranking.evidence.item_to_item import ITEMS
from kglink.ranking.evidence.kinds import reach_of_paths
from kglink.ranking.evidence.paths import most_bytes
from kglink.ranking.matching.offering import BYTES_TO_MATCH
from kglink.ranking.second_stage.learning import example_bytes
from kglink.training.arguments import TrainingArguments

BASE = 500 * 2**20  # Python and its libraries.
TRAINED = 20  # Bytes of a weight, its gradient, a copy of that in the reduction, and two moments.
NEIGHBOUR = 32  # Bytes of each number of a sampled entity: about eight copies of it and of its gradient.
GROUPS, OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")

REMEDIES = {
    "tables": "lower `dim` or `buckets`, or use more GPUs or machines",
    "entity vectors": "lower `dim`, or use more GPUs or machines",
    "decoders": "lower `dim`, or choose another `decoder`",
    "networks": "lower `dim` or `max_categories`, set `frozen` or `lora` on the transformer, or use FSDP",
    "candidates": "lower `dim` or train.negatives.uniform",
    "scores": "lower train.negatives.uniform or train.batch_size, or raise train.accumulation",
    "activations": "raise train.accumulation, or lower train.batch_size, train.batch_tokens or `max_tokens`",
    "neighbours": "lower `fanout`, `layers`, `dim`, train.negatives.uniform or train.batch_size",
    "paths": "lower train.mix.paths or train.eval_sample, or set train.mix.paths=0",
    "second stage": "lower train.rerank.shortlist or train.eval_sample, or list less train.rerank.evidence",
}


def estimate(model: LinkModel, args: TrainingArguments, processes: int) -> dict[str, float]:
    """The bytes of each part on one process. The model need only be fitted; nothing large is made."""
    encoders = [group[0][1] for group in model.sharing().values()]
    rows = sum(encoder.abilities.table_rows for encoder in encoders)
    encoded = sum(
        count * (len(model.encoders[type]) + 1)
        for type, count in model.schema.entities.items()
        if not all(encoder.abilities.by_id for encoder in model.encoders[type].values())
    )
    triples = min(count for count in (args.batch_size, model.training_triples) if count)
    pools = {
        type: min(args.negatives.uniform_count(type, count) + triples * (1 + args.negatives.hard), count)
        for type, count in model.schema.entities.items()
    }
    pool = max(pools[pair.answer_type(side)] for pair in model.schema.pairs.values() for side in pair.sides)
    pieces, sampled = processes * args.accumulation, _sampled(model, pools)
    return {
        "tables": 4 * rows * 2 * model.dim / processes,
        "entity vectors": 4 * encoded * model.dim / processes,
        "decoders": TRAINED * _decoder_numbers(model),
        "networks": sum(_network_bytes(encoder, model, processes) for encoder in encoders),
        "candidates": 24 * pool * model.dim,
        "scores": 12 * pool * triples / pieces,
        "activations": _activations(model, args, pools | sampled) / pieces,
        "neighbours": NEIGHBOUR * sum(sampled.values()) * model.dim / processes,
        "paths": _paths(model, args),
        "second stage": _second_stage(model, args),
    }


def check_fits(parts: dict[str, float], world: World) -> None:
    needed = sum(parts.values()) + BASE
    if world.device.type == "cuda":
        capacity, where = torch.cuda.get_device_properties(world.device).total_memory, "a GPU"
    else:
        capacity, where = _machine_memory(), "this machine"
        needed *= world.size_on_machine
    if needed > capacity:
        largest = max(parts, key=parts.__getitem__)
        raise InputError(
            f"this run needs about {size(needed)} of memory and {where} has {size(capacity)}. "
            f"Most of it is for {largest}: {REMEDIES[largest]}."
        )


def summary(parts: dict[str, float]) -> str:
    largest = [f"{name} {size(value)}" for name, value in parts.items() if value >= 2**20]
    return f"about {size(sum(parts.values()) + BASE)} ({', '.join([*largest, f'libraries {size(BASE)}'])})"


def size(count: float) -> str:
    return f"{count / 2**30:,.1f} GB" if count >= 2**30 else f"{count / 2**20:,.0f} MB"


def _network_bytes(encoder: Encoder, model: LinkModel, processes: int) -> float:
    trained, fixed = encoder.count_weights(model.dim)
    shards = processes if uses_fsdp() and encoder.abilities.fine_tuned else 1
    return (TRAINED * trained + 4 * fixed) / shards


def _decoder_numbers(model: LinkModel) -> float:
    numbers = 0.0
    for pair, scorer in model.each_scorer():
        decoder, relations = scorer.decoder, 2 * len(model.schema.pairs[pair].relations)
        try:
            if not model.is_built and type(decoder).__module__.startswith("kglink."):
                with torch.device("meta"), torch.random.fork_rng(devices=[]):
                    decoder = copy.deepcopy(decoder)
                    decoder.build(relations, model.dim)
            numbers += sum(weight.numel() for weight in decoder.parameters())
        except InputError:  # The real build reports that, with its key.
            pass
        except (RuntimeError, TypeError):  # More bytes than torch can count.
            numbers += 2.0**61
    return numbers


def _sampled(model: LinkModel, pools: dict[str, int]) -> dict[str, int]:
    """For each type that messages pass through, about how many of its entities a step attaches."""
    entities = model.schema.entities
    sampled: dict[str, int] = {}
    degree = 2 * len(StoredTriples(model.graph)) / sum(entities.values())
    for (type, _), reader in model.link_readers().items():
        types = types_within(model.schema, type, reader.layers)
        reached = pools[type] * math.prod(1 + min(most, degree) for most in reader.fanout)
        share = min(reached / sum(entities[name] for name in types), 1)
        for name in types:
            sampled[name] = max(sampled.get(name, pools[name]), int(share * entities[name]))
    return sampled


def _activations(model: LinkModel, args: TrainingArguments, pools: dict[str, int]) -> float:
    total, bytes_each = 0.0, 4 if args.precision == "fp32" else 2
    for type, encoder in model.each_encoder():
        if numbers := encoder.abilities.activations:
            sample = encoder.prepare(encoder.aliased(model.graph.entities[type].slice(0, 256)))
            tokens = pools[type] * float(encoder.costs(sample).mean())  # type: ignore[union-attr]
            total += min(tokens, args.batch_tokens or tokens) * numbers * bytes_each
    return total


def _paths(model: LinkModel, args: TrainingArguments) -> float:
    """Every process holds all links, its walks, and the candidates that the weights are fitted to."""
    if not args.mix.paths:
        return 0
    valid = max(len(model.graph.triples(pair, "valid")) for pair in model.schema.pairs)
    return most_bytes(model.training_triples or 0, args.mix.paths) + listed_bytes(valid, args.eval_sample)


def _second_stage(model: LinkModel, args: TrainingArguments) -> float:
    """Sorting the links, which is more than their mapped indexes take, and then the examples of the trees."""
    if not args.rerank:
        return 0
    if all(pair.one_to_one for pair in model.schema.pairs.values()):
        return BYTES_TO_MATCH * sum(model.schema.entities.values())
    valid = max(len(model.graph.triples(pair, "valid")) for pair in model.schema.pairs)
    items = min(max(model.schema.entities.values()), ITEMS)
    longest, walks = reach_of_paths(model.graph)
    of_sources = most_bytes(model.training_triples or 0, longest, 1 / walks) + 4 * 8 * items**2
    return of_sources + example_bytes(valid, args.eval_sample, args.rerank.shortlist)


def _machine_memory() -> int:
    """The least of the machine's memory and the limits of a container or a cluster's job."""
    limits = [psutil.virtual_memory().total]
    for path in _limit_files():
        with suppress(OSError, ValueError):  # Without a limit the file is missing, or says "max".
            limits.append(int(path.read_text(encoding="ascii")))
    return min(limits)


def _limit_files() -> Iterator[Path]:
    """Those of this process's control groups, of version 2 or 1, and of the groups above them."""
    for line in OWN_GROUPS.read_text(encoding="utf-8").splitlines() if OWN_GROUPS.exists() else ():
        _, controller, name = line.split(":", 2)
        if file := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller):
            group = Path(name.lstrip("/"))
            yield from (GROUPS / controller / folder / file for folder in (group, *group.parents))
