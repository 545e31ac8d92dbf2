"""N-Triples, N-Quads and Turtle. An IRI is an id, and a statement about a literal is no link."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyoxigraph import BlankNode, NamedNode, RdfFormat, parse

from kglink.data.tables.format import Request
from kglink.data.tables.readers.text import TextFile
from kglink.data.tables.table import Part, Rows

COLUMNS = ["subject", "predicate", "object"]
BATCH_ROWS = 10_000


def open_rdf(path: Path, request: Request, is_turtle: bool = False) -> Part:
    file = TextFile(path, request)
    # Each is the other syntax with a graph's name added, which is of no concern here.
    kind, syntax = ("Turtle", RdfFormat.TRIG) if is_turtle else ("N-Triples", RdfFormat.N_QUADS)

    def read(columns: list[str]) -> Iterator[Rows]:
        unlabelled: dict[str, str] = {}

        def id_of(term: NamedNode | BlankNode) -> str:
            # The parser gives Turtle's `[]` a random label, and the next reading must give the same graph.
            if is_turtle and isinstance(term, BlankNode) and re.fullmatch("[0-9a-f]{24,32}", term.value):
                return unlabelled.setdefault(term.value, f"_:{path.name}-{len(unlabelled) + 1}")
            if "<" in term.value:  # Being lenient, the parser reads on into the next statement.
                raise SyntaxError(f"the IRI {term.value[:80]!r} has no closing >")
            return str(term) if isinstance(term, BlankNode) else term.value

        literals = 0
        with file.open(kind) as text:
            # Published graphs have IRIs that are relative, or that break the rules in other ways.
            statements = enumerate(parse(text, syntax, lenient=True), 1)
            while batch := list(islice(statements, BATCH_ROWS)):
                links = {at: quad for at, quad in batch if isinstance(quad.object, NamedNode | BlankNode)}
                literals += len(batch) - len(links)
                cells = {name: [id_of(getattr(quad, name)) for quad in links.values()] for name in COLUMNS}
                yield Rows(pa.table(cells).select(columns), np.array(list(links)), str(path), "statement")
        if literals:
            file.notes.append(f"{path}: skipped {literals:,} statement(s) whose object is a literal")

    return Part(str(path), list(COLUMNS), read, notes=file.notes)
