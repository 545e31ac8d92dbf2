"""Training triples that are read as they are needed, and never stored."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from kglink.data.importing.findings import Findings
from kglink.data.importing.pairs.links import read_links
from kglink.data.importing.pairs.numbering import Numbering, Slot
from kglink.data.importing.sources import PairSource
from kglink.data.importing.types.vocabulary import Vocabulary
from kglink.data.store import read_table
from kglink.data.tables.source_files import find_files, is_files
from kglink.errors import InputError
from kglink.schema import Pair
from kglink.support.console import warn
from kglink.support.hashing import digest

FINGERPRINT_TRIPLES = 10_000


@dataclass(frozen=True)
class End:
    """Where a stream finds the ids of a type, and what it does with one that is not there."""

    table: Path
    id_column: str
    missing: str


@dataclass
class Stream:
    """The training triples of a pair with `streaming: true`."""

    pair: Pair
    source: PairSource
    ends: dict[str, End]
    _warned: bool = field(default=False, init=False)

    def chunks(self, start: int = 0) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        """Triples int32 [m, 3] and extras {name: [m]}, in the order of the source, from triple `start` on.

        Repeats stay. A weight is float32 and any other extra float64, as its values are not known in advance.
        """
        findings = Findings()
        listed = {side: self._numbering.slots[side].vocabulary for side in ("head", "tail")}
        for links in read_links(self.source, "train", f"pairs.{self.pair.name}", listed, findings):
            triples, values = self._numbering(links, findings)
            if findings.errors:
                raise InputError("\n".join(findings.errors))
            if start < len(triples):
                extras = {
                    name: values[start:, number].astype(np.float32 if name == "weight" else np.float64)
                    for number, name in enumerate(self.source.extras)
                }
                yield triples[start:].astype(np.int32), extras
            start = max(start - len(triples), 0)
        if not self._warned:
            self._warned = True
            for message in findings.warnings:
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
        slots = {}
        for type, end in self.ends.items():
            ids = Vocabulary(read_table(end.table)[end.id_column].to_pylist())
            slots[type] = Slot.of_type(type, ids, end.missing, end.id_column)
        pair = self.pair
        relation = Slot.of_relations(f"pairs.{pair.name}", list(pair.relations))
        return Numbering(
            pair.name, {"head": slots[pair.head], "relation": relation, "tail": slots[pair.tail]}
        )

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_numbering"}
