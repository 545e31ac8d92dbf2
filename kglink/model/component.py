"""What encoders, decoders and losses have in common: they remember the arguments that they were made with."""

import inspect
from typing import Any, ClassVar, Self

from torch import nn


class Component(nn.Module):
    """A module that a config can name and a saved model can make again from its `arguments`."""

    kind: ClassVar[str] = ""
    arguments: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        component = super().__new__(cls)
        names = list(inspect.signature(cls.__init__).parameters)[1:]
        arguments = cls.defaults() | dict(zip(names, args, strict=False)) | kwargs
        object.__setattr__(component, "arguments", arguments)
        return component

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        parameters = inspect.signature(cls.__init__).parameters.values()
        return {p.name: p.default for p in parameters if p.default is not p.empty}

    @classmethod
    def class_name(cls) -> str:
        """The kind of a built-in component, and the import path of any other."""
        built_in = cls.__module__.startswith("kglink.") and cls.kind
        return cls.kind if built_in else f"{cls.__module__}:{cls.__qualname__}"
