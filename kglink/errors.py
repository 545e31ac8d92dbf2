"""The errors that kglink raises on purpose. The command line prints them without a traceback."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from unicodedata import normalize

# A terminal obeys these: the control codes, the marks that reorder a line, and a file name's stray bytes.
CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str, keep: str = "\n\t") -> str:
    """`text` with its control characters spelled out, as in `\\x1b`, but for those in `keep`."""
    return CONTROLS.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


class KglinkError(Exception):
    """Something went wrong that the message explains in full."""

    exit_code = 1

    def __str__(self) -> str:
        return visible(super().__str__())  # It quotes users' files, and may end up on a terminal.


class InputError(KglinkError, ValueError):
    """A file, setting or argument is wrong. The message names the file and line, or the key."""

    exit_code = 2


class Diverged(KglinkError):
    """A loss, a gradient or a score is not finite. A search goes on with other settings."""


class Interrupted(KglinkError):
    """A signal asked the job to stop, and all of its processes have agreed to."""

    exit_code = 130


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown `word`: the nearest known ones, or else the first few."""
    options = list(known)
    if twins := [
        name for name in options if name != word and normalize("NFC", name) == normalize("NFC", word)
    ]:
        return f"It is written {word!a}, and {twins[0]!a} is the same text in another Unicode form."
    if nearest := get_close_matches(word, options, n=3):
        return f"Did you mean {' or '.join(map(repr, nearest))}?"
    listed = ", ".join(map(repr, options[:12])) + (", ..." if len(options) > 12 else "")
    return f"Known: {listed or 'none'}."


@contextmanager
def under(key: str, leading: bool = False) -> Iterator[None]:
    """Put `key` before the message of an `InputError`: joined to the key that it begins with, if it has one.

    With `leading`, whatever it begins with is no key.
    """
    try:
        yield
    except InputError as error:
        has_key = not leading and re.match(r"[a-z_0-9]+(\.[a-z_0-9]+)*: ", str(error))
        raise InputError(f"{key}{'.' if has_key else ': '}{error}") from error.__cause__
