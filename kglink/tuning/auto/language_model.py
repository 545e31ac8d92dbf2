"""The pretrained model that `auto` tries on texts, if it is at hand and fast enough."""

import time
from typing import NamedTuple

import numpy as np
import torch
from accelerate.utils import send_to_device
from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

from kglink.batching.collate import take
from kglink.data.entities import Entities
from kglink.data.graph import Graph
from kglink.distributed.world import World
from kglink.errors import InputError
from kglink.model.encoders.base import Encoder
from kglink.model.precision import autocast, fastest
from kglink.model.specs import from_config
from kglink.support.console import note, silenced
from kglink.tuning.auto.designs import Spec, text_encoder
from kglink.tuning.auto.survey import Survey

MODEL, WEIGHTS = "sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"
LOADING_SECONDS, ANSWER_SECONDS = 20, 5
TIMED_TEXTS, COUNTED_WORDS = 128, 2000


class Reading(NamedTuple):
    """The `seconds` that the model takes for all texts, and the most tokens that a type has for a word."""

    seconds: float
    tokens_a_word: float


def language_model() -> Spec:
    return {"kind": "transformer", "model": MODEL}


def reading_of(graph: Graph, survey: Survey, world: World, most: float) -> Reading | None:
    """None if it takes more than the `most` seconds, or the model cannot be had. Collective."""
    described = {type: own for type, own in survey.contents.items() if own.texts}
    if not described or most < LOADING_SECONDS:
        return None
    found = None
    if _is_at_hand():
        try:
            specs = {type: text_encoder(language_model(), own) for type, own in described.items()}
            each = [_time(spec, graph.entities[type], world) for type, spec in specs.items()]
            found = Reading(sum(own.seconds for own in each), max(own.tokens_a_word for own in each))
        except InputError as error:
            note(str(error))
    if None in (everywhere := world.gather_objects(found)):
        note(f"{MODEL} is neither cached nor can it be downloaded, so texts are read without it")
        return None
    if (slowest := max(everywhere)).seconds > most:
        note(f"{MODEL} would take {slowest.seconds:,.0f} s to read the texts, so they are read without it")
        return None
    return slowest


def _is_at_hand() -> bool:
    """Loading would retry for minutes on a machine without a network, so this asks the Hub once."""
    if isinstance(try_to_load_from_cache(MODEL, WEIGHTS), str):
        return True
    try:
        size = get_hf_file_metadata(hf_hub_url(MODEL, WEIGHTS), timeout=ANSWER_SECONDS).size
    except Exception:  # The Hub's client passes on the errors of whichever HTTP library it uses.
        return False
    note(f"downloading {MODEL} ({(size or 0) / 1e6:.0f} MB). With HF_HUB_OFFLINE=1, auto does without it.")
    return True


@torch.no_grad()
def _time(spec: Spec, entities: Entities, world: World) -> Reading:
    encoder = from_config(Encoder, spec, f"entities.{entities.type}.encoders")
    with silenced():
        encoder.fit([entities])
        encoder.build(dim := encoder.abilities.dim)
    sample = entities.take(np.linspace(0, len(entities) - 1, TIMED_TEXTS).astype(np.int64))
    inputs = send_to_device(take(encoder.prepare(sample), np.arange(TIMED_TEXTS)), world.device)
    laps = []
    for _ in range(2):
        start = time.monotonic()
        with autocast(world.device, fastest(world.device)):
            encoder.to(world.device).eval().checked_call(inputs, dim).vectors.cpu()
        laps.append(time.monotonic() - start)
    words = " ".join(sample.texts(encoder.columns)).split()[:COUNTED_WORDS]
    tokens = sum(len(encoder.tokenizer.tokenize(word[:100])) for word in words)
    return Reading(min(laps) / TIMED_TEXTS * len(entities) / world.size, tokens / max(len(words), 1))
