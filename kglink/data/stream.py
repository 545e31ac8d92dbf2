"""Training triples that are read as they are needed, and never stored."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from kglink.data.files.finding import find_files, is_files
from kglink.data.importing.diagnostics import Diagnostics
from kglink.data.importing.pairs.links import LinkReader
from kglink.data.importing.sources import PairSource
from kglink.data.importing.vocabulary import Numbering, Slot, Vocabulary
from kglink.data.store import Store
from kglink.schema import Pair
from kglink.support.console import warn
from kglink.support.hashing import digest

FINGERPRINT_TRIPLES = 10_000


@dataclass
class Stream:
    """The training triples of a pair with `streaming: true`, whose entities are in the store `folder`.

    `missing` says for each of its types what becomes of an id that is not there.
    """

    pair: Pair
    source: PairSource
    folder: Path
    missing: dict[str, str]
    _warned: bool = field(default=False, init=False)

    def chunks(self, start: int = 0) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        """Triples int32 [m, 3] and extras {name: [m]}, in the order of the source, from triple `start` on.

        Repeats stay. A weight is float32 and any other extra float64, as its values are not known in advance.
        """
        diagnostics = Diagnostics()
        reader = LinkReader(self.source, f"pairs.{self.pair.name}", self._numbering.ends, diagnostics)
        for links in reader.read("train"):
            triples, values = self._numbering(links, diagnostics)
            diagnostics.raise_errors()
            if start < len(triples):
                extras = {
                    name: values[start:, number].astype(np.float32 if name == "weight" else np.float64)
                    for number, name in enumerate(self.source.extras)
                }
                yield triples[start:].astype(np.int32), extras
            start = max(start - len(triples), 0)
        if not self._warned:
            self._warned = True
            for message in diagnostics.warnings:
                warn(message)

    @cached_property
    def fingerprint(self) -> str:
        """Tells streams apart without a full pass: by their first triples, and the sizes of their files."""
        rows = (row for triples, _ in self.chunks() for row in triples.tolist())
        table = self.source.files["train"]
        sizes = [path.stat().st_size for path in find_files(table)] if is_files(table) else []
        return digest(list(islice(rows, FINGERPRINT_TRIPLES)), sizes, self.source.extras)

    @cached_property
    def _numbering(self) -> Numbering:
        pair, entities, slots = self.pair, Store(self.folder).entities, {}
        for type, missing in self.missing.items():
            ids = Vocabulary(entities[type].ids.to_pylist())
            slots[type] = Slot.of_type(type, ids, missing, entities[type].id_column)
        return Numbering(pair.name, slots[pair.head], pair.relations, slots[pair.tail])

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_numbering"}
