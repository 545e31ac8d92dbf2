"""What a decoder says of given triples beyond their scores, from the token states of their entities."""

import numpy as np
import torch
from accelerate.utils import send_to_device
from torch import Tensor

from kglink.batching.collate import take
from kglink.errors import InputError
from kglink.model.encoders.base import Encoded
from kglink.model.encoders.inputs import join, prepare_inputs
from kglink.model.scorer import View
from kglink.ranking.catalogue import ModelCatalogue


@torch.no_grad()
def triple_outputs(catalogue: ModelCatalogue, pair: str, triples: np.ndarray) -> Tensor | None:
    """This process's triples [m, 3] -> the decoder's outputs [m, ...], or None for none. Collective."""
    schema = catalogue.graph.schema.pairs[pair]
    scorer = next((scorer for scorer in catalogue.scorers[pair] if scorer.decoder.has_outputs), None)
    if scorer is None:
        raise InputError(f"no decoder of the pair {pair!r} defines `outputs`")
    heads = _encode(catalogue, scorer.views[schema.head], triples[:, 0])
    tails = _encode(catalogue, scorer.views[schema.tail], triples[:, 2])
    relations = torch.tensor(triples[:, 1], dtype=torch.int64, device=catalogue.world.device)
    return scorer.decoder.outputs(heads, relations, tails) if len(triples) else None


def _encode(catalogue: ModelCatalogue, view: View, ids: np.ndarray) -> Encoded:
    """The catalogue's vectors, and the states of the first of the view's encoders that has any."""
    (type, names), model = view, catalogue.model
    vectors = catalogue.vectors(view).fetch(torch.tensor(ids, dtype=torch.int64))
    distinct, copies = np.unique(ids, return_inverse=True)
    encoders = [model.encoders[type][name] for name in names if len(ids)]
    for encoder in (encoder for encoder in encoders if encoder.abilities.states):
        runs = np.split(distinct, np.flatnonzero(np.diff(distinct) > 1) + 1)
        inputs = join([prepare_inputs(encoder, model.graph.entities[type].slice(r[0], len(r))) for r in runs])
        rows = send_to_device(take(inputs, np.arange(len(distinct))), vectors.device)
        encoded = encoder.checked_call(rows, model.dim)
        if encoded.states is not None:
            return encoded.at(torch.from_numpy(copies).to(vectors.device))._replace(vectors=vectors)
    return Encoded(vectors)
