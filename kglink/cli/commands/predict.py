"""`kglink predict`."""

from itertools import chain
from typing import Annotated, Any

import typer

from kglink.cli import options
from kglink.cli.loading import candidate_files, input_files, load
from kglink.cli.output.printing import print_line, print_table
from kglink.errors import InputError
from kglink.support.console import note

TOP_K = 10
TO_ASSIGN = "Here two queries may get the same answer. --assign gives each entity at most one partner."
TO_MATCH = (
    "An entity that has a known link may be offered a further one. "
    "If each has at most one partner, train with the pair's `one_to_one: true`, and use --assign."
)


def predict(
    run: options.Run,
    head: Annotated[str | None, options.text("Rank this id's or name's tails.")] = None,
    tail: Annotated[str | None, options.text("Rank this id's or name's heads.")] = None,
    text: Annotated[str | None, options.text("Ask for a new entity by its text.")] = None,
    queries: options.Queries = None,
    all_heads: Annotated[bool, typer.Option("--all-heads", help="Rank the tails of every head.")] = False,
    all_tails: Annotated[bool, typer.Option("--all-tails", help="Rank the heads of every tail.")] = False,
    assign: Annotated[
        bool, typer.Option("--assign", help="Give each entity of a one-to-one pair at most one partner.")
    ] = False,
    relation: options.Relation = None,
    pair: options.PairName = None,
    side: options.AskedSide = None,
    top_k: Annotated[int, typer.Option(min=1, help="The most answers to list for a query.")] = TOP_K,
    include_known: Annotated[bool, typer.Option("--include-known", help="List known links too.")] = False,
    hide: Annotated[
        str | None, options.file("Leave out only these splits' links, as in train,valid.", "SPLITS")
    ] = None,
    min_probability: Annotated[
        float | None, typer.Option(min=0, max=1, help="List no less likely answer, and maybe none.")
    ] = None,
    first_stage: Annotated[bool, typer.Option("--first-stage", help="Leave out the second stage.")] = False,
    candidates: options.Candidates = None,
    entities: options.NewEntities = None,
    graph: options.OtherGraph = None,
    links: options.Links = None,
    as_of: options.AsOf = None,
    index: options.UseIndex = False,
    custom: options.Custom = None,
    output: options.Output = None,
    as_json: options.Json = False,
) -> None:
    """Rank candidates for queries. With only a relation or a pair, list its most likely missing links."""
    modes = {"--head": head, "--tail": tail, "--text": text, "--queries": queries}
    flags = {"--all-heads": all_heads, "--all-tails": all_tails, "--assign": assign}
    modes |= {name: "" for name, flag in flags.items() if flag}
    if len(given := [name for name, value in modes.items() if value is not None]) > 1:
        raise InputError(f"give only one of {' and '.join(given)}. To score given triples, use kglink score.")
    if not (given or relation or pair):
        raise InputError("give --head, --tail, --text, --queries or --all-heads, or just a --relation")
    if side and text is None:
        raise InputError("--side: goes with --text only")
    others: dict[str, Any] = {"--top-k": top_k not in (1, TOP_K), "--first-stage": first_stage}
    others |= {"--candidates": candidates, "--as-of": as_of, "--graph": graph, "--index": index}
    if assign and (unused := [name for name, value in others.items() if value]):
        raise InputError(f"--assign: cannot go with {unused[0]}")

    import pyarrow as pa

    from kglink.cli.output.writing import check_output, write_rows
    from kglink.evaluation.calibration.matching import on_validation
    from kglink.evaluation.calibration.probabilities import RECORD, calibration_of
    from kglink.prediction.answers import OF_A_MATCH, OF_AN_ANSWER, Wanted, answer
    from kglink.prediction.assigning import assigned_rows, pair_to_assign
    from kglink.prediction.requests import reading
    from kglink.prediction.rows import no_rows
    from kglink.ranking.matching.contest import Contest

    check_output(output, input_files(queries, candidates, entities, links))
    wanted = Wanted(
        top_k, include_known, candidate_files(candidates), min_probability, first_stage, hide, as_of, index
    )
    model = load(run, custom, entities, links, graph)
    if assign:
        with model.catalogue() as catalogue:
            matches = assigned_rows(catalogue, pair_to_assign(model.schema, pair, relation), wanted)
        write_rows([matches], output, as_json)
        return

    nothing = no_rows(model.graph)
    contests = {
        name for name, stage in model.second_stages.items() if isinstance(stage, Contest) and not first_stage
    }
    if queries is not None or all_heads or all_tails:
        with model.catalogue() as catalogue:
            if queries is not None:
                asked = reading.read_requests(model.graph, queries, whole=False, pair=pair, relation=relation)
            else:
                chosen = reading.choose_pair(model.schema, pair, relation)
                side = reading.choose_side(chosen, "tail" if all_heads else "head")
                asked = reading.every_query(model.schema, chosen, relation, side)
                matcher = calibration_of(
                    catalogue.first_stage() if first_stage else catalogue, chosen.name
                ).get(side)
                if matcher and min_probability is not None:
                    note(on_validation(matcher, min_probability))
                if top_k == 1 and min_probability is not None:
                    note(TO_ASSIGN if chosen.one_to_one else TO_MATCH)
            tables = answer(catalogue, asked, wanted, loops=queries is not None)
            write_rows(chain(tables, [nothing]), output, as_json)
        if model.records.get(RECORD):
            note(OF_AN_ANSWER)
        if contests:
            note(f"{OF_A_MATCH} (in {', '.join(sorted(contests))})")
        return

    if text is not None:
        rows = model.predict_text(text, relation, pair=pair, side=side, **vars(wanted))
    elif given:
        rows = model.predict(head, relation, tail, pair=pair, **vars(wanted))
    else:
        rows = model.missing_links(relation, pair=pair, **vars(wanted))
    if output or as_json:
        write_rows([pa.Table.from_pylist(rows, nothing.schema)], output, as_json)
    else:
        _print(rows)
    if any(row["probability"] is not None for row in rows):
        (note if output or as_json else print_line)(
            OF_A_MATCH if rows[0]["pair"] in contests else OF_AN_ANSWER
        )


def _print(rows: list[dict[str, Any]]) -> None:
    if not rows:
        note("no candidate is left")
        return
    rows = [row | {end: "none" for end in ("head", "tail") if row[end] is None} for row in rows]
    columns = ["head", "head_name", "relation", "tail", "tail_name", "score", "probability"]
    columns = [name for name in columns if any(row.get(name) is not None for row in rows)]
    print_table([name.replace("_", " ") for name in columns], ([*map(row.get, columns)] for row in rows))
