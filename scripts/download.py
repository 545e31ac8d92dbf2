"""Get public data sets from their sources into data/, where the recipes in configs/ look for them.

wn18rr            Dettmers et al. 2018, from Princeton WordNet (WordNet licence)
codex-s, codex-m  Safavi and Koutra 2020, from Wikidata (MIT licence)
hetionet          a sample of Himmelstein et al. 2017 (CC0, with the terms of each of its sources)
"""

import argparse
import hashlib
import sys
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

from rich.console import Console
from rich.progress import DownloadColumn, Progress

HOST = "https://raw.githubusercontent.com"
WN18RR = "yao8839836/kg-bert/0b8f625108efcb9b43603b6840f2548ff3d3c973/data/WN18RR"
CODEX = "tsafavi/codex/3132e426c2a6b643b70bad679905a3a6270be440/data/triples"
HETIONET = "dhimmel/integrate/93feba1765fbcd76fd79e22f25121f5399629148/data"
# A line for each file, as sha256sum writes them.
CHECKSUMS = Path(__file__).with_name("download.sha256")

SPLITS = ("train", "valid", "test", "valid_negatives", "test_negatives")
# data set -> its files -> their paths on the host
SOURCES = {
    "wn18rr": {
        "train.tsv": f"{WN18RR}/train.tsv",
        "valid.tsv": f"{WN18RR}/dev.tsv",
        "test.tsv": f"{WN18RR}/test.tsv",
        "entity2text.tsv": f"{WN18RR}/entity2text.txt",
        "relation2text.tsv": f"{WN18RR}/relation2text.txt",
    },
    **{name: {f"{s}.tsv": f"{CODEX}/{name}/{s}.txt" for s in SPLITS} for name in ("codex-s", "codex-m")},
    "hetionet": {name: f"{HETIONET}/{name}" for name in ("nodes.tsv", "edges-5k.sif.gz")},
}


class Download(NamedTuple):
    url: str
    path: Path
    sha256: str


class DownloadError(Exception):
    pass


def downloads(name: str, folder: Path, host: str) -> list[Download]:
    checksums = {file: checksum for checksum, file in map(str.split, CHECKSUMS.read_text().splitlines())}
    return [
        Download(f"{host.rstrip('/')}/{source}", folder / name / file, checksums[f"{name}/{file}"])
        for file, source in SOURCES[name].items()
    ]


def fetch(download: Download, progress: Progress) -> None:
    """The file appears only once it is whole and right. One that is already there is never replaced."""
    url, path, sha256 = download
    if path.exists():
        if _sha256(path) != sha256:
            raise DownloadError(f"{path} is not the published file. Move it away, and run this again.")
        return
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with urlopen(url, timeout=60) as response, partial.open("wb") as file:
            task = progress.add_task(f"{path.parent.name}/{path.name}", total=response.length)
            while block := response.read(1 << 16):
                progress.advance(task, file.write(block))
        if (found := _sha256(partial)) != sha256:
            raise DownloadError(f"{url} has the SHA-256 {found}, not {sha256}")
        partial.rename(path)
    except (OSError, HTTPException, ValueError) as error:
        raise DownloadError(f"cannot get {url} into {path}: {error}") from error
    finally:
        if partial.exists():
            partial.unlink()


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="+", choices=SOURCES, metavar="NAME")
    parser.add_argument("--into", type=Path, default=Path(__file__).resolve().parent.parent / "data")
    parser.add_argument("--host", default=HOST, help=f"a mirror of {HOST}")
    options = parser.parse_args()
    try:
        with Progress(
            *Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True)
        ) as bars:
            for name in options.names:
                for download in downloads(name, options.into, options.host):
                    fetch(download, bars)
    except DownloadError as error:
        sys.exit(f"error: {error}")
    print(*(options.into / name for name in options.names), sep="\n")


if __name__ == "__main__":
    main()
