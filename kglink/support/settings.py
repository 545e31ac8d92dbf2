"""The base of every group of settings, and the wording of its errors."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from kglink.errors import InputError, suggest


class Settings(BaseModel):
    """Validated settings that refuse an unknown key and suggest the nearest one."""

    model_config = ConfigDict(
        extra="forbid", arbitrary_types_allowed=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and cls.model_config.get("extra") == "forbid":
            for key in values:
                if key not in cls.model_fields:
                    name = str(key).encode(errors="backslashreplace").decode()
                    context = {"key": name, "hint": suggest(name, cls.model_fields)}
                    raise PydanticCustomError("unknown_key", "unknown key. {hint}", context)
        return values

    @classmethod
    def parse(cls, values: Any, key: str = "") -> Self:
        """Validate `values`, which stand under the dotted `key`. Raises `InputError`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise explain(error, values, key) from None


def explain(error: ValidationError, values: Any, key: str = "") -> InputError:
    """One message for a failed validation, led by the dotted key as the user wrote it."""
    problems = [(_path(values, dict(problem)), problem) for problem in error.errors()]
    # A union reports one problem for each member; the deepest is about the member that was meant.
    path = max((path for path, _ in problems), key=len)
    found = [problem for at, problem in problems if at == path]
    found = [problem for problem in found if problem["type"] == "value_error"] or found
    message = "; or ".join(dict.fromkeys(problem["msg"].removeprefix("Value error, ") for problem in found))
    value = found[0]["input"]
    if isinstance(value, str | int | float) and found[0]["type"] != "value_error":
        message += f" (got {str(value)[:80]!r})"
    dotted = ".".join(filter(None, [key, *path]))
    return InputError(f"{dotted}: {message}" if dotted else message)


def _path(values: Any, problem: dict[str, Any]) -> list[str]:
    """The keys that lead to a problem, less the names of union members that pydantic puts between them."""
    path = []
    for part in problem["loc"]:
        in_list = isinstance(values, list | tuple) and isinstance(part, int) and part < len(values)
        if in_list or (isinstance(values, Mapping) and part in values):
            values = values[part]
            path.append(str(part))
    if problem["type"] == "unknown_key":
        path.append(problem["ctx"]["key"])
    elif problem["type"].startswith("missing"):
        path.append(str(problem["loc"][-1]))
    return path
