"""A text file as numbered lines."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.files.unpacking import open_file
from kglink.data.tables.format import MAX_LINE, Request
from kglink.errors import InputError

CHUNK = 1 << 21  # characters read at once
SAMPLE_LINES = 1000
BOM = "\ufeff"
# Unicode, and what Excel writes. Ids are too short to tell other code pages apart, so those must be stated.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
ENCODING_BYTES = 64 << 20  # An export's first accent may stand far down.
MISREAD = re.compile("[ÂÃ][\xa0-\xbf]|â€")  # UTF-8, when it is read as Windows-1252


class Lines(NamedTuple):
    """`texts [n]` without their line ends, and their `numbers [n]`, from 1."""

    texts: pa.StringArray
    numbers: np.ndarray


class TextFile:
    def __init__(self, path: Path, request: Request) -> None:
        self.path, self.request, self.notes = path, request, list[str]()
        self.encoding = request.format.encoding or "utf-8"
        if not request.format.encoding:
            with open_file(path) as file:
                start = file.read(size := CHUNK if request.streaming else ENCODING_BYTES)
            found = chardet.detect(start, max_bytes=size, include_encodings=ENCODINGS, compat_names=False)
            self.encoding = "utf-8" if found["encoding"] in (None, "ascii") else str(found["encoding"])
            if self.encoding == "cp1252":
                self.notes.append(f"{path}: read as Windows-1252; {request.setting('encoding')} decides")

    @contextmanager
    def open(self, kind: str = "") -> Iterator[IO[str]]:
        """The text below the lines to `skip`. A bad byte becomes half a character, which shows its line."""
        skip = self.request.format.skip
        with (
            open_file(self.path, kind) as file,
            io.TextIOWrapper(file, self.encoding, "surrogateescape") as text,
        ):
            try:
                while skip and (line := text.readline(CHUNK)):
                    skip -= line.endswith("\n")
                yield text
            except UnicodeError:
                raise self._not_text(self.path) from None

    def lines(self) -> Iterator[Lines]:
        first = (self.request.format.skip or 0) + 1
        is_guessed = self.encoding == "cp1252" and not self.request.format.encoding
        with self.open() as file:
            while text := file.read(CHUNK):
                text = (text + file.readline(MAX_LINE + 1)).removesuffix("\n")
                if len(text) - text.rfind("\n") - 1 > MAX_LINE:
                    line = first + text.count("\n")
                    raise InputError(
                        f"{self.path}, line {line}: longer than the limit of {MAX_LINE:,} characters"
                    )
                try:
                    # Only a binary file has a NUL, and only a damaged one has two encodings.
                    checked = MISREAD.sub("\0", text) if is_guessed else text
                    checked.replace("\0", "\udc00").encode()
                except UnicodeEncodeError as error:
                    line = first + checked.count("\n", 0, error.start)
                    raise self._not_text(f"{self.path}, line {line}") from None
                # Files that were joined end to end have a byte-order mark on later lines too.
                texts = pc.utf8_ltrim(pc.split_pattern(pa.array([text]), "\n").values, BOM)
                yield Lines(texts, np.arange(first, first + len(texts)))
                first += len(texts)

    def sample(self) -> Lines:
        """The first lines that are not blank, from which the layout is detected."""
        texts, numbers = list[str](), list[int]()
        for lines in self.lines():
            filled = np.flatnonzero(pc.utf8_length(pc.utf8_trim_whitespace(lines.texts)))[:SAMPLE_LINES]
            texts += lines.texts.take(filled).to_pylist()
            numbers += lines.numbers[filled].tolist()
            if len(texts) > 1:
                break
        return Lines(pa.array(texts, pa.string()), np.array(numbers, np.int64))

    def _not_text(self, place: object) -> InputError:
        setting = self.request.setting("encoding")
        advice = f"If it is neither damaged nor binary, save all of it as UTF-8, or set {setting}."
        return InputError(f"{place}: this is not {self.encoding} text. {advice}")
