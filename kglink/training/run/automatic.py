"""The values that a run chose for the settings that were left open. It keeps them when it is resumed."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from kglink.support.files import read_json, write_json
from kglink.training.run.identity import flat

FILE = "checkpoints/automatic.json"


class Automatic:
    """`output` is the folder of a run that may be resumed. `kept` has its values, by their dotted keys."""

    def __init__(self, output: Path | None = None) -> None:
        self.kept: dict[str, Any] = {}
        self.is_resumed = bool(output and any(output.glob("checkpoints/step-*")))
        if output and self.is_resumed:
            with suppress(OSError, ValueError, TypeError, KeyError, yaml.YAMLError):
                # A run of the first release has no such file, but its config has every value that it used.
                if (output / FILE).exists():
                    self.kept = dict(read_json(output / FILE))
                else:
                    config = yaml.safe_load((output / "config.yaml").read_text("utf-8"))
                    self.kept = dict(flat(config["train"] | {"dim": config["dim"]}))

    def __call__(self, key: str, given: Any, by_rule: Any) -> Any:
        """The value that the user gave, or else the run's own, or else that of today's rule."""
        return self.kept.setdefault(key, by_rule) if given is None else given

    def save(self, output: Path) -> None:
        if Automatic(output).kept != self.kept or not (output / FILE).exists():
            write_json(output / FILE, self.kept)
