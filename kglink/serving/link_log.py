"""The links that `/links` has acknowledged, in a JSON Lines file that `--links` reads too."""

import fcntl
import json
import os
from pathlib import Path

from kglink.data.additions.spelling import spelled_links
from kglink.errors import InputError, KglinkError, under
from kglink.model.integrity import reading
from kglink.prediction.predictor import LinkPredictor, Row
from kglink.serving.bodies import Links
from kglink.serving.questions import rows_of
from kglink.support.files import sync, writing


class NotWritten(KglinkError):
    """The disk did not take the links, so they were not added."""


class LinkLog:
    """A line counts once it has its line break. Only one server at a time may have it open for writing."""

    def __init__(self, path: Path, is_writable: bool) -> None:
        self.path, self.file = path, None
        if is_writable:
            with writing(path):
                self.file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
                sync(path.parent)
            try:
                fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"{path}: another server is adding links to it") from None
        with reading(path):
            content = path.read_bytes() if path.exists() else b""
        *lines, last = content.split(b"\n")
        self._size, self._whole, self._lacking = len(content), len(content) - len(last), b""
        if _row(last):  # An editor may leave out the last line break.
            lines, self._whole, self._lacking = [*lines, last], len(content), b"\n"
        self.rows: list[Row] = []
        for number, line in enumerate(lines, 1):
            if row := _row(line):
                self.rows.append(row)
            elif line.strip():
                raise InputError(f"{path}, line {number}: is not a link as a JSON object")
        self._written = {json.dumps(row) for row in self.rows}

    def replay(self, model: LinkPredictor, start: int = 0) -> int:
        """Add the rows from `start` on. Returns the number of the next one."""
        if rows := self.rows[start:]:
            with under(str(self.path), leading=True):
                model.add_triples(rows)
        return start + len(rows)

    def add(self, model: LinkPredictor, body: Links) -> Row:
        """They are on the disk before the model keeps them. After an error, neither has any of them."""
        before, rows = (
            model.graph,
            spelled_links(model.graph, rows_of(body.triples), body.relation, body.pair),
        )
        with model.undoing_additions(unless_done=True):
            model.add_triples(rows)
            self._append(rows)
        added = sum(
            len(model.graph.added(name)[0]) - len(before.added(name)[0]) for name in model.schema.pairs
        )
        new = {
            type: entities.ids[before.schema.entities[type] :].to_pylist()
            for type, entities in model.graph.entities.items()
            if len(entities) > before.schema.entities[type]
        }
        return {"added": added, "known": len(rows) - added, "new_entities": new}

    def _append(self, rows: list[Row]) -> None:
        """Links that the model knows are written too, as the next model may not know them."""
        assert self.file is not None
        new = {line: row for row in rows if (line := json.dumps(row)) not in self._written}
        content = self._lacking + "".join(f"{line}\n" for line in new).encode()
        try:
            status = os.fstat(self.file)
            if status.st_size != self._size or not os.path.samestat(status, self.path.stat()):
                raise OSError(0, "something else has changed it. Start the server again.")
            self._cut()  # A kill may have left a part of a line.
            try:
                with open(self.file, "ab", closefd=False) as file:
                    file.write(content)
                os.fsync(self.file)
            except OSError:
                self._cut()
                raise
        except OSError as error:
            raise NotWritten(
                f"no link was added, as {self.path.name} cannot be written: {error.strerror}"
            ) from error
        self._size = self._whole = self._whole + len(content)
        self._lacking = b""
        self._written.update(new)
        self.rows += new.values()

    def _cut(self) -> None:
        assert self.file is not None
        os.ftruncate(self.file, self._whole)
        self._size = self._whole


def _row(line: bytes) -> Row | None:
    try:
        row = json.loads(line)
    except ValueError:
        return None
    return row if isinstance(row, dict) else None
