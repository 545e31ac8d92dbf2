"""Entities that training never saw, which are known by their text and features alone."""

import pyarrow as pa

from kglink.errors import InputError
from kglink.model.link_model import LinkModel
from kglink.ranking.stage_files import compared_columns
from kglink.support.console import warn


def text_columns(model: LinkModel, type: str) -> list[str]:
    """One for each of the type's text encoders, and each that only `word_overlap` reads."""
    entities, found = model.graph.entities[type], list[str]()
    for encoder in model.encoders[type].values():
        if encoder.abilities.takes_text:
            columns = [entities.spell(encoder.aliases.get(name, name)) for name in encoder.columns]
            if not set(found) & set(columns):
                found.append(next((c for c in reversed(columns) if c != entities.id_column), columns[0]))
    encoded = {entities.spell(e.aliases.get(n, n)) for e in model.encoders[type].values() for n in e.columns}
    compared = compared_columns(model.second_stages, model.schema)[type]
    textual = [name for name in compared if entities.table[name].type in (pa.string(), pa.large_string())]
    return found + [name for name in textual if name not in encoded]


def table_of_text(model: LinkModel, type: str, text: str) -> pa.Table:
    """One entity, which has `text` in its `text_columns`. Its other cells are blank."""
    entities, cells = model.graph.entities[type], dict.fromkeys(text_columns(model, type), text)
    if not cells:
        raise InputError(f"text: no encoder of {type!r} reads text")
    if not text.strip():
        raise InputError("text: is empty")
    id = cells.get(entities.id_column, "?").strip()
    while entities.identify(pa.array([id]), by_name=False)[0] >= 0:
        id += "\u200b"  # Ids must differ, and this adds no word for an encoder that reads the id.
    cells[entities.id_column] = id
    blank = entities.table.schema
    return pa.table({f.name: [cells[f.name]] if f.name in cells else pa.nulls(1, f.type) for f in blank})


def check_readable(model: LinkModel, type: str) -> None:
    """Whether the model can make anything of a new entity of this type that has no links."""
    readers = {name for name, encoder in model.encoders[type].items() if not encoder.abilities.by_id}
    if not (readers or compared_columns(model.second_stages, model.schema)[type]):
        raise InputError(
            f"the type {type!r} has only an id embedding, so it cannot take new entities. Give it a text or "
            "features encoder, name them in links (--links, add_triples), or train on the larger graph with "
            "train.warm_start."
        )
    for pair, scorers in model.scorers.items():
        stages = {name: stage for name, stage in model.second_stages.items() if name == pair}
        if compared_columns(stages, model.schema)[type]:
            continue
        if type in scorers[0].views and not any(readers & set(scorer.views[type][1]) for scorer in scorers):
            warn(f"the pair {pair!r} knows {type!r} by id alone, so all new entities score alike in it")
