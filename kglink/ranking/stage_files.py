"""The second stages in a model's folder.

second_stage/N/                 that of the schema's pair number N, be it a `SecondStage` or a `Contest`
second_stage/other_graphs/N/    the same, of the stage for graphs with other entities
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kglink.model.integrity import reading
from kglink.ranking.evidence.words.word_overlap import WordOverlap
from kglink.ranking.matching.contest import FILE, Contest
from kglink.ranking.second_stage.stage import SecondStage, load_stage, save_stage
from kglink.schema import Schema

FOLDER = "second_stage"
Stages = Mapping[str, SecondStage | Contest]


def save_stages(stages: Stages, schema: Schema, model: Path, part: str = "") -> None:
    (home := model / FOLDER / part).mkdir()  # Even if it stays empty, it takes the place of an earlier one.
    for name, stage in stages.items():
        (folder := home / str(list(schema.pairs).index(name))).mkdir()
        if isinstance(stage, Contest):
            stage.save(folder)
        else:
            save_stage(stage, folder)


def load_stages(
    pairs: Sequence[str], schema: Schema, model: Path, custom: Sequence[Any], part: str = ""
) -> dict[str, Any]:
    stages = {}
    for number, name in enumerate(schema.pairs):
        if name in pairs:
            with reading(folder := model / FOLDER / part / str(number)):
                stages[name] = (Contest.load if (folder / FILE).exists() else load_stage)(folder, custom)
    return stages


def compared_columns(stages: Stages, schema: Schema) -> dict[str, list[str]]:
    """For each type, the columns whose words these stages read. They are saved with the model."""
    columns: dict[str, list[str]] = {type: [] for type in schema.entities}
    for name, stage in stages.items():
        for source in (source for source in stage.sources if isinstance(source, WordOverlap)):
            for type, column in source.columns(schema.pairs[name]):
                columns[type].append(column)
    return columns
