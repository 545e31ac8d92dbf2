"""What a request may hold, and its limits. No text in it is ever taken for the name of a file."""

from typing import Annotated, Any, Self

from pydantic import Field, StrictBool, StrictFloat, StrictInt, StringConstraints, model_validator

from kglink.schema import Side
from kglink.support.settings import Settings

LIMITS = {
    "body_bytes": 1 << 20,
    "top_k": 1000,
    "queries": 1000,
    "rows": 100_000,  # Queries times `top_k`.
    "candidates": 50_000,
    "links": 1000,
    "entities": 100,
    "paths": 100,
    "word_characters": 1000,
    "text_characters": 20_000,
}

Word = Annotated[str, StringConstraints(max_length=LIMITS["word_characters"])]
Text = Annotated[str, StringConstraints(max_length=LIMITS["text_characters"])]
Count = Annotated[StrictInt, Field(ge=1, le=LIMITS["top_k"])]
Time = StrictInt | StrictFloat | Word
Cell = StrictBool | StrictInt | StrictFloat | Text | None
Cells = dict[Word, Cell | list[Cell]]
Candidates = Annotated[list[Word], Field(max_length=LIMITS["candidates"])]


def described(text: str, default: Any = None, **limits: Any) -> Any:
    return Field(default, description=text, **limits)


class Triple(Settings):
    """It may also be written as `[head, tail]` or `[head, relation, tail]`."""

    head: Word | None = None
    relation: Word | None = None
    tail: Word | None = None
    pair: Word | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _from_list(cls, row: Any, validate: Any) -> Self:
        if isinstance(row, list):
            names = [name for name in cls.model_fields if name != "pair"]
            if not 2 <= len(row) <= len(names):
                raise ValueError(f"expected [head, tail], [{', '.join(names)}] or an object")
            row = dict(zip(["head", "tail"] if len(row) == 2 else names, row, strict=False))
        return validate(row)


class Link(Triple):
    """It may also be `[head, tail]`, `[head, relation, tail]` or `[head, relation, tail, time]`."""

    time: Time | None = None


class Supposing(Settings):
    entities: dict[Word, Annotated[list[Cells], Field(max_length=LIMITS["entities"])]] | None = described(
        "New entities for this request alone: for each type, a list of rows with its id and other columns."
    )
    links: list[Link] | None = described(
        "Further links for this request alone. An unknown id is a new entity.", max_length=LIMITS["links"]
    )


class OfRelation(Settings):
    relation: Word | None = described("Needed where more than one fits.")
    pair: Word | None = described("Needed where more than one fits.")


class Answering(Supposing, OfRelation):
    as_of: Time | None = described("Use only the links before this time.")
    index: StrictBool | None = described("Search through the index. By default, as the server was started.")


class Predict(Answering):
    """Give one of `head`, `tail`, `text` and `queries`."""

    head: Word | None = described("Rank this id's or name's tails.")
    tail: Word | None = described("Rank this id's or name's heads.")
    text: Text | None = described("Ask for a new entity by its text.")
    queries: list[Triple] | None = described(
        "Several queries, each with the side to predict left out.", min_length=1, max_length=LIMITS["queries"]
    )
    side: Side | None = described("The side to predict for a `text`. By default the tail.")
    top_k: Count = described("The most answers for a query.", 10)
    include_known: StrictBool = described("List known links too.", False)
    candidates: Candidates | dict[Word, Candidates] | None = described(
        "The ids or names of the only entities that may answer, or such a list for each type."
    )
    min_probability: StrictFloat | None = described("List no less likely answer.", ge=0, le=1)
    first_stage: StrictBool = described("Leave out the second stage.", False)
    hide: Word | list[Word] | None = described("The splits whose links are left out. By default all.")

    @model_validator(mode="after")
    def _one_question(self) -> Self:
        given = [name for name in ("head", "tail", "text", "queries") if getattr(self, name) is not None]
        if len(given) != 1:
            raise ValueError(
                f"give one of head, tail, text and queries (got {' and '.join(given) or 'none'})"
            )
        if self.side and self.text is None:
            raise ValueError("side: goes with text only")
        if len(self.queries or ()) * self.top_k > LIMITS["rows"]:
            raise ValueError(f"queries times top_k may be at most {LIMITS['rows']:,}")
        return self


class Score(Answering):
    triples: list[Triple] = described(
        "The triples to score.", ..., min_length=1, max_length=LIMITS["queries"]
    )


class Explain(Answering):
    head: Word = described("An id or a name.", ...)
    tail: Word = described("An id or a name.", ...)
    side: Side | None = described("The side that was predicted. By default the tail.")
    paths: StrictInt = described("The most paths to list.", 10, ge=0, le=LIMITS["paths"])


class Similar(Supposing):
    entity: Word = described("An id or a name.", ...)
    type: Word | None = described("Needed where several types have this id or name.")
    top_k: Count = described("The most entities to list.", 10)


class Links(OfRelation):
    triples: list[Link] = described(
        "The links to add. An unknown id is a new entity.", ..., min_length=1, max_length=LIMITS["links"]
    )


class Search(Settings):
    q: Word = described(
        "Words that the id or the name contains. Without any, the most linked come first.", ""
    )
    type: Word | None = described("Search only this type.")
    top_k: int = described("The most entities to list.", 20, ge=1, le=LIMITS["top_k"])


class OneEntity(Settings):
    id: Word = described("An id or a name.", ...)
    type: Word | None = described("Needed where several types have this id or name.")


class Known(OfRelation):
    head: Word | None = described("List this id's or name's tails.")
    tail: Word | None = described("List this id's or name's heads.")
    top_k: int = described("The most links to list.", 100, ge=1, le=LIMITS["top_k"])


class Nothing(Settings):
    pass
