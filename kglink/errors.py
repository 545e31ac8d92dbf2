"""The errors that kglink raises on purpose. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class KglinkError(Exception):
    """Something went wrong that the message explains in full."""

    exit_code = 1


class InputError(KglinkError, ValueError):
    """A file, setting or argument is wrong. The message names the file and line, or the key."""

    exit_code = 2


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown `word`: the nearest known ones, or else the first few."""
    options = list(known)
    if nearest := get_close_matches(word, options, n=3):
        return f"Did you mean {' or '.join(map(repr, nearest))}?"
    listed = ", ".join(map(repr, options[:12])) + (", ..." if len(options) > 12 else "")
    return f"Known: {listed or 'none'}."
