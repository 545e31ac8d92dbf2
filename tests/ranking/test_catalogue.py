"""A catalogue of one's own vectors and decoders."""

import numpy as np
import pyarrow as pa
import pytest
import torch

import kglink

ENTITIES, DIM = 200, 8


class Noisy(kglink.Dot):
    def candidates(self, vectors):
        return torch.nn.functional.dropout(vectors, 0.5, self.training)


@pytest.fixture(scope="module")
def graph():
    links = pa.table({"head": range(ENTITIES), "tail": np.roll(range(ENTITIES), 1)})
    return kglink.Graph.from_tables({"e": {}}, {"p": {"head": "e", "tail": "e", "file": links}})


def catalogue_of(graph, decoder, count=ENTITIES):
    rows = {"x": np.random.default_rng(0).normal(size=(count, DIM)).astype(np.float32)}
    vectors = kglink.encode_catalogue(lambda rows: rows["x"], rows, kglink.World())
    return kglink.Catalogue(graph, {"e": vectors}, {"p": decoder})


def test_a_decoder_in_training_mode_ranks_without_dropout_and_is_left_alone(graph):
    decoder = Noisy()
    decoder.build(2, DIM)
    found = kglink.evaluate(catalogue_of(graph, decoder)).metrics
    assert decoder.training
    assert found == kglink.evaluate(catalogue_of(graph, decoder.eval())).metrics


def test_vectors_must_be_those_of_all_entities(graph):
    with pytest.raises(kglink.InputError, match="201 vectors for the 200 entities of 'e'"):
        catalogue_of(graph, kglink.Dot(), ENTITIES + 1)
