"""Link prediction in typed knowledge graphs, on any number of processes.

The names in `api.py` are the public API. They are imported on first use, so `import kglink` loads no torch.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kglink.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return sorted(name for name in vars(import_module("kglink.api")) if not name.startswith("_"))
    # `from kglink import cli` asks here first, and must not load torch.
    if name.startswith("_") or find_spec(f"kglink.{name}") or name not in __getattr__("__all__"):
        raise AttributeError(f"module 'kglink' has no attribute {name!r}")
    return getattr(import_module("kglink.api"), name)


def __dir__() -> list[str]:
    return __getattr__("__all__")
