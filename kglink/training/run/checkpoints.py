"""The folder `checkpoints/`. Each entry appears whole or not at all, and knows the checksums of its files.

step-N/   weights, optimiser state and `Progress` after step N
best-N/   the weights that validated best
mined-N/  the hard negatives mined after step N
"""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from kglink.distributed.world import World
from kglink.errors import KglinkError
from kglink.model.saving import check_version
from kglink.support.console import warn
from kglink.support.files import atomic, checksum_of, discard, read_json, write_json, writing
from kglink.support.hashing import digest
from kglink.training.run.progress import Progress

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
KEPT = 2


class Checkpoints:
    """Every method is collective."""

    def __init__(self, folder: Path, world: World) -> None:
        self.folder, self.world = folder, world
        self.damaged: set[str] = set()

    def publish(self, kind: str, step: int, write: Callable[[Path], None], **content: Any) -> str:
        """Let all processes `write` into a new entry, and return its name. Nothing is ever overwritten."""
        name = f"{kind}-{step:09d}"
        taken = [*(path.name for path in self.folder.iterdir()), *self.damaged]
        if earlier := [other for other in taken if other.startswith(name)]:
            name = max(earlier) + "+"  # So the newest still sorts last.
        name = self.world.gather_objects(name)[0]
        with atomic(self.folder / name, f"partial-{name}", self.world.is_main) as partial:
            if self.world.is_main:
                for leftover in list(self.folder.glob("partial-*")):
                    discard(leftover)
                partial.mkdir()
            self.world.barrier()
            write(partial)
            self.world.barrier()
            content |= {"files": self._checksums(partial)}
            if self.world.is_main:
                manifest = {"format_version": FORMAT_VERSION, "digest": digest(content), **content}
                write_json(partial / MANIFEST, manifest)
        self.world.barrier()
        return name

    def save(self, progress: Progress, record: dict[str, Any], write: Callable[[Path], None]) -> None:
        """Publish a checkpoint. Only then remove what the newest ones no longer need."""
        self.publish("step", progress.step, write, progress=asdict(progress), **record)
        if self.world.is_main:
            kept = set()
            for name in [name for name in self._steps() if name not in self.damaged][:KEPT]:
                kept |= {name, *self._needed_by(name)}
            for entry in list(self.folder.iterdir()):
                if entry.name.startswith(("step-", "best-", "mined-")) and entry.name not in kept:
                    self._remove(entry)
        self.world.barrier()

    def drop(self, name: str | None) -> None:
        """Remove an entry that is no longer current, unless a checkpoint refers to it."""
        if name and self.world.is_main and not any(name in self._needed_by(step) for step in self._steps()):
            self._remove(self.folder / name)

    def latest(self) -> tuple[Path, Progress, dict[str, Any]] | None:
        """The newest whole checkpoint, with its progress and the `Guard`'s record of its run.

        If all lack their best weights or mined lists, it is the newest that has its own files.
        """
        names, usable = self.world.gather_objects(self._steps())[0], []
        for name in names:
            if manifest := self._verified(name):
                progress = Progress(**manifest["progress"])
                record = {key: value for key, value in manifest.items() if key in ("identity", "settings")}
                usable.append((self.folder / name, progress, record))
                if not self._forget_damaged(progress):
                    self.damaged.update(names[: names.index(name)])
                    return usable[-1]
        if names and not usable:
            advice = "To start again, use --overwrite."
            raise KglinkError(f"every checkpoint in {self.folder} is damaged. {advice}")
        return usable[0] if usable else None

    def _forget_damaged(self, progress: Progress) -> bool:
        """Strike from `progress` the damaged entries that it refers to. Returns whether there were any."""
        lost = [name for name in (progress.best, progress.mined) if name and not self._verified(name)]
        if progress.best in lost:
            progress.best = progress.best_step = progress.best_value = None
        if progress.mined in lost:
            progress.mined = progress.mined_at = None
        return bool(lost)

    def _steps(self) -> list[str]:
        return sorted((path.name for path in self.folder.glob("step-*")), reverse=True)

    def _needed_by(self, checkpoint: str) -> tuple[str | None, str | None]:
        progress = (self._manifest(checkpoint) or {}).get("progress", {})
        return progress.get("best"), progress.get("mined")

    def _manifest(self, name: str) -> dict[str, Any] | None:
        try:
            manifest = read_json(self.folder / name / MANIFEST)
            version = manifest["format_version"]
        except (OSError, ValueError, KeyError, TypeError):
            return None
        check_version(self.folder / name, version, FORMAT_VERSION)
        content = {key: value for key, value in manifest.items() if key not in ("format_version", "digest")}
        return manifest if manifest.get("digest") == digest(content) else None

    def _verified(self, name: str) -> dict[str, Any] | None:
        if name in self.damaged:
            return None
        manifest, found = self._manifest(name), self._checksums(self.folder / name)
        files = manifest["files"] if manifest else {MANIFEST: None}
        wrong = [file for file, checksum in files.items() if checksum is None or found.get(file) != checksum]
        if wrong:
            warn(f"{self.folder / name / wrong[0]} is missing or damaged, so {name} is not used")
            self.damaged.add(name)
            return None
        return manifest

    def _checksums(self, folder: Path) -> dict[str, int]:
        """Each process reads its part of the files."""
        files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST)
        part = files[self.world.rank :: self.world.size]
        own = {str(path.relative_to(folder)): checksum_of(path) for path in part}
        return dict(sorted(item for sums in self.world.gather_objects(own) for item in sums.items()))

    def _remove(self, entry: Path) -> None:
        """Rename first, so that a kill in the middle leaves nothing that looks like a damaged checkpoint."""
        doomed = entry.with_name(f"partial-old-{entry.name}")
        if entry.exists():
            discard(doomed)
            with writing(entry):
                entry.rename(doomed)
        discard(doomed)
