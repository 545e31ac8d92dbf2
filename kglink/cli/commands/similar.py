"""`kglink similar`."""

from typing import Annotated

import typer

from kglink.cli import options
from kglink.cli.loading import load
from kglink.cli.output.printing import print_json, print_table


def similar(
    run: options.Run,
    id: Annotated[str, typer.Argument(callback=options.as_text, help="An entity's id or name.")],
    type: Annotated[str | None, options.text("Needed where several types have this id or name.")] = None,
    top_k: Annotated[int, typer.Option(min=1, help="The most entities to list.")] = 10,
    entities: options.NewEntities = None,
    links: options.Links = None,
    custom: options.Custom = None,
    as_json: options.Json = False,
) -> None:
    """List the entities of the same type whose vectors are nearest, by their cosine."""
    rows = load(run, custom, entities, links).similar(id, type, top_k=top_k)
    if as_json:
        for row in rows:
            print_json(row)
    else:
        columns = ["id", *(["name"] if any(row["name"] for row in rows) else []), "similarity"]
        print_table(columns, ([row[column] for column in columns] for row in rows))
