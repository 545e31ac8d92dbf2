"""A catalogue for a graph with further entities or links."""

import numpy as np
import torch

from kglink.data.graph import Graph
from kglink.data.history.snapshot import History
from kglink.distributed.patched import Patch
from kglink.model.encoders.inputs import prepare_inputs
from kglink.ranking.catalogue import ModelCatalogue, Patches
from kglink.ranking.exact_scores import exact_arithmetic
from kglink.ranking.linked import encode_linked


@torch.no_grad()
def grown_catalogue(catalogue: ModelCatalogue, graph: Graph) -> ModelCatalogue:
    """Encodes only the new entities. The old catalogue and the model stay as they are. Collective."""
    model, old = catalogue.model, catalogue.graph.schema.entities
    new = {type: np.arange(old[type], count) for type, count in graph.schema.entities.items()}
    encoders = [(type, encoder) for type, encoder in model.each_encoder() if len(new[type])]
    read, linked = Patches(), Patches()
    for type, encoder in encoders:
        catalogue.of_encoder(type, encoder.name)  # Now, while the model still has the old entities' inputs.
        if not (encoder.abilities.by_id or encoder.abilities.reads_links):
            inputs = prepare_inputs(encoder, graph.entities[type].slice(old[type], len(new[type])))
            blocks = catalogue.encode(encoder, inputs, "fp32").blocks()
            read[type, encoder.name] = Patch(new[type], torch.cat([rows for _, rows in blocks]))
    grown = catalogue.with_patches(graph, read)
    with exact_arithmetic(model.world.device):
        for type, name in (
            (type, encoder.name) for type, encoder in encoders if encoder.abilities.reads_links
        ):
            linked[type, name] = Patch(
                new[type], encode_linked(model, graph, type, name, new[type], grown.vectors)
            )
    grown = grown.with_patches(graph, linked)
    grown.history, grown.changed, grown.shortlists = History(graph), {}, {}
    return grown
