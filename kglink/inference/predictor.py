"""The model as users see it."""

from collections.abc import Sequence
from typing import Any

from kglink.inference.evaluation import evaluate
from kglink.inference.metrics import Metric
from kglink.inference.pretrained import Pretrained
from kglink.schema import Split


class LinkPredictor(Pretrained):
    """`LinkPredictor(schema, encoders={type: ...}, decoders={pair: ...}, dim=None)`.

    A type has one encoder or a list, by default an `Embedding`. A pair has a decoder, a `Scorer` or a list.
    `dim` defaults to the width of the widest transformer, or else to 256.
    """

    def evaluate(
        self, split: Split = "test", *, sample: int | None = None, metrics: Sequence[Metric] = ()
    ) -> dict[str, Any]:
        """The filtered ranking metrics of a split."""
        with self.catalogue() as catalogue:
            return evaluate(catalogue, split, sample=sample, metrics=metrics).metrics
