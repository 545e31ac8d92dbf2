"""Random graphs and a random transformer, sized for the device."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch

import kglink
from kglink.distributed.sharded import Sharded

RELATIONS, DIM, UNIFORM, IN_BATCH, MAX_TOKENS = 16, 256, 1000, 500, 64
SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


class Sizes(NamedTuple):
    seconds: float  # Of each measurement.
    matrix: int
    entities: int
    triples: int
    queries: int
    batches: tuple[int, ...]
    texts: int
    text_batch: int
    bert: dict[str, int]  # What differs from BERT-base.


def sizes() -> Sizes:
    if not torch.cuda.is_available():
        bert = {"vocab_size": 100, "hidden_size": 24, "intermediate_size": 48, "num_hidden_layers": 1}
        return Sizes(0.1, 128, 2000, 8000, 200, (128,), 200, 16, bert)
    is_large = torch.cuda.get_device_properties(0).total_memory > 36 << 30
    return Sizes(3.0, 8192, 100_000, 4_000_000, 10_000, (8192, 65_536), 20_000, 512 if is_large else 64, {})


def random_triples(entities: int, count: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).integers(0, [entities, RELATIONS, entities], (count, 3))


def random_graph(entities: int, texts: list[str] | None = None, **splits: int) -> kglink.Graph:
    """`splits` has the number of triples of each split."""
    columns = {"id": np.arange(entities)} | ({"text": texts} if texts else {})
    pair: dict[str, Any] = {"head": "entity", "tail": "entity"}
    for seed, (split, count) in enumerate(splits.items()):
        pair[split] = pa.table([*random_triples(entities, count, seed).T], ["head", "relation", "tail"])
    return kglink.Graph.from_tables({"entity": pa.table(columns)}, {"links": pair})


def random_catalogue(graph: kglink.Graph, world: kglink.World) -> tuple[kglink.Catalogue, Sharded, Any]:
    """The same vectors and the same ComplEx on any device."""
    values = np.random.default_rng(0).standard_normal((len(graph.entities["entity"]), DIM), np.float32)
    values[1::10] = values[::10]  # These tie.
    vectors, decoder = kglink.encode_catalogue(lambda rows: rows["x"], {"x": values}, world), kglink.ComplEx()
    torch.manual_seed(0)
    decoder.build(2 * RELATIONS, DIM)
    torch.nn.init.normal_(decoder.relations)
    return kglink.Catalogue(graph, {"entity": vectors}, {"links": decoder}), vectors, decoder


def random_bert(folder: Path) -> tuple[Any, Any, list[str]]:
    """A saved model with its tokenizer, and texts of its words with a long tail of lengths."""
    from transformers import BertConfig, BertModel, BertTokenizer

    config, random = BertConfig(**sizes().bert), np.random.default_rng(0)
    words = np.array([f"w{number}" for number in range(config.vocab_size - len(SPECIAL_TOKENS))])
    tokenizer = BertTokenizer(vocab={word: n for n, word in enumerate([*SPECIAL_TOKENS, *words.tolist()])})
    model = BertModel(config)
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)
    lengths = random.lognormal(3.3, 0.5, sizes().texts).astype(int).clip(1, MAX_TOKENS - 2)
    return model, tokenizer, [" ".join(random.choice(words, length)) for length in lengths]
