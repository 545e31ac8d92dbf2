"""Data sets on the Hugging Face Hub.

`datasets` says which files make each split. It does not parse them, because it would turn the id `007` into
7, and take the first triple of a file for its header.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kglink.errors import InputError

NAME = r"\w[\w.-]*"
# `Path` makes one slash of the two.
URL = re.compile(rf"hf:/+datasets/(?P<id>{NAME}/{NAME})(@(?P<revision>[^/]+))?(/(?P<file>.*))?")
TIMEOUT = 5  # seconds


def hub_splits(source: str) -> dict[str, list[str]] | None:
    """The URLs of each split's files, at today's commit. None if `source` is not meant as a data set's id."""
    url, path = URL.fullmatch(source), Path(source)
    # What has the suffix of a file, or lies in a folder that is here, is a mistyped path.
    is_id = re.fullmatch(f"{NAME}/{NAME}", source) and not path.parent.exists()
    if not url and (not is_id or re.match(r"\.[a-zA-Z]", path.suffix)):
        return None
    if url and url["file"]:
        return {"train": [source]}

    from huggingface_hub import dataset_info

    id, revision = url.group("id", "revision") if url else (source, None)
    with _asking(f"{source}: no such file or folder, and the Hugging Face Hub gave no data set of that name"):
        # One short request goes first, as `datasets` would try again for a long time.
        commit = dataset_info(id, revision=revision, timeout=TIMEOUT).sha

    from datasets import load_dataset_builder

    with _asking(
        f"{source}: name its files in a config, as hf://datasets/{id}/FILE. Its splits are not plain"
    ):
        files = load_dataset_builder(id, revision=commit).config.data_files
        return {str(split): list(urls) for split, urls in files.items()}


def download(url: re.Match[str]) -> Path:
    """The place in the Hub's cache of a URL's file, folder or glob."""
    from huggingface_hub import snapshot_download

    if not (file := (url["file"] or "").rstrip("/")):
        raise InputError(f"{url[0]}: add a file, a folder or a glob of this data set, such as /data/train-*")
    with _asking(f"cannot download {url[0]}"):
        patterns = [file, f"{file}/*"]
        folder = snapshot_download(
            url["id"], repo_type="dataset", revision=url["revision"], allow_patterns=patterns
        )
    return Path(folder) / file


@contextmanager
def _asking(problem: str) -> Iterator[None]:
    # The Hub's client lets through whatever its HTTP library raises, and that library differs by version.
    try:
        yield
    except Exception as error:
        raise InputError(f"{problem} ({' '.join(str(error).split())[:300]})") from error
