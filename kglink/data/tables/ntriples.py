"""N-Triples. An IRI is an id, less its angle brackets; a statement about a literal is no link."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from rdflib import BNode, URIRef
from rdflib.exceptions import ParserError
from rdflib.plugins.parsers.ntriples import DummySink, W3CNTriplesParser, r_literal, r_nodeid
from rdflib.term import Node

from kglink.data.tables.format import Request
from kglink.data.tables.table import Part, Rows
from kglink.data.tables.text import open_text
from kglink.errors import InputError

COLUMNS = ["subject", "predicate", "object"]


class _Sink(DummySink):
    def __init__(self) -> None:
        self.links: list[tuple[str, str, str]] = []
        self.literals = 0

    def triple(self, s: Node, p: Node, o: Node) -> None:
        if isinstance(o, URIRef | BNode):
            self.links.append((str(s), str(p), str(o)))
        else:
            self.literals += 1


class _Parser(W3CNTriplesParser):
    def nodeid(self, bnode_context: object = None) -> BNode | bool:  # type: ignore[override]
        """Keep a blank node's label. rdflib would make up a new one on each reading."""
        return self.peek("_") and BNode(self.eat(r_nodeid).group(0))

    def literal(self) -> bool:  # type: ignore[override]
        """Pass over a literal. rdflib would convert it, and log a traceback for each odd date."""
        return self.peek('"') and bool(self.eat(r_literal))


def open_ntriples(path: Path, request: Request) -> Part:
    file = open_text(path, request)

    def read(columns: list[str]) -> Iterator[Rows]:
        sink = _Sink()
        parser = _Parser(sink)
        for lines in file.lines():
            sink.links, numbers = [], []
            for text, number in zip(lines.texts.to_pylist(), lines.numbers.tolist(), strict=True):
                parser.line = text
                try:
                    parser.parseline()
                    "".join(
                        sink.links[-1] if sink.links else ""
                    ).encode()  # An escape may be half a character.
                except (ParserError, ValueError, OverflowError):
                    raise InputError(
                        f"{path}, line {number}: not an N-Triples statement: {text[:100]!r}"
                    ) from None
                if len(sink.links) > len(numbers):
                    numbers.append(number)
            cells = {name: [link[COLUMNS.index(name)] for link in sink.links] for name in columns}
            yield Rows(pa.table(cells), np.array(numbers, np.int64), str(path))
        if sink.literals:
            file.notes.append(f"{path}: skipped {sink.literals:,} statement(s) whose object is a literal")

    return Part(str(path), list(COLUMNS), read, notes=file.notes)
