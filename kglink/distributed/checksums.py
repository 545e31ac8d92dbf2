"""The checksums of a folder's files, which the processes read together."""

import zlib
from collections.abc import Iterable
from pathlib import Path

from kglink.distributed.world import World


def checksums(folder: Path, files: Iterable[Path], world: World) -> dict[str, int | None]:
    """Each file's CRC-32 by its path in `folder`, or None if it cannot be read. Collective."""
    part = sorted(files)[world.rank :: world.size]
    own = {str(path.relative_to(folder)): _crc(path) for path in part}
    return dict(sorted(item for sums in world.gather_objects(own) for item in sums.items()))


def _crc(path: Path) -> int | None:
    checksum = 0
    try:
        with path.open("rb") as file:
            while block := file.read(1 << 22):
                checksum = zlib.crc32(block, checksum)
    except OSError:
        return None
    return checksum
