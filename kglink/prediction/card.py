"""The model card: the README.md in a model's folder."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from huggingface_hub import ModelCardData

from kglink.evaluation.metrics import BUILT_IN
from kglink.schema import Schema


def model_card(config: Mapping[str, Any], schema: Schema) -> str:
    header = ModelCardData(library_name="kglink", pipeline_tag="graph-ml", tags=["link-prediction"])
    types, pairs = [], []
    for type, count in schema.entities.items():
        encoders = ", ".join(spec["kind"] for spec in config["entities"][type]["encoders"])
        types.append((type, f"{count:,}", encoders))
    for name, pair in schema.pairs.items():
        decoders = ", ".join(scorer["decoder"]["kind"] for scorer in config["pairs"][name]["scorers"])
        pairs.append((name, pair.head, pair.tail, len(pair.relations), decoders))
    results = [
        (split, *(f"{found[name]:.4f}" for name in BUILT_IN), f"{found['queries']:,}")
        for split, found in config["records"].get("metrics", {}).items()
    ]
    sections = [
        f"---\n{header.to_yaml()}\n---",
        "# A kglink link predictor",
        "Load it with `kglink.LinkPredictor.from_pretrained`. It holds its graph's ids, names and\n"
        "triples, and the columns that it reads.",
        _table(("entity type", "entities", "encoders"), types),
        _table(("pair", "head", "tail", "relations", "decoders"), pairs),
    ]
    if "other_graphs" in config:
        sections.append(
            "It is also fitted for graphs with the same relations and other entities: see `on_graph`."
        )
    if results:
        sections.append("Filtered ranks, with ties at the mean:")
        sections.append(_table(("split", *BUILT_IN, "queries"), results))
    return "\n\n".join(sections) + "\n"


def _table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [columns, ["---"] * len(columns), *([_as_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _as_text(cell: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$!#]", r"\\\g<0>", " ".join(str(cell).split()))
