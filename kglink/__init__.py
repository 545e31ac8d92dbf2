"""Link prediction in typed knowledge graphs, on any number of processes.

The names in `__all__` are the public API. Each is imported on first use, so `import kglink` loads no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kglink.api import *  # noqa: F403

__all__ = [  # noqa: F405
    "MLP",
    "Adversarial",
    "Batch",
    "Callback",
    "Catalogue",
    "Collate",
    "ComplEx",
    "Decoder",
    "DistMult",
    "Dot",
    "Embedding",
    "Encoded",
    "Encoder",
    "Entities",
    "Features",
    "Graph",
    "InputError",
    "Interrupted",
    "KglinkError",
    "LinkPredictor",
    "Loss",
    "Margin",
    "Metric",
    "Negatives",
    "Ngrams",
    "Ragged",
    "Rescal",
    "RotatE",
    "Sampler",
    "Schema",
    "Scorer",
    "Softmax",
    "Trainer",
    "TrainingArguments",
    "TransE",
    "Transformer",
    "World",
    "encode_catalogue",
    "evaluate",
    "share_candidates",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'kglink' has no attribute {name!r}")
    return getattr(import_module("kglink.api"), name)


def __dir__() -> list[str]:
    return __all__
