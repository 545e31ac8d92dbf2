"""The model that a command works on, and the files that its options name."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kglink.cli.options import as_text
from kglink.cli.process import join
from kglink.errors import InputError

if TYPE_CHECKING:
    from kglink.prediction.predictor import LinkPredictor


def import_custom(paths: Sequence[str] | None) -> list[Any]:
    from kglink.model.specs import import_object

    return [import_object(path, "--custom") for path in paths or ()]


def load(
    run: str,
    custom: Sequence[str] | None,
    entities: Sequence[str] | None = None,
    links: Sequence[str] | None = None,
    graph: str | None = None,
) -> "LinkPredictor":
    """The saved model, shared by the launched processes, on `--graph`, with `--entities` and `--links`."""
    from kglink.prediction.predictor import LinkPredictor

    join()
    model = LinkPredictor.from_pretrained(run, custom=import_custom(custom), distributed=True)
    if graph is not None:
        model = model.on_graph(graph)
    types = list(model.schema.entities)
    for type, file in map(typed_file, entities or ()):
        if type is None and len(types) > 1:
            raise InputError(f"--entities: give TYPE=FILE, with one of the types {types}")
        model.add_entities(type or types[0], file)
    for pair, file in map(typed_file, links or ()):
        model.add_triples(file, pair=pair)
    return model


def candidate_files(options: Sequence[str] | None) -> str | dict[str, str] | None:
    """`--candidates` as the Python API takes it."""
    if not options:
        return None
    files = dict(map(typed_file, options))
    if len(files) < len(options) or (None in files and len(files) > 1):
        raise InputError("--candidates: give one FILE, or one TYPE=FILE for each type")
    return files.get(None) or {str(type): file for type, file in files.items()}


def typed_file(option: str) -> tuple[str | None, str]:
    """`TYPE=FILE` or `FILE`, whose own name may have a `=`."""
    type, _, file = option.partition("=")
    return (as_text(type), file) if file and not Path(option).exists() else (None, option)


def input_files(*options: str | Sequence[str] | None) -> list[Path]:
    """Every file that these options name. One that is missing is an error before the model is loaded."""
    from kglink.data.files.finding import find_files

    files = []
    for option in filter(None, options):
        files += find_files(option if isinstance(option, str) else [typed_file(item)[1] for item in option])
    return files
