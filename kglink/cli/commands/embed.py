"""`kglink embed`."""

from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

import typer

from kglink.cli import options
from kglink.cli.loading import input_files, load
from kglink.cli.output.printing import print_line
from kglink.errors import InputError
from kglink.support.console import note


def embed(
    run: options.Run,
    type: Annotated[str | None, options.text("One entity type. By default all.")] = None,
    relation: options.Relation = None,
    pair: options.PairName = None,
    side: options.AskedSide = None,
    queries: options.Queries = None,
    format: Annotated[Literal["parquet", "npy"], typer.Option()] = "parquet",
    output: Annotated[Path | None, options.file("By default `vectors` in the run folder.", "DIR")] = None,
    entities: options.NewEntities = None,
    links: options.Links = None,
    custom: options.Custom = None,
) -> None:
    """Export entity vectors. With a relation or a pair: the queries and candidates of a vector search."""
    is_search = bool(relation or pair or side or queries)
    if type and is_search:
        raise InputError("--type: cannot go with --relation, --pair, --side or --queries")

    from kglink.cli.output.writing import check_output, files_of, write_vectors
    from kglink.prediction.export import Search, entity_blocks
    from kglink.prediction.requests.moment import at_moment
    from kglink.prediction.requests.reading import choose_pair, choose_side, every_query, read_requests

    inputs = input_files(queries, entities, links)
    model = load(run, custom, entities, links)
    folder = output or Path(run if Path(run).is_dir() else "", "vectors")
    if model.second_stages:
        note("These are the vectors of the first stage. They do not give the second stage's order.")
    with model.catalogue() as trained:
        catalogue = at_moment(trained)
        if is_search:
            chosen = choose_pair(model.schema, pair, relation)
            search = Search(catalogue, chosen, choose_side(chosen, side))
            if queries:
                asked = read_requests(model.graph, queries, whole=False, pair=chosen.name, relation=relation)
            else:
                asked = every_query(model.schema, chosen, relation, search.side)
            streams = {"queries": search.queries(asked), "candidates": search.candidates()}
            note(f"Search the candidates by the metric {search.metric}.")
        else:
            types = [type] if type else model.schema.entities
            streams = {quote(name, safe=" "): entity_blocks(catalogue, name) for name in types}
        paths = {name: folder / f"{name}.{format}" for name in streams}
        for file in (file for path in paths.values() for file in files_of(path)):
            check_output(file, inputs, [file.suffix])
        for name, blocks in streams.items():
            write_vectors(blocks, paths[name])
            for file in files_of(paths[name]):
                print_line(file)
