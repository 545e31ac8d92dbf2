"""The models that are worth a trial on a graph: each is a choice of encoders and scorers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from kglink.config import Config
from kglink.data.graph import Graph
from kglink.model.encoders.contents import Contents
from kglink.tuning.auto.choices import Choice, choice
from kglink.tuning.auto.survey import Survey

Spec = dict[str, Any]
IDS: Spec = {"kind": "embedding"}
OTHER_IDS: Spec = {"kind": "embedding", "name": "beside_columns"}
NGRAMS: Spec = {"kind": "ngrams", "share": "text"}
MESSAGES: Spec = {"kind": "neighbours", "layers": 2, "fanout": [15, 5]}
MOSTLY, SOME = 0.5, 0.15  # Shares of unseen entities.
SPARSE = 10  # Links of an entity. With more, sampled neighbours cost much and add little to id vectors.


class Design(NamedTuple):
    """If it is `pretrained`, it has the frozen language model, which may be `fine_tuned` instead."""

    name: str
    choices: list[Choice]
    pretrained: bool = False
    fine_tuned: "Design | None" = None


def designs_for(config: Config, graph: Graph, survey: Survey, language_model: Spec | None) -> list[Design]:
    """The likeliest comes first, and a later one must do clearly better to take its place."""
    common = _sharing(config, survey)
    if not any(map(graph.stream, graph.schema.pairs)):  # Decay needs a length, which a stream lacks.
        common.append(choice("train.decay", "linear"))

    def completed(design: Design) -> Design:
        fine_tuned = design.fine_tuned and completed(design.fine_tuned)
        return design._replace(choices=design.choices + common, fine_tuned=fine_tuned)

    return list(map(completed, _designs(config, graph, survey, language_model)))


def _sharing(config: Config, survey: Survey) -> list[Choice]:
    """For the config's own `ngrams`. Only tables of one size can be shared."""
    choices = []
    for type in survey.contents if sum(bool(own.texts) for own in survey.contents.values()) > 1 else ():
        for number, spec in enumerate(config.entities[type].encoders if type in config.entities else ()):
            if spec.kind == "ngrams":
                label = f"text{getattr(spec, 'buckets', '')}"
                reason = "With shared weights, a word means the same in all tables."
                choices.append(Choice(("entities", type, "encoders", number, "share"), label, reason))
                break
    return choices


def _designs(config: Config, graph: Graph, survey: Survey, language_model: Spec | None) -> list[Design]:
    open_types = [type for type in graph.schema.entities if not _encoders_given(config, type)]
    contents = {type: own for type, own in survey.contents.items() if own and type in open_types}
    if not contents:
        return [Design("ids" if len(open_types) == len(graph.entities) else "as configured", [])]
    maker = _Maker(config, graph, survey, contents)
    readers = {"columns": NGRAMS}
    if language_model and any(own.texts for own in contents.values()):
        readers = {"pretrained text": language_model | {"frozen": True, "share": "text"}} | readers
    summed = [maker.summed(name, reader) for name, reader in readers.items()]
    if (unseen := max(survey.unseen[type] for type in contents)) >= MOSTLY or survey.is_matching:
        if summed[0].pretrained and not survey.is_matching:
            summed[0] = summed[0]._replace(fine_tuned=maker.fine_tuned(readers["pretrained text"]))
        return summed
    designs = [Design("ids", [])]
    if len(open_types) == len(graph.entities) and not _scorers_given(config):
        designs += [maker.apart(f"ids beside {name}", reader) for name, reader in readers.items()]
    if unseen >= SOME or len(designs) == 1:
        designs += summed[:1]
    links = 2 * sum(len(graph.triples(name, "train")) for name in graph.schema.pairs)
    linked = sum(np.count_nonzero(own.degree) for own in graph.entities.values())
    if 0 < links < SPARSE * linked and not _scorers_given(config):
        designs.append(maker.with_messages("messages over columns"))
    return designs


def text_encoder(reader: Spec, contents: Contents) -> Spec:
    """A word makes about one and a half tokens of a transformer, which also adds two of its own."""
    tokens = contents.words if reader["kind"] == "ngrams" else 1.5 * contents.words + 2
    return {**reader, "columns": contents.texts, "max_tokens": min(8 * int(tokens / 8 + 1), 128)}


