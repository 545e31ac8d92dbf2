"""How a table was saved, where the user says so, and how large its parts may be."""

from dataclasses import dataclass
from typing import Literal

from pydantic import NonNegativeInt, field_validator

from kglink.support.settings import Settings

FileType = Literal["delimited", "jsonl", "parquet", "arrow", "xlsx", "ntriples", "turtle"]
Kind = Literal["triples", "entities"]

DELIMITERS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
# Sizes past which a file is refused. They lie well above real use, and keep memory bounded.
MAX_LINE = 16_000_000  # characters
MAX_CELL = 4_000_000  # characters
MAX_COLUMNS = 20_000
MAX_JSON = 200_000_000  # characters of a JSON array or graph, which is held whole


class TableFormat(Settings):
    """Whatever is left unset is detected.

    `header` is whether the first row names the columns, or else their names. `quoting` is whether double
    quotes enclose cells. `sheet` is a name, or a number from 1. `skip` counts the lines above the table.
    `short_rows` lets a row leave out the blank cells at its end.
    """

    type: FileType | None = None
    delimiter: str | None = None
    header: bool | list[str] | None = None
    encoding: str | None = None
    quoting: bool | Literal["backslash"] | None = None
    sheet: str | None = None
    skip: NonNegativeInt | None = None
    short_rows: bool | None = None

    @field_validator("type", mode="before")
    @classmethod
    def _accept_suffixes(cls, value: object) -> object:
        return {"csv": "delimited", "tsv": "delimited", "json": "jsonl"}.get(str(value), value)

    @field_validator("delimiter")
    @classmethod
    def _check_delimiter(cls, value: str | None) -> str | None:
        if value is None:
            return None
        value = "\t" if value == r"\t" else DELIMITERS.get(value, value)
        if (len(value) != 1 and value != "::") or value in '"\r\n\0' or not value.encode(errors="ignore"):
            raise ValueError(
                f"give one character other than a quote, '::', or one of {', '.join(DELIMITERS)}"
            )
        return value

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, value: str | None) -> str | None:
        try:
            if value is not None:
                "a".encode(value)
        except (LookupError, ValueError):
            raise ValueError(f"unknown encoding {value!r}; try utf-8, utf-16 or cp1252") from None
        return value


@dataclass(frozen=True)
class Request:
    """What the caller knows about a table before it is opened."""

    format: TableFormat
    expect: tuple[str, ...] = ()
    kind: Kind = "triples"
    key: str = ""
    streaming: bool = False

    def setting(self, name: str, value: object = None) -> str:
        """A setting of the format, as a message shows it."""
        dotted = ".".join(filter(None, [self.key, "format", name]))
        return f"`{dotted}`" if value is None else f"`{dotted}: {value}`"
