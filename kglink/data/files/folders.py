"""The files that a folder stands for."""

import re
from pathlib import Path

from kglink.data.files.unpacking import reading
from kglink.errors import InputError

# Hidden files, the markers of Spark and macOS, and what documents a download.
NO_DATA = re.compile(r"(?i)[._].*|(readme|licen[cs]e).*|.*\.md|dataset_infos?\.json")


def entries(folder: Path) -> list[Path]:
    """What may be data in a folder, or else in the one folder that it holds, as an archive often does."""
    found = sorted(path for path in folder.iterdir() if not NO_DATA.fullmatch(path.name))
    only_folder = len(found) == 1 and found[0].is_dir() and not found[0].is_symlink()
    # The name of a partition, such as year=2024, is data that its files lack.
    return entries(found[0]) if only_folder and "=" not in found[0].name else found


def parts_of(folder: Path) -> list[Path]:
    """The files of a folder that holds one table. Empty unless their names show that they are parts."""
    found = entries(folder)
    if states := [path for path in found if path.name == "state.json" and any(path.parent.glob("*.arrow"))]:
        return _saved_dataset(states[0].parent)
    # Spark, Hadoop and Dask begin every name with `part`. Others number the files of one name.
    patterns = {re.sub(r"^part\b.*|\d+(-[0-9a-f]{16})?", "#", path.name) for path in found}
    return whole_set(found) if len(patterns) == 1 and all(map(Path.is_file, found)) else []


def whole_set(shards: list[Path]) -> list[Path]:
    """`shards`, unless names such as `train-00001-of-00004` show that some are missing or left over."""
    for shard in shards:
        if (total := re.search(r"\d-of-(\d+)", shard.name)) and int(total[1]) != len(shards):
            raise InputError(
                f"{shard}: is one of {int(total[1])} files, but the folder has {len(shards)}. "
                "To read those anyway, name them with a glob in a config."
            )
    return shards


def _saved_dataset(folder: Path) -> list[Path]:
    """`map` leaves other Arrow files in the folder of `save_to_disk`, so `datasets` is asked."""
    import datasets

    with reading(folder, "a saved data set"):
        saved = datasets.load_from_disk(str(folder), keep_in_memory=False)
    return [Path(file["filename"]) for file in saved.cache_files]
