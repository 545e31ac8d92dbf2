"""Where a graph comes from: the settings under `entities`, `pairs`, `nodes` and `edges`."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from kglink.data.importing.conditions import Where
from kglink.data.tables import TableFormat
from kglink.data.values import dates
from kglink.errors import InputError
from kglink.schema import SPLITS, History, Split
from kglink.support.settings import Settings

# A path, a glob, a list of paths, a DataFrame, a pyarrow Table, a Dataset or an IterableDataset.
TableSource = Any


def _strings(value: Any) -> Any:
    """One value or several as a list, with YAML's booleans spelled as a table spells them."""
    values = value if isinstance(value, list | tuple) else [value]
    return [str(item).lower() if isinstance(item, bool) else item for item in values]


Strings = Annotated[list[str], BeforeValidator(_strings), Field(min_length=1)]


class EntitySource(Settings):
    """The table of one entity type. Without a `file`, the type's ids are those in the triples."""

    file: TableSource = None
    id: str | None = None
    name: str | None = None
    where: Where = Field(default_factory=dict)
    duplicates: Literal["error", "first"] = "error"
    missing: Literal["error", "add", "skip"] = "error"
    format: TableFormat | None = None

    @property
    def table_keys(self) -> list[str]:
        """The stated keys that mean nothing without a table."""
        return sorted(self.model_dump(exclude_defaults=True, exclude={"file", "missing"}))


class NodesSource(EntitySource):
    """One table of the entities of all types. Each value in the column `type` is a type."""

    file: TableSource
    type: str = "type"


class Columns(Settings):
    """The columns that hold a triple. With several for a side, each gives a link of its own."""

    head: Strings
    tail: Strings
    relation: str | None = None


class EdgeColumns(Columns):
    """An edges file may state the types of its ends, for ids that are unique only within a type."""

    head_type: str | None = None
    tail_type: str | None = None


class Join(Settings):
    """Link the entities whose cells in these columns of their tables are equal, and not in `ignore`."""

    head: str
    tail: str
    ignore: Annotated[list[str], BeforeValidator(_strings)] | None = None


class Separators(Settings):
    head: str | None = Field(default=None, min_length=1)
    tail: str | None = Field(default=None, min_length=1)


def _size_or_time(value: Any) -> Any:
    """A date is kept as text, and anything else must be a number."""
    if dates.is_date(value):
        return value if isinstance(value, str) else value.isoformat()
    try:
        number = None if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"expected a number, or a date such as 2020-01-31 (got {value!r:.80})") from None
    if number is not None and not 0 <= number < math.inf:
        raise ValueError(f"expected a number of at least 0 (got {value!r:.80})")
    return number


SizeOrTime = Annotated[float | str | None, BeforeValidator(_size_or_time)]


class SplitSettings(Settings):
    """How much to hold out: a share below 1, or a number of triples, or of entities with `by` a side.

    By time, each is a share or the split's first time, and `per` cuts each head's or tail's links apart.
    With `keep`, the triples that the model of a warm start knows stay in the splits that they had there.
    """

    valid: SizeOrTime = None
    test: SizeOrTime = None
    seed: int = 0
    by: Literal["head", "tail", "time"] | None = None
    per: Literal["head", "tail"] | None = None
    keep: bool = True

    @model_validator(mode="after")
    def _check_shares(self) -> Self:
        if sum(self._shares) >= 1:
            raise ValueError("valid and test leave nothing to train on")
        return self

    @property
    def states_times(self) -> bool:
        """In a split by time, whether `valid` and `test` are first times."""
        return any(isinstance(size, str) or (size or 0) >= 1 for size in (self.valid, self.test))

    @property
    def _shares(self) -> list[float]:
        return [size for size in (self.valid, self.test) if isinstance(size, float) and 0 < size < 1]

    def check(self, is_timed: bool) -> None:
        """What the values mean depends on whether the pair has a `time`."""
        sizes = [self.valid or 0.0, self.test or 0.0]
        if is_timed and self.by in (None, "time"):
            if self.states_times and (self._shares or self.per):
                wanted = "with `per`, valid and test are" if self.per else "give two first times, or two"
                raise ValueError(f"{wanted} shares below 1")
            if self.seed:
                raise ValueError("a split by time draws nothing, so it takes no `seed`")
        elif self.by == "time" or self.per or any(isinstance(size, str) for size in sizes):
            needed = "`by: time`" if is_timed else "the pair's `time` column"
            raise ValueError(f"a split by time, with dates or with `per` needs {needed}")
        elif any(float(size) > 1 and not float(size).is_integer() for size in sizes):
            raise ValueError("valid and test are each a share below 1, or a whole number")


class FalseTriples(Settings):
    """Triples known to be false, read like the pair's own. `where` replaces the pair's `where`."""

    train: TableSource = None
    valid: TableSource = None
    test: TableSource = None
    where: Where | None = None


