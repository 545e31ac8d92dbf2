"""Libraries that only some commands need."""

from importlib import import_module
from types import ModuleType

from kglink.errors import InputError


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error.name} is not installed. Install it with: pip install 'kglink[{extra}]'"
        ) from None
