"""A text file as numbered lines, in whatever encoding it has."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.tables.format import MAX_LINE, Request
from kglink.data.tables.source_files import open_file, stream
from kglink.errors import InputError

CHUNK = 1 << 21  # characters read at once
SAMPLE_LINES = 1000
BOM = "\ufeff"
# UTF-32 stands first because its little-endian mark begins with that of UTF-16.
MARKED = ["utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8"]


class Lines(NamedTuple):
    """`texts [n]` without their line ends, and their `numbers [n]`, from 1."""

    texts: pa.StringArray
    numbers: np.ndarray


@dataclass
class TextFile:
    """Made by `open_text`, which has checked every line's bytes and length."""

    path: Path
    encoding: str
    skip: int
    notes: list[str]
    has_quotes: bool = False
    mean_line: int = 1

    def sample(self) -> Lines:
        """The first lines that are not blank, from which the layout is detected."""
        texts: list[str] = []
        numbers, size = [], 0
        with open_file(self.path, "rt", encoding=self.encoding) as file:
            for number, line in enumerate(file, 1):
                if number > self.skip and not line.isspace():
                    texts.append(line.removesuffix("\n").lstrip(BOM))
                    numbers.append(number)
                    size += len(line)
                if len(texts) >= SAMPLE_LINES or (size > CHUNK and len(texts) > 1):
                    break
        return Lines(pa.array(texts, pa.string()), np.array(numbers, np.int64))

    def lines(self) -> Iterator[Lines]:
        """Every line.

        The CSV and JSON loaders of `datasets` retype cells, pad short rows and cannot tell a row's line. So
        its text loader does the reading, and cells are cut from the lines.
        """
        from datasets.packaged_modules.text.text import Text

        start = 1
        rows = max(1, CHUNK // self.mean_line)
        for table in stream(Text, self.path, rows, encoding=self.encoding, chunksize=CHUNK):
            # Files that were joined end to end have a byte-order mark on later lines too.
            texts = pc.utf8_ltrim(table["text"].combine_chunks(), BOM)
            skipped = min(len(texts), max(0, self.skip + 1 - start))
            yield Lines(texts[skipped:], np.arange(start + skipped, start + len(texts)))
            start += len(texts)


def open_text(path: Path, request: Request) -> TextFile:
    """Find the encoding. It takes a quick pass over the file, whose only accent may be on its last line."""
    known = request.format.encoding or _evident_encoding(path)
    file = TextFile(path, known or "utf-8", request.format.skip or 0, [])
    if not _check(file, request, guessing=known is None):
        file.encoding, setting = "cp1252", request.setting("encoding")
        file.notes.append(f"{path}: not UTF-8, so read as Windows-1252; {setting} decides")
        _check(file, request, guessing=False)
    return file


def _evident_encoding(path: Path) -> str | None:
    with open_file(path) as file:
        start = file.read(4096)
    for encoding in MARKED:
        if start.startswith(codecs.encode(BOM, encoding)):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of each ASCII character.
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if abs(even - odd) > len(start) / 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _check(file: TextFile, request: Request, guessing: bool) -> bool:
    """Refuse bad bytes and overlong lines before anything tries to hold such a line in memory.

    While `guessing`, False says that the file has bytes that UTF-8 forbids, and no sign of being UTF-8.
    """
    line, size, unfinished, only_ascii = 1, 0, 0, True

    def refuse(place: str, reason: str = "") -> InputError:
        return InputError(
            f"{file.path}, {place}: this is not {file.encoding} text{reason}. If the file is neither damaged "
            f"nor binary, set {request.setting('encoding')}."
        )

    try:
        with open_file(file.path, "rt", encoding=file.encoding, errors="surrogateescape") as opened:
            while text := opened.read(CHUNK):
                if (bad := _first_bad(text)) >= 0:
                    could_be_cp1252 = only_ascii and text.encode(errors="ignore").isascii()
                    if guessing and could_be_cp1252 and "\0" not in text:
                        return False
                    line += text.count("\n", 0, bad)
                    # `surrogateescape` keeps a byte that it cannot decode in the low half of a character.
                    raise refuse(f"line {line}", f" (it has the byte {ord(text[bad]) & 0xFF:#04x})")
                breaks = text.count("\n")
                if unfinished + (text.find("\n") if breaks else len(text)) > MAX_LINE:
                    raise InputError(
                        f"{file.path}, line {line}: longer than the limit of {MAX_LINE:,} characters"
                    )
                unfinished = len(text) - text.rfind("\n") - 1 if breaks else unfinished + len(text)
                line, size, only_ascii = line + breaks, size + len(text), only_ascii and text.isascii()
                file.has_quotes |= '"' in text
    except UnicodeError:
        raise refuse(f"line {line} or later") from None
    file.mean_line = size // line + 1
    return True


def _first_bad(text: str) -> int:
    """The place of the first undecoded byte or NUL, or -1."""
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError as error:
        return error.start
    return text.find("\0")
