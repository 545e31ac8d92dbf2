"""N-Triples. An IRI is an id, less its angle brackets; a statement about a literal is no link."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from rdflib.exceptions import ParserError
from rdflib.plugins.parsers.ntriples import DummySink, W3CNTriplesParser, r_literal, r_nodeid, unquote

from kglink.data.tables.format import Request
from kglink.data.tables.readers.text import open_text
from kglink.data.tables.table import Part, Rows
from kglink.errors import InputError

COLUMNS = ["subject", "predicate", "object"]
IRI = re.compile(r'<([^\x00-\x20<>"]+)>')


class _Sink(DummySink):
    def __init__(self) -> None:
        self.links: list[tuple[str, str, str]] = []
        self.literals = 0

    def triple(self, s: Any, p: Any, o: Any) -> None:
        if isinstance(o, str):
            self.links.append((s, p, o))
        else:
            self.literals += 1


class _Parser(W3CNTriplesParser):
    """rdflib's grammar with plain strings for terms. A method gives False where its term is not next."""

    def uriref(self) -> Any:
        """rdflib's own pattern lets an IRI without a scheme swallow the next one."""
        # An escape can be half a character, which only encoding it shows.
        return self.peek("<") and unquote(self.eat(IRI).group(1)).encode().decode()

    def nodeid(self, bnode_context: Any = None) -> Any:
        """Keep a blank node's label. rdflib would make up a new one on each reading."""
        return self.peek("_") and self.eat(r_nodeid).group(0)

    def literal(self) -> Any:
        """Pass over a literal. rdflib would convert it, and log a traceback for each odd date."""
        return self.peek('"') and bool(self.eat(r_literal))


def open_ntriples(path: Path, request: Request) -> Part:
    file = open_text(path, request)

    def read(columns: list[str]) -> Iterator[Rows]:
        sink = _Sink()
        parser = _Parser(sink)
        for lines in file.lines():
            sink.links = []
            numbers: list[int] = []
            for text, number in zip(lines.texts.to_pylist(), lines.numbers.tolist(), strict=True):
                parser.line = text
                try:
                    parser.parseline()
                except (ParserError, ValueError, OverflowError):
                    problem = f"not an N-Triples statement: {text[:100]!r}"
                    raise InputError(f"{path}, line {number}: {problem}") from None
                if len(sink.links) > len(numbers):
                    numbers.append(number)
            cells = {name: [link[COLUMNS.index(name)] for link in sink.links] for name in columns}
            yield Rows(pa.table(cells), np.array(numbers, np.int64), str(path))
        if sink.literals:
            file.notes.append(f"{path}: skipped {sink.literals:,} statement(s) whose object is a literal")

    return Part(str(path), list(COLUMNS), read, notes=file.notes)
