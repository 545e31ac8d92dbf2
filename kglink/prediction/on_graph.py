"""A model on a graph with the same relations and other entities. See docs/other-graphs.md."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from torch import nn

from kglink.data.graph import Graph
from kglink.data.held_out import Rehearsal, rows_to_hold_out
from kglink.distributed.sharded import Sharded
from kglink.errors import InputError
from kglink.evaluation.calibration.probabilities import FEWEST_TRIPLES, fit_calibration
from kglink.evaluation.calibration.probabilities import RECORD as CALIBRATION
from kglink.evaluation.calibration.weight_fitting import fit_score_weights
from kglink.model.encoders.base import Encoder
from kglink.model.encoders.embedding import Embedding
from kglink.model.link_model import LinkModel
from kglink.prediction.pretrained import Portable, Pretrained
from kglink.ranking.catalogue import ModelCatalogue
from kglink.ranking.evidence.kinds import KINDS, portable_sources
from kglink.ranking.evidence.link_counts import LinkCounts
from kglink.ranking.evidence.paths import Paths
from kglink.ranking.score_weights import RECORD as MIX
from kglink.ranking.score_weights import ScoreWeights
from kglink.ranking.second_stage.learning import out_of_fold
from kglink.ranking.second_stage.rehearsals import MOST_ASKED, Unweighed, rehearsed_trees, some_of, weighed
from kglink.support.console import note, warn

SHORTLIST, MIXED_PATHS = 200, 3
HELD_OUT_SHARE, FEWEST_TO_REFIT = 0.1, 300
FITTED = "fitted"  # The record of which pairs were fitted, and with which settings.
Model = TypeVar("Model", bound=Pretrained)


def on_graph(model: Model, graph: Graph) -> Model:
    """A model for `graph`, whose pairs and relations are numbered as the model's. Collective.

    It shares the weights of `model`, which goes on answering for its own graph.
    """
    moved = _without_ids(model, graph)
    with moved.catalogue() as catalogue:
        _encode_columns(catalogue)  # A column that is missing shows before any fitting.
    if (portable := model.portable) is None:
        note(
            "this model was not fitted for other graphs, so that is done now, from its own graph. "
            "To save the result with it, repeat its run's command with train.rerank.other_graphs=true."
        )
        portable, _ = fit_for_other_graphs(model)
    (records, stages), moved.portable = portable, portable
    _check_pairs(moved, portable)
    refitted = _refitted(catalogue, portable)
    moved.records = {key: records[key] | refitted.records[key] for key in (MIX, CALIBRATION)}
    for name, stage in stages.items():
        sources = [
            source.carried_to(graph, model.world, graph.schema.pairs[name]) for source in stage.sources
        ]
        moved.second_stages[name] = replace(refitted.second_stages.get(name, stage), sources=sources)
    moved._catalogue = ModelCatalogue(moved, catalogue.encoded)
    return moved


def fit_for_other_graphs(
    model: Pretrained, evidence: Sequence[Any] = KINDS, size: int = SHORTLIST, link_counts: bool = True
) -> tuple[Portable, dict[str, dict[str, float]]]:
    """What the model needs there, learned from its own graph, and how each fitted pair did. Collective."""
    graph, world, unfitted = model.graph, model.world, portable_sources(evidence, model.graph)
    # Pairs without validation triples are only there as evidence, unless that is true of all.
    asked = [name for name in graph.schema.pairs if len(graph.triples(name, "valid")) >= FEWEST_TRIPLES]
    held_out = (
        {} if asked else {name: rows_to_hold_out(graph, name, HELD_OUT_SHARE) for name in graph.schema.pairs}
    )
    rehearsal = Rehearsal(graph, held_out, keeps_valid=True)
    asked = asked or [name for name, rows in held_out.items() if len(rows) >= FEWEST_TRIPLES]
    with model.catalogue() as catalogue:
        stages = {}
        for pair in map(graph.schema.pairs.__getitem__, asked):
            if trees := rehearsed_trees(catalogue, pair, unfitted, size):
                sources = [source.fit(rehearsal, world, pair) for source in unfitted]
                stages[pair.name] = Unweighed(size, sources, trees)
        tried = _fitted_to(rehearsal, catalogue, stages, link_counts)
    records, reports = tried.model.records, {}
    for name, pair in graph.schema.pairs.items():
        if name not in records[MIX] and not _reads_entities(model, name):
            paths = [Paths(MIXED_PATHS).fit(graph, world, pair), LinkCounts()]
            records[MIX][name] = ScoreWeights.unfitted(pair, model.scorers[name], paths).to_dict()
        if name in stages:
            first, second = out_of_fold(tried, pair, some_of(rehearsal.triples(name, "valid")))
            reports[name] = {"first_stage_mrr": first, "mrr": second}
        elif name in asked or not asked:
            warn(f"the pair {name!r} gets no trees for other graphs: it has too few links to learn from")
    records[FITTED] = {"pairs": asked, "link_counts": link_counts}
    return Portable(records, tried.second_stages), reports


def _check_pairs(moved: Pretrained, portable: Portable) -> None:
    """Without trees, rules or encoders that read columns, a pair has nothing to tell entities apart by."""
    blind = []
    for name in moved.schema.pairs:
        mix = portable.records[MIX].get(name)
        evidence = ScoreWeights.from_dict(mix).evidence if mix else ()
        has_rules = any(isinstance(source, Paths) and len(source.paths) for source in evidence)
        if not (name in portable.second_stages or has_rules or _reads_entities(moved, name)):
            blind.append(name)
    reason = "its training links gave no rule, and its vectors are those of the ids that it was trained on"
    if len(blind) == len(moved.schema.pairs):
        raise InputError(f"this model cannot answer on another graph: {reason}")
    for name in blind:
        warn(f"the pair {name!r} can only guess on another graph: {reason}")


def _refitted(catalogue: ModelCatalogue, portable: Portable) -> Portable:
    """How far to trust the encoders, judged by held-out links of the other graph, where it has enough.

    On the training graph they are flattered, as an encoder can learn an entity by heart from its text.
    """
    graph, fitted, held_out = catalogue.graph, portable.records[FITTED], {}
    for name in fitted["pairs"]:
        if _reads_entities(catalogue.model, name) and len(graph.triples(name, "train")) >= FEWEST_TO_REFIT:
            held_out[name] = rows_to_hold_out(graph, name, HELD_OUT_SHARE)
    if not (held_out := {name: rows for name, rows in held_out.items() if len(rows) >= FEWEST_TRIPLES}):
        return Portable({MIX: {}, CALIBRATION: {}}, {})
    rehearsal, stages = Rehearsal(graph, held_out), {}
    for name, stage in portable.second_stages.items():
        if name in held_out:
            pair = graph.schema.pairs[name]
            sources = [source.carried_to(rehearsal, catalogue.world, pair) for source in stage.sources]
            stages[name] = Unweighed(stage.size, sources, stage.trees)
    tried = _fitted_to(rehearsal, catalogue, stages, fitted["link_counts"]).model
    return Portable(tried.records, tried.second_stages)


def _fitted_to(
    rehearsal: Rehearsal, of_graph: ModelCatalogue, stages: Mapping[str, Unweighed], link_counts: bool
) -> ModelCatalogue:
    """Fit the mix, its weight beside the trees, and the probabilities to the held-out triples."""
    model = _without_ids(cast(Pretrained, of_graph.model), rehearsal)
    catalogue = ModelCatalogue(model, _encode_columns(of_graph))
    # Beside trees, a mix of the encoders alone adds most. Without encoders, paths are all that it has.
    has_paths = {name: not (name in stages and _reads_entities(model, name)) for name in model.scorers}
    asked = [name for name in model.scorers if len(rehearsal.triples(name, "valid")) >= FEWEST_TRIPLES]
    for paths in sorted({has_paths[name] for name in asked}):
        found = fit_score_weights(
            catalogue, paths=MIXED_PATHS * paths, link_counts=link_counts, sample=MOST_ASKED
        )
        catalogue.score_weights |= {name: own for name, own in found.items() if has_paths[name] == paths}
    for name, stage in stages.items():
        catalogue.second_stages[name] = weighed(stage, catalogue, rehearsal.schema.pairs[name])
    model.records[MIX] = {name: weights.to_dict() for name, weights in catalogue.score_weights.items()}
    model.records[CALIBRATION] = fit_calibration(catalogue)
    return catalogue


def _without_ids(model: Model, graph: Graph) -> Model:
    """The model on `graph`, with zeros for id vectors, and nothing that was fitted after training."""
    moved = copy.copy(model)
    moved._modules, moved._inputs, moved._catalogue = dict(model._modules), {}, None
    moved.records, moved.second_stages = {}, {}
    moved.encoders = {type: dict(named) for type, named in model.encoders.items()}
    for type, encoder in model.each_encoder():
        if _knows_numbers(encoder):
            zeros = moved.encoders[type][encoder.name] = Embedding(name=encoder.name)
            zeros.fit([graph.entities[type]])
            zeros.build(model.dim)
            zeros.table.allocate(model.world, seed=None)
    moved.parts = nn.ModuleList(part for _, part in (*moved.each_encoder(), *moved.each_scorer()))
    moved.use(graph)
    return moved.eval()


def _knows_numbers(encoder: Encoder) -> bool:
    """An encoder that prepares no inputs of its own is given the entities' numbers, and nothing else."""
    prepares = type(encoder).prepare is not Encoder.prepare
    return encoder.abilities.by_id or not (prepares or encoder.abilities.reads_links)


def _reads_entities(model: LinkModel, pair: str) -> bool:
    """Whether one of the pair's scorers can tell the entities at both ends apart, without id vectors."""
    return any(
        all(
            not all(_knows_numbers(model.encoders[type][name]) for name in names)
            for type, names in scorer.views.values()
        )
        for scorer in model.scorers[pair]
    )


def _encode_columns(catalogue: ModelCatalogue) -> dict[tuple[str, str], Sharded]:
    """The vectors of the encoders that read columns. Holding links out does not change them."""
    model = catalogue.model
    used = {(type, name): model.encoders[type][name] for type, name in model.used_encoders()}
    return {
        key: catalogue.of_encoder(*key)
        for key, encoder in used.items()
        if not (_knows_numbers(encoder) or encoder.abilities.reads_links)
    }