class TripleSource(Settings):
    """What a pair and an edges file have in common."""

    file: TableSource = None
    train: TableSource = None
    valid: TableSource = None
    test: TableSource = None
    columns: Columns | None = None
    where: Where = Field(default_factory=dict)
    separator: str | Separators | None = None
    extras: dict[str, str] = Field(default_factory=dict)
    false_triples: FalseTriples = Field(default_factory=FalseTriples)
    format: TableFormat | None = None
    split: SplitSettings | Literal["none"] | None = None
    symmetric: bool | list[str] = False
    predict: Literal["head", "tail", "both"] = "both"
    weight: float = Field(default=1.0, ge=0)
    time: str | None = Field(default=None, min_length=1)
    repeats: bool = False
    history: History | None = None

    @field_validator("extras", mode="before")
    @classmethod
    def _name_extras(cls, value: Any) -> Any:
        return value if isinstance(value, Mapping) else {str(name): name for name in _strings(value)}

    @field_validator("separator", mode="before")
    @classmethod
    def _check_separator(cls, value: Any) -> Any:
        if value == "":
            raise ValueError('is empty. YAML reads a bare | as empty text, so write "|" in quotes')
        return value

    @field_validator("split", mode="before")
    @classmethod
    def _check_split_form(cls, value: Any) -> Any:
        if not isinstance(value, Mapping | SplitSettings | None) and value != "none":
            raise ValueError(
                f"expected sizes such as {{valid: 0.05, test: 0.05}}, or none (got {value!r:.80})"
            )
        return value

    @field_validator("false_triples", mode="before")
    @classmethod
    def _default_to_training(cls, value: Any) -> Any:
        return value if isinstance(value, Mapping | FalseTriples) else {"train": value}

    @model_validator(mode="after")
    def _check_files(self) -> Self:
        if self.file is not None and self.train is not None:
            raise ValueError("give `file` (split here) or `train`, not both")
        for split in ("valid", "test"):
            size = getattr(self.split, split, None)
            if size and getattr(self, split) is not None:
                raise ValueError(f"give the file `{split}` or `split.{split}`, not both")
        return self

    def check_time(self, key: str) -> None:
        """The settings that depend on `time`. A pair of `edges` has all of them only once it is refined."""
        for name in ("repeats", "history"):
            if getattr(self, name) and self.time is None:
                raise InputError(f"{key}.{name}: needs `time`, the column that says when each link happened")
        if isinstance(self.split, SplitSettings):
            try:
                self.split.check(self.time is not None)
            except ValueError as error:
                raise InputError(f"{key}.split: {error}") from None

    @property
    def files(self) -> dict[Split, TableSource]:
        """The tables that are given. One that is still to be split counts as `train`."""
        tables = (self.train if self.file is None else self.file, self.valid, self.test)
        return {split: table for split, table in zip(SPLITS, tables, strict=True) if table is not None}

    @property
    def is_split_here(self) -> bool:
        """Whether the import holds some of the triples out, where the user has not done so."""
        return self.split != "none" and (self.split is not None or self.file is not None)

    @property
    def false_files(self) -> dict[Split, TableSource]:
        tables = {split: getattr(self.false_triples, split) for split in SPLITS}
        return {split: table for split, table in tables.items() if table is not None}


class EdgesSource(TripleSource):
    """One table of the triples of all pairs. Each combination of head and tail type is a pair."""

    columns: EdgeColumns | None = None

    @model_validator(mode="after")
    def _require_a_file(self) -> Self:
        if "train" not in self.files:
            raise ValueError("give `file`, or `train`")
        return self


class PairSource(TripleSource):
    """The triples of one pair. Without a table of its own, it refines a pair that follows from `edges`."""

    head: str | None = None
    tail: str | None = None
    join: Join | None = None
    streaming: bool = False
    relations: Strings | None = None
    one_to_one: bool = False

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        if self.join is not None and "train" in self.files:
            raise ValueError("give `join` or a file, not both")
        if self.join is not None and (self.extras or self.where):
            raise ValueError("a `join` takes no `extras` or `where`; set `where` on its entity types")
        if self.join is not None and self.time:
            raise ValueError("a `join` has no table of links, so it takes no `time`")
        if self.streaming and self.time:
            raise ValueError("a stream is not stored, so it cannot have a `time`; leave out one of the two")
        if self.streaming and self.one_to_one:
            raise ValueError(
                "the matches of a `one_to_one` pair must be stored, so it cannot have `streaming`"
            )
        if self.has_triples and (self.head is None or self.tail is None):
            raise ValueError("`head` and `tail` must name the pair's entity types")
        if self.streaming and "train" not in self.files:
            raise ValueError("`streaming` needs `train` or `file`")
        if self.streaming and isinstance(self.split, SplitSettings):
            raise ValueError("a stream cannot be split; give `valid` and `test` as files")
        return self

    @property
    def is_split_here(self) -> bool:
        is_joined = self.join is not None and self.split != "none"
        return not self.streaming and (is_joined or super().is_split_here)

    @property
    def has_triples(self) -> bool:
        return bool(self.files) or self.join is not None
