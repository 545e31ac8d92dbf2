"""The fitted stage of a `one_to_one` pair: all possible matches, with the odds that each has on its own."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kglink.data.graph import Graph
from kglink.data.store import read_array
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.evidence.base import Evidence
from kglink.ranking.evidence.words.word_overlap import WordOverlap
from kglink.ranking.matching import offering
from kglink.ranking.matching.competition import Offers, compete
from kglink.ranking.matching.odds import logits_of
from kglink.ranking.second_stage.stage import SecondStage, load_stage, save_stage
from kglink.schema import Pair
from kglink.support.files import read_json, write_json

FILE, ARRAYS = "contest.json", ("heads", "tails", "logits")
FIRST_SLOPE = 12.0  # Before anything is learned, the log-odds rise so much from no likeness to full likeness.
TAKEN = -60.0  # What it adds to an offer's log-odds that one of its ends has another partner.


class Blend(NamedTuple):
    """How the log-odds from words and the model's score add up, and whether the model brings offers."""

    words: float
    model: float
    constant: float
    proposes: bool


@dataclass(frozen=True, eq=False)
class Contest:
    """`offers` and their `logits [e]` are those of the first `sizes` heads and tails, which it was fitted to.

    `weights` turn the features of `words` into log-odds. With a `blend`, the score of the first stage or of
    `trees` counts too. `bonus` is what the overlap of the two tables adds to every offer.
    """

    size: int
    sizes: tuple[int, int]
    words: WordOverlap | None
    weights: np.ndarray
    offers: Offers
    logits: np.ndarray
    bonus: float = 0.0
    blend: Blend | None = None
    trees: SecondStage | None = None
    # The heads and tails from these numbers on only ask. They neither take a partner nor mind a taken one.
    visitors: tuple[int, int] | None = None

    @property
    def sources(self) -> list[Evidence]:
        return [*filter(None, [self.words]), *(self.trees.sources if self.trees else ())]

    def for_texts(self, graph: Graph, pair: Pair) -> "Contest":
        """For entities that come after the graph's, and are only a text.

        It may describe an entity that is there already. And the learned weights are those of whole rows.
        """
        weights = first_weights(self.words) if self.words else self.weights
        return replace(self, weights=weights, visitors=sizes_of(graph, pair))

    def offered(self, catalogue: Catalogue, pair: Pair) -> tuple[Offers, np.ndarray]:
        """The offers and their logits in the catalogue's graph, which may have grown since. Collective."""
        graph, offers, logits = catalogue.graph, self.offers, self.logits
        if sizes_of(graph, pair) != self.sizes:
            new = Offers.distinct(np.empty(0, int), np.empty(0, int))
            if self.words:
                new = offering.offers_by_words(catalogue, pair, self.words, self.sizes)
            if self.blend and self.blend.proposes:
                new |= offering.offers_by_model(catalogue, pair, self.trees, self.sizes)
            order = np.concatenate([offers.keys, new.keys]).argsort()
            logits = np.concatenate(
                [logits, sum(self.terms(catalogue, pair, new).values())], dtype=np.float32
            )
            offers, logits = (
                Offers(*map(np.concatenate, zip(offers, new, strict=True))).take(order),
                logits[order],
            )
        is_open = ~graph.known(pair.name, "tail", "false").contains(
            offers.heads, 0 * offers.heads, offers.tails
        )
        return offers.take(is_open), logits[is_open]

    def terms(self, catalogue: Catalogue, pair: Pair, offers: Offers) -> dict[str, np.ndarray]:
        """What the words and the model add [e] to the logits of some offers. Collective."""
        blend, terms = self.blend or Blend(1, 0, 0, False), {}
        if self.words:
            features = offering.features_of(catalogue, pair, self.words, offers)
            terms[self.words.kind] = blend.words * logits_of(features, self.weights)
        if self.blend:
            scores = offering.model_scores(catalogue, pair, self.trees, offers)
            terms["trees" if self.trees else "first_stage"] = blend.model * scores + blend.constant
        return terms

    def standing(self, offers: Offers, logits: np.ndarray, taken: Offers) -> np.ndarray:
        """The log-odds [e] of the offers in competition, once the `taken` matches are settled."""
        if self.visitors:
            free, bonus = (offers.heads >= self.visitors[0]) | (offers.tails >= self.visitors[1]), 0.0
        else:
            free, bonus = offers.are_free(taken), self.bonus
        found = logits.astype(np.float64) + TAKEN
        found[free] = compete(offers.take(free), logits[free].astype(np.float64) + bonus)
        return found

    def save(self, folder: Path) -> None:
        for name, array in zip(ARRAYS, (*self.offers, self.logits), strict=True):
            np.save(folder / f"{name}.npy", array)
        if self.trees:
            save_stage(self.trees, folder)
        values = {"size": self.size, "sizes": self.sizes, "words": self.words and self.words.save()}
        values |= {"weights": self.weights.tolist(), "bonus": self.bonus, "blend": self.blend}
        write_json(folder / FILE, values | {"trees": self.trees is not None})

    @classmethod
    def load(cls, folder: Path, custom: Any) -> "Contest":
        saved = read_json(folder / FILE)
        heads, tails, logits = (read_array(folder / f"{name}.npy") for name in ARRAYS)
        return cls(
            size=saved["size"],
            sizes=tuple(saved["sizes"]),
            words=saved["words"] and WordOverlap.load(saved["words"]),
            weights=np.array(saved["weights"]),
            offers=Offers(heads, tails),
            logits=logits,
            bonus=saved["bonus"],
            blend=saved["blend"] and Blend(*saved["blend"]),
            trees=load_stage(folder, custom) if saved["trees"] else None,
        )


def first_weights(words: WordOverlap) -> np.ndarray:
    """[f + 1]: mostly the cosines of all text, and those of the columns."""
    shares = {"all_text.grams.cosine": 2.0, "all_text.words.cosine": 1.0, "all_text.codes.cosine": 1.0}
    of_columns = [name for name in words.names if name.endswith(".grams.cosine") and name not in shares]
    shares |= {name: 2 / len(of_columns) for name in of_columns}
    weights = np.array([shares.get(name, 0) for name in words.names])
    return FIRST_SLOPE * np.append(weights / weights.sum(), -0.5)


def contest_of(catalogue: Catalogue, pair: str) -> Contest | None:
    stage = catalogue.second_stages.get(pair)
    return stage if isinstance(stage, Contest) else None


def sizes_of(graph: Graph, pair: Pair) -> tuple[int, int]:
    return graph.schema.entities[pair.head], graph.schema.entities[pair.tail]


def matches_in(pair: Pair, *triples: np.ndarray) -> Offers:
    """Some triples [n, 3] as matches. A symmetric one is there in both directions."""
    heads, _, tails = pair.both_ways(np.concatenate([np.empty((0, 3), np.int64), *triples])).T
    return Offers.distinct(heads, tails)
