"""What the columns of an entity table hold, and so which encoder can read them."""

from typing import NamedTuple

import numpy as np

from kglink.data.entities import Entities
from kglink.data.values import cells
from kglink.errors import InputError
from kglink.model.encoders.features.columns import FeatureColumn
from kglink.model.encoders.features.features import Features
from kglink.support.console import silenced

SAMPLE = 1000
SENTENCE = 4  # Cells with this many words on average are text, even if they repeat.


class Contents(NamedTuple):
    """The columns of `texts`, and the kinds of the `features`. Few texts have more `words` than that."""

    texts: list[str]
    features: dict[str, str]
    words: int

    def __bool__(self) -> bool:
        return bool(self.texts or self.features)


def contents_of(entities: Entities) -> Contents:
    """Leaves out the id, the columns that state links, and those that are the same for all entities."""
    rows = np.unique(np.linspace(0, len(entities) - 1, min(SAMPLE, len(entities))).astype(np.int64))
    sample, texts, features = entities.take(rows), [], {}
    for name in entities.columns:
        if name == entities.id_column or len(set(own := sample.texts([name]))) < 2:
            continue
        kind = _kind(entities, name)
        if kind is None or _is_text([cell for cell in own if not cells.is_missing(cell)], kind):
            texts.append(name)
        else:
            features[name] = kind
    words = [len(text.split()) for text in sample.texts(texts)] or [0]
    return Contents(texts, features, int(np.quantile(words, 0.9)))


def _kind(entities: Entities, name: str) -> str | None:
    """None if the column cannot be read as what most of its cells are, such as prices with one "ask us"."""
    try:
        with silenced():
            if (kind := FeatureColumn(name, [entities]).guess_kind()) in ("number", "vector"):
                Features({name: kind}).fit([entities])
    except InputError:
        return None
    return kind


def _is_text(present: list[str], kind: str) -> bool:
    """A category needs several entities to learn from. Commas may also stand in sentences."""
    if kind in ("number", "vector") or not present:
        return False
    is_long = np.mean([len(cell.split()) for cell in present]) >= SENTENCE
    if kind == "multi":
        return bool(is_long) and not any("|" in cell or cells.as_list(cell) for cell in present)
    return bool(is_long) or len(set(present)) > len(present) / 2
