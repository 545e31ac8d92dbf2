"""`train.rerank` in a run: fitting each pair's second stage, and saying what it added."""

from typing import Any, Literal, cast

from kglink.data.graph import Graph
from kglink.errors import InputError
from kglink.prediction.on_graph import fit_for_other_graphs
from kglink.prediction.pretrained import Pretrained
from kglink.ranking.catalogue import ModelCatalogue
from kglink.ranking.evidence.base import Evidence
from kglink.ranking.evidence.kinds import chosen_sources
from kglink.ranking.evidence.words.word_overlap import WordOverlap, has_fields
from kglink.ranking.matching.contest_fitting import fit_contest
from kglink.ranking.second_stage.learning import Report, fit_second_stage
from kglink.support.console import note, warn
from kglink.support.hashing import digest
from kglink.training.arguments import Reranking, TrainingArguments
from kglink.training.run.identity import arguments_of


def describe(settings: Reranking | Literal[False] | None, graph: Graph) -> dict[str, Any] | None:
    """JSON values that change when the stage must be fitted again."""
    if not settings:
        return None
    own = [arguments_of(choice) for choice in settings.evidence if isinstance(choice, Evidence)]
    # Runs of earlier releases are described without this key, and must not look changed.
    described = settings.model_dump(exclude=None if settings.other_graphs else {"other_graphs"})
    pairs = [
        p
        for p in graph.schema.pairs.values()
        if WordOverlap.kind in settings.evidence and has_fields(graph, p)
    ]
    if pairs:  # No encoder need read these columns, so a new one leaves the training as it is.
        described["columns"] = digest([graph.column_hashes(type) for p in pairs for type in (p.head, p.tail)])
    return described | ({"arguments": own} if own else {})


def fit_second_stages(catalogue: ModelCatalogue, args: TrainingArguments) -> dict[str, Any]:
    """Returns what `metrics.json` says of them under `train`. Collective."""
    if not args.rerank:
        return {}
    graph, reports = catalogue.graph, {}
    sources = chosen_sources(args.rerank.evidence, graph)
    has_validation = any(len(graph.triples(name, "valid")) for name in graph.schema.pairs)
    for name, pair in graph.schema.pairs.items():
        fit = fit_contest if pair.one_to_one else fit_second_stage
        reports[name] = fit(catalogue, pair, sources, args.rerank.shortlist, args.eval_sample)
        if pair.one_to_one:
            if not (reports[name]["kept"] or len(graph.triples(name, "train"))):
                reason = reports[name]["reason"]
                raise InputError(f"pairs.{name}: has no training matches, and nothing to match by: {reason}")
            reports[name]["measured"] = any(len(graph.triples(name, split)) for split in ("valid", "test"))
        # Other pairs are only there as evidence.
        if len(graph.triples(name, "valid")) or pair.one_to_one or not has_validation:
            (note if reports[name]["kept"] else warn)(_in_words(name, reports[name]))
    facts = {"rerank": describe(args.rerank, graph), "second_stage": reports}
    if args.rerank.other_graphs:
        model = cast(Pretrained, catalogue.model)
        model.portable, fitted = fit_for_other_graphs(
            model, args.rerank.evidence, args.rerank.shortlist, args.mix.link_counts
        )
        for name, report in fitted.items():
            note(f"trees of {name!r} for other graphs: without id vectors, the MRR is {report['mrr']:.4f}")
        facts["other_graphs"] = fitted
    return facts


def _in_words(pair: str, report: Report) -> str:
    shares = ", ".join(f"{name} {share:.0%}" for name, share in report.get("importance", {}).items())
    if "offers" in report:
        found = f"second stage of {pair!r}: {report['offers']:,} possible matches compete. Weight: {shares}."
        return found if report["measured"] else f"{found} Nothing was measured, as no match is held out."
    if "mrr" not in report:
        return f"the pair {pair!r} gets no second stage: {report['reason']}"
    change = f"{report['first_stage_mrr']:.4f} to {report['mrr']:.4f}"
    if not report["kept"]:
        return f"the pair {pair!r} gets no second stage: {report['reason']} (the MRR goes from {change})"
    return f"second stage of {pair!r}: out of fold, the shortlists' MRR goes from {change}. Gain: {shares}"