class _Maker(NamedTuple):
    config: Config
    graph: Graph
    survey: Survey
    contents: Mapping[str, Contents]  # Of the types whose columns are to be read.

    def summed(self, name: str, reader: Spec) -> Design:
        """One vector for each entity. It has an id vector in it where most entities can learn one."""
        choices = []
        for type in self.contents:
            has_ids = self.survey.unseen[type] < MOSTLY and not self.survey.is_matching
            reason = f"In {self.survey.unseen[type]:.0%} of its held-out triples, this type is unseen, "
            reason += "so it has both id vectors and columns." if has_ids else "so only its columns can tell."
            choices.append(_encoders(type, [IDS] * has_ids + self._readers(type, reader), reason))
        return self._design(name, choices, reader)

    def apart(self, name: str, reader: Spec) -> Design:
        """A scorer on id vectors and one on columns. Their weights are fitted, so the second cannot harm."""
        choices, readers = [], {type: self._readers(type, reader) for type in self.contents}
        read = [pair for pair in self.survey.sought if pair.head in readers or pair.tail in readers]
        readers = {type: readers.get(type, [OTHER_IDS]) for pair in read for type in (pair.head, pair.tail)}
        for type, own in readers.items():
            choices.append(_encoders(type, [IDS, *own], "The first is for the scorer on id vectors."))
        for pair in self.graph.schema.pairs.values():
            scorers, reason = [{"encoders": ["embedding"]}], ""
            if pair in read:
                names = (spec.get("name") or spec["kind"] for spec in readers[pair.head] + readers[pair.tail])
                scorers.append({"encoders": list(dict.fromkeys(names))})
                reason = "Id vectors and columns learn apart. Their scores are mixed by fitted weights."
            if pair.head in readers or pair.tail in readers:
                choices += self._of_pair(pair.name, "scorers", scorers, reason)
        return self._design(name, choices, reader)

    def fine_tuned(self, reader: Spec) -> Design:
        design = self.summed("fine-tuned text", reader | {"frozen": False, "dropout": 0.0})
        settings = [
            choice("train.negatives.hard", 1, "The model's own best wrong answers teach it the most."),
            choice("train.mining.depth", 4),
            choice("train.learning_rate.transformer", 1e-4),
            choice("train.warmup", 15),
            choice("train.clip", 1.0),
        ]
        return design._replace(choices=design.choices + settings)

    def with_messages(self, name: str) -> Design:
        reason = "An entity's vector comes from its columns and from those of its neighbours."
        choices = [
            _encoders(type, [*self._readers(type, NGRAMS), MESSAGES], reason) for type in self.contents
        ]
        return self._design(name, choices, NGRAMS)

    def _readers(self, type: str, reader: Spec) -> list[Spec]:
        """In matching, the evidence compares the other columns better than a sum of their vectors could."""
        contents = self.contents[type]
        readers = [text_encoder(reader, contents)] if contents.texts else []
        if contents.features and not (self.survey.is_matching and readers):
            readers.append({"kind": "features", "columns": contents.features})
        return readers

    def _of_pair(self, name: str, key: str, value: Any, reason: str) -> list[Choice]:
        """A pair that follows from `edges` may have no entry in the config yet."""
        pair = self.graph.schema.pairs[name]
        ends = [Choice(("pairs", name, end), getattr(pair, end)) for end in ("head", "tail")]
        return [*ends, Choice(("pairs", name, key), value, reason)]

    def _design(self, name: str, choices: list[Choice], reader: Spec) -> Design:
        return Design(name, choices, reader is not NGRAMS)


def _encoders(type: str, specs: list[Spec], reason: str) -> Choice:
    return Choice(("entities", type, "encoders"), specs, reason)


def _encoders_given(config: Config, type: str) -> bool:
    return any(source.encoders for source in (config.entities.get(type), config.nodes) if source)


def _scorers_given(config: Config) -> bool:
    return any(own.scorers or own.only_scorer for own in [*config.pairs.values(), config.edges] if own)
