"""`kglink explain`."""

from typing import Annotated, Any

import typer

from kglink.cli import options
from kglink.cli.loading import load
from kglink.cli.output.printing import print_json, print_line, print_table

Row = dict[str, Any]


def explain(
    run: options.Run,
    head: Annotated[str, options.text("The head's id or name.")],
    tail: Annotated[str, options.text("The tail's id or name.")],
    relation: options.Relation = None,
    pair: options.PairName = None,
    side: options.AskedSide = None,
    paths: Annotated[int, typer.Option(min=0, help="The most paths to list.")] = 10,
    entities: options.NewEntities = None,
    links: options.Links = None,
    as_of: options.AsOf = None,
    custom: options.Custom = None,
    as_json: options.Json = False,
) -> None:
    """Say why a triple gets its score: the terms, the paths with their rules, and similar known answers."""
    model = load(run, custom, entities, links)
    found = model.explain(head, relation, tail, pair=pair, side=side, paths=paths, as_of=as_of)
    if as_json:
        print_json(found)
    else:
        _print(found, paths > 0)


def _print(found: Row, has_paths: bool) -> None:
    head, tail = (found.get(f"{end}_name") or found[end] for end in ("head", "tail"))
    print_table(["X", "relation", "Y", "score"], [[head, found["relation"], tail, found["score"]]])
    print_table(["term", "contribution"], sorted(found["terms"].items(), key=lambda term: -term[1]))
    if rows := [[_links(path), path["rule"], _record(path)] for path in found["paths"]]:
        print_table(["path", "rule", "right in training"], rows)
    elif has_paths:
        print_line("No short path in the training graph joins the two.")
    if rows := [[_links(answer), answer["similarity"]] for answer in found["similar_answers"]]:
        print_table([f"known links with a similar {found['side']}", "similarity"], rows)
    if rows := [[reason["source"], reason["text"], _links(reason)] for reason in found["reasons"]]:
        print_table(["source", "reason", "links"], rows)


def _links(row: Row) -> str:
    return "; ".join(" ".join(link) for link in row["names"])


def _record(path: Row) -> str:
    return f"{path['hits']:,} of {path['tries']:,}" + (" sampled" if path["sampled"] else "")
