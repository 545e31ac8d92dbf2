"""What an import noticed about the data, counted, with a few examples of each kind."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

MAX_EXAMPLES = 3


@dataclass
class _Finding:
    advice: str
    fatal: bool
    count: int = 0
    examples: list[str] = field(default_factory=list)


class Findings:
    """An import goes on past a fatal finding, so that all of them can be reported together."""

    def __init__(self) -> None:
        self._found: dict[str, _Finding] = {}
        self._notes: dict[str, None] = {}

    def count(
        self, what: str, count: int, examples: Iterable[str] = (), advice: str = "", fatal: bool = False
    ) -> None:
        """Add `count` cases of `what`. Only the first few `examples` are ever taken from the iterable."""
        if count:
            finding = self._found.setdefault(what, _Finding(advice, fatal))
            finding.count += int(count)
            finding.examples += islice(examples, MAX_EXAMPLES - len(finding.examples))

    def note(self, *notes: str) -> None:
        self._notes |= dict.fromkeys(notes)

    @property
    def errors(self) -> list[str]:
        return [_message(what, finding) for what, finding in self._found.items() if finding.fatal]

    @property
    def warnings(self) -> list[str]:
        counted = [_message(what, finding) for what, finding in self._found.items() if not finding.fatal]
        return [*self._notes, *counted]


def _message(what: str, finding: _Finding) -> str:
    examples = finding.examples + ["..."] * (finding.count > len(finding.examples))
    listed = f" ({'; '.join(examples)})" if finding.examples else ""
    return f"{what}: {finding.count:,}{listed}. {finding.advice}".strip()
