"""Get public data sets from their sources into data/, where the recipes in configs/ look for them.

wn18rr            Dettmers et al. 2018, from Princeton WordNet (WordNet licence)
codex-s, codex-m  Safavi and Koutra 2020, from Wikidata (MIT licence)
hetionet          a sample of Himmelstein et al. 2017 (CC0, with the terms of each of its sources)
icews14           ICEWS, Boschee et al. 2015, as split by Li et al. 2021 (non-commercial research only)
inductive         Teru, Denis and Hamilton 2020; each NAME_ind has its valid and test files joined as test
movielens         Harper and Konstan 2015, GroupLens (non-commercial; see its README.txt)
cora              Sen et al. 2008, split 85/5/10 here, with as many random false pairs as held-out links
"""

import argparse
import hashlib
import sys
from collections.abc import Callable
from functools import cache, partial
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

import download_cora
from rich.console import Console
from rich.progress import DownloadColumn, Progress

HOST = "https://raw.githubusercontent.com"
WN18RR = "yao8839836/kg-bert/0b8f625108efcb9b43603b6840f2548ff3d3c973/data/WN18RR"
CODEX = "tsafavi/codex/3132e426c2a6b643b70bad679905a3a6270be440/data/triples"
HETIONET = "dhimmel/integrate/93feba1765fbcd76fd79e22f25121f5399629148/data"
ICEWS14 = "nec-research/recurrency_baseline_tkg/5f196393cf1bd7b8faa13a81ceaf1e7957319785/data/ICEWS14"
GRAIL = "kkteru/grail/2a3dffa719518e7e6250e355a2fb37cd932de91e/data"
MOVIELENS = "smanihwr/ml-latest-small/ba3cd91761e54faa64483456b619d1a1f4d70971"
CORA = "tkipf/gcn/39a4089fe72ad9f055ed6fdb9746abdcfebc4d81/gcn/data/ind.cora"
# A line for each file, as sha256sum writes them.
CHECKSUMS = Path(__file__).with_name("download.sha256")

SPLITS = ("train", "valid", "test", "valid_negatives", "test_negatives")
INDUCTIVE = ("WN18RR_v1", "WN18RR_v2", "fb237_v1", "fb237_v2", "nell_v2")


class Made(NamedTuple):
    """A file that `make` makes from the contents of those at `paths` on the host."""

    paths: list[str]
    make: Callable[..., bytes]


def joined(*contents: bytes) -> bytes:
    return b"".join(content if content.endswith(b"\n") else content + b"\n" for content in contents)


def inductive_files(name: str) -> dict[str, str | Made]:
    other = f"{name}_ind"
    copied = [*(f"{name}/{split}.txt" for split in SPLITS[:3]), f"{other}/train.txt"]
    test = Made([f"{GRAIL}/{other}/{split}.txt" for split in ("valid", "test")], joined)
    return {**{file: f"{GRAIL}/{file}" for file in copied}, f"{other}/test.txt": test}


# data set -> its files -> their paths on the host, or how they are made
SOURCES: dict[str, dict[str, str | Made]] = {
    "wn18rr": {
        "train.tsv": f"{WN18RR}/train.tsv",
        "valid.tsv": f"{WN18RR}/dev.tsv",
        "test.tsv": f"{WN18RR}/test.tsv",
        "entity2text.tsv": f"{WN18RR}/entity2text.txt",
        "relation2text.tsv": f"{WN18RR}/relation2text.txt",
    },
    **{name: {f"{s}.tsv": f"{CODEX}/{name}/{s}.txt" for s in SPLITS} for name in ("codex-s", "codex-m")},
    "hetionet": {name: f"{HETIONET}/{name}" for name in ("nodes.tsv", "edges-5k.sif.gz")},
    "icews14": {f"{s}.txt": f"{ICEWS14}/{s}.txt" for s in (*SPLITS[:3], "entity2id", "relation2id")},
    "inductive": {file: source for name in INDUCTIVE for file, source in inductive_files(name).items()},
    "movielens": {
        name: f"{MOVIELENS}/{name}" for name in ("README.txt", "movies.csv", "ratings.csv", "tags.csv")
    },
    "cora": {
        "papers.tsv": Made([f"{CORA}.{part}" for part in ("allx", "tx", "test.index")], download_cora.papers),
        **{f"{s}.tsv": Made([f"{CORA}.graph"], partial(download_cora.links, s)) for s in SPLITS},
    },
}


class Download(NamedTuple):
    urls: list[str]
    make: Callable[..., bytes]
    path: Path
    sha256: str


class DownloadError(Exception):
    pass


def downloads(name: str, folder: Path, host: str) -> list[Download]:
    checksums = {file: checksum for checksum, file in map(str.split, CHECKSUMS.read_text().splitlines())}
    found = []
    for file, source in SOURCES[name].items():
        paths, make = Made([source], bytes) if isinstance(source, str) else source
        urls = [f"{host.rstrip('/')}/{path}" for path in paths]
        found.append(Download(urls, make, folder / name / file, checksums[f"{name}/{file}"]))
    return found


def fetch(download: Download, read: Callable[[str], bytes]) -> None:
    """The file appears only once it is whole and right. One that is already there is never replaced."""
    urls, make, path, sha256 = download
    if path.exists():
        if _sha256(path) != sha256:
            raise DownloadError(f"{path} is not the published file. Move it away, and run this again.")
        return
    origin = urls[0] if make is bytes else f"{path.name} from {' and '.join(urls)}"
    unfinished = path.with_name(f".{path.name}.partial")
    try:
        content = make(*map(read, urls))
        if (found := hashlib.sha256(content).hexdigest()) != sha256:
            raise DownloadError(f"{origin} has the SHA-256 {found}, not {sha256}")
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished.write_bytes(content)
        unfinished.rename(path)
    except (OSError, HTTPException, ValueError) as error:
        raise DownloadError(f"cannot get {origin} into {path}: {error}") from error
    finally:
        if unfinished.exists():
            unfinished.unlink()


def _read(url: str, progress: Progress) -> bytes:
    with urlopen(url, timeout=60) as response:
        task, blocks = progress.add_task("/".join(url.split("/")[-2:]), total=response.length), []
        while block := response.read(1 << 16):
            blocks.append(block)
            progress.advance(task, len(block))
    return b"".join(blocks)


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
            read = cache(partial(_read, progress=bars))  # Several files are made from one.
            for name in options.names:
                for download in downloads(name, options.into, options.host):
                    fetch(download, read)
    except DownloadError as error:
        sys.exit(f"error: {error}")
    print(*(options.into / name for name in options.names), sep="\n")


if __name__ == "__main__":
    main()
