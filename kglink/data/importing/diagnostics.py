"""The errors and warnings of an import, counted, with a few examples of each kind."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.tables import Rows
from kglink.errors import InputError

MAX_EXAMPLES = 3
LEFT_OUT = "They are left out."


@dataclass
class _Problem:
    what: str
    advice: str
    fatal: bool
    count: int = 0
    examples: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        examples = self.examples + ["..."] * (self.count > len(self.examples))
        listed = f" ({'; '.join(examples)})" if self.examples else ""
        return f"{self.what}: {self.count:,}{listed}. {self.advice}".strip()


class Diagnostics:
    """An import goes on past a fatal problem, so that all of them can be reported together."""

    def __init__(self) -> None:
        self._problems: dict[str, _Problem] = {}
        self._notes: dict[str, None] = {}

    def count(
        self, what: str, count: int, examples: Iterable[str] = (), advice: str = "", fatal: bool = False
    ) -> None:
        """Add `count` cases of `what`. Only the first few `examples` are ever taken from the iterable."""
        if count:
            problem = self._problems.setdefault(what, _Problem(what, advice, fatal))
            problem.count += int(count)
            problem.examples += islice(examples, MAX_EXAMPLES - len(problem.examples))

    def drop_blank(self, rows: Rows, column: str, what: str, advice: str = LEFT_OUT) -> Rows:
        """`rows` without those whose `column` is null, which count as cases of `what`."""
        blank = rows[column].is_null().to_numpy(zero_copy_only=False)
        self.count(what, blank.sum(), map(rows.where, np.flatnonzero(blank)), advice)
        return rows.filter(~blank)

    def count_near_duplicates(self, names: list[str], what: str) -> None:
        """Count the groups among the distinct `names` that are likely to be spellings of one name."""
        texts = pa.array(names, pa.large_string())
        foldings = {
            "letter case or Unicode form": pc.utf8_lower(pc.utf8_normalize(texts, "NFKD")),
            "a final period, comma or semicolon": pc.utf8_rtrim(texts, ".,; "),
        }
        for difference, folded in foldings.items():
            forms, counts = pc.value_counts(folded).flatten()
            shared = forms.filter(pc.greater(counts, 1))
            groups = (texts.filter(pc.equal(folded, form))[:2].to_pylist() for form in shared)
            # Escaped, as two forms of one accented letter print alike.
            examples = (" and ".join(map(ascii, group)) for group in groups)
            self.count(
                f"{what} that differ only in {difference}", len(shared), examples, "They are kept apart."
            )

    def note(self, *notes: str) -> None:
        self._notes |= dict.fromkeys(notes)

    def raise_errors(self) -> None:
        if self.errors:
            raise InputError("\n".join(self.errors))

    @property
    def errors(self) -> list[str]:
        return [str(problem) for problem in self._problems.values() if problem.fatal]

    @property
    def warnings(self) -> list[str]:
        return [*self._notes, *(str(problem) for problem in self._problems.values() if not problem.fatal)]
