"""One way to score a pair: some of its types' encoders, a decoder, and the loss that trains them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kglink.errors import InputError, suggest
from kglink.model.decoders.base import Decoder
from kglink.model.decoders.complex import ComplEx
from kglink.model.decoders.dot import Dot
from kglink.model.decoders.mlp import MLP
from kglink.model.encoders.text.queries import NamedEncoders, Query
from kglink.model.losses import Loss, Softmax
from kglink.schema import Pair, Side

# A type, and the names of those of its encoders whose vectors are summed.
View = tuple[str, tuple[str, ...]]


class Scorer(nn.Module):
    """A pair's score is the sum of its scorers' scores, each times its `weight`. Each has its own loss.

    A `weight` that is left out is fitted on validation data. With `query`, a transformer reads each query's
    relation together with its entity.

    `encoders` names the encoders to use, by default all. With `normalize`, queries and candidates have length
    1. Scores are divided by `temperature`. What is left out depends on whether both types have id vectors:
    ComplEx if so, else a cosine at temperature 0.05, as text encoders are pretrained for.
    """

    def __init__(
        self,
        decoder: Decoder | None = None,
        *,
        encoders: Sequence[str] | None = None,
        loss: Loss | None = None,
        normalize: bool | None = None,
        temperature: float | None = None,
        learn_temperature: bool = False,
        weight: float | None = None,
        query: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        if temperature is not None and temperature <= 0:
            raise InputError(f"temperature: must be above 0 (got {temperature})")
        self.decoder: Any = decoder
        self.loss = loss or Softmax()
        self.encoders = None if encoders is None else list(encoders)
        self.normalize, self.weight = normalize, weight
        self.temperature: Any = temperature
        self.learn_temperature = learn_temperature
        self.log_sharpness = nn.Parameter(torch.zeros(())) if learn_temperature else None
        self.query = None if query is None else Query.parse(query, "query")

    def choose(self, pair: Pair, encoders: NamedEncoders) -> None:
        """Settle the defaults, given the encoders of each type by name."""
        known = [*encoders[pair.head], *encoders[pair.tail]]
        for name in self.encoders or ():
            if name not in known:
                hint = suggest(name, known)
                raise InputError(f"encoders: no encoder of this pair is named {name!r}. {hint}")
        if self.query:
            self.query.check(pair, encoders)
        self.views: dict[str, View] = {}
        for type in (pair.head, pair.tail):
            names = tuple(name for name in encoders[type] if self.encoders is None or name in self.encoders)
            if not names:
                raise InputError(f"encoders: none is of the type {type!r}, which has {list(encoders[type])}")
            self.views[type] = (type, names)
        by_ids = self.has_ids(encoders)
        if self.decoder is None:
            plain = self.query or (len(pair.relations) == 1 and pair.head != pair.tail)
            self.decoder = ComplEx() if by_ids else Dot() if plain else MLP()
        if self.normalize is None:
            self.normalize = not by_ids
        self.bind(pair)

    def has_ids(self, encoders: NamedEncoders) -> bool:
        """Whether it has id vectors on both sides."""
        return all(any(encoders[t][n].abilities.by_id for n in names) for t, names in self.views.values())

    def bind(self, pair: Pair) -> None:
        self.temperature = self.temperature or (0.05 if self.normalize else 1.0)
        inverses = pair.directed(np.arange(len(pair.relations)), "head")
        self.inverses: Tensor
        self.register_buffer("inverses", torch.tensor(inverses), persistent=False)

    def directed(self, relations: Tensor, side: Side) -> Tensor:
        """The decoder's numbers [m] for `relations [m]`, in queries that ask for `side`."""
        return relations if side == "tail" else self.inverses[relations]

    def queries(self, given: Tensor, relations: Tensor, side: Side) -> Tensor:
        """given [m, dim], relations [m] -> [m, width]."""
        return self._scaled(self.decoder.queries(given, self.directed(relations, side)))

    def candidates(self, vectors: Tensor) -> Tensor:
        """vectors [n, dim] -> [n, width]."""
        return self._scaled(self.decoder.candidates(vectors))

    def score(self, queries: Tensor, candidates: Tensor) -> Tensor:
        """queries [m, width], candidates [n, width] -> [m, n]."""
        return self.tempered(self.decoder.score(queries, candidates))

    def score_each(self, queries: Tensor, candidates: Tensor) -> Tensor:
        """queries [m, width], candidates [m, width] -> [m]."""
        return self.tempered(self.decoder.score_each(queries, candidates))

    def _scaled(self, vectors: Tensor) -> Tensor:
        # A floor on the length keeps the gradient of a zero vector, such as an empty text's, in bounds.
        return F.normalize(vectors, dim=-1, eps=1e-3) if self.normalize else vectors

    def tempered(self, scores: Tensor) -> Tensor:
        if self.log_sharpness is not None:
            return scores * (self.log_sharpness.exp() / self.temperature)
        return scores if self.temperature == 1 else scores / self.temperature
