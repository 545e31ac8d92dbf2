"""A path alone gives the graph, in whatever layout it was saved."""

import gzip
import shutil
import tarfile

import datasets
import pandas as pd
import pyarrow as pa
import pytest

from kglink import Graph
from kglink.errors import InputError

COLUMNS = ["head", "relation", "tail"]
SPLITS = {
    "train": [("007", "likes", "7"), ("7", "knows", "NA"), ("NA", "likes", "ash"), ("ash", "knows", "007")],
    "valid": [("007", "likes", "NA")],
    "test": [("7", "knows", "ash")],
}


def frame(split):
    return pd.DataFrame(SPLITS[split.replace("validation", "valid")], columns=COLUMNS)


def tsv(split):
    return frame(split).to_csv(sep="\t", index=False).encode()


def every(splits):
    return sorted(triple for triples in splits.values() for triple in triples)


@pytest.fixture
def plain(tmp_path):
    (folder := tmp_path / "download" / "graph").mkdir(parents=True)
    for split in SPLITS:
        (folder / f"{split}.txt").write_bytes(tsv(split))
    (folder.parent / "README.md").write_text("A graph")
    return folder


@pytest.mark.parametrize("format", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_is_read_as_its_folder(plain, tmp_path, triples_in, format):
    archive = shutil.make_archive(tmp_path / "g", format, plain.parent)
    assert triples_in(archive) == SPLITS
    assert every(triples_in(f"{archive}/graph/train.txt")) == SPLITS["train"]

    (plain / "test.txt").write_bytes(tsv("test") + b"ash\tlikes\t7\n")
    assert len(triples_in(shutil.make_archive(tmp_path / "g", format, plain.parent))["test"]) == 2


@pytest.mark.parametrize("format", ["zip", "gztar"])
def test_an_archive_that_was_cut_short(plain, tmp_path, format):
    path = tmp_path / shutil.make_archive(tmp_path / "g", format, plain)
    path.write_bytes(path.read_bytes()[:-6])
    with pytest.raises(InputError, match=f"cannot read .*{path.name} as an archive"):
        Graph.from_path(path)


def test_an_archive_writes_nothing_outside_its_folder(plain, tmp_path, monkeypatch):
    monkeypatch.setenv("KGLINK_CACHE", str(tmp_path / "cache"))
    with tarfile.open(tmp_path / "g.tar", "w") as archive:
        archive.add(plain / "train.txt", "../../../../outside.txt")
    with pytest.raises(InputError, match="outside the destination"):
        Graph.from_path(tmp_path / "g.tar")
    assert not list(tmp_path.rglob("outside.txt"))


@pytest.mark.parametrize("name", ["g.tsv.zst", "g.tsv.gz", "g"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: pa.compress(data, "zstd", asbytes=True)])
def test_the_bytes_tell_the_compression(tmp_path, triples_in, name, pack):
    (tmp_path / name).write_bytes(pack(tsv("train")))
    assert every(triples_in(tmp_path / name)) == SPLITS["train"]


def test_a_saved_data_set(tmp_path, triples_in):
    splits = {name: datasets.Dataset.from_pandas(frame(name)) for name in ("train", "validation", "test")}
    datasets.DatasetDict(splits).save_to_disk(tmp_path, num_shards={"train": 2})
    datasets.load_from_disk(tmp_path)["train"].map(lambda row: {"tail": "left in the folder"})
    assert triples_in(tmp_path) == SPLITS
    assert every(triples_in(tmp_path / "train")) == SPLITS["train"]


def test_the_shards_of_a_hub_repository(tmp_path, triples_in):
    (data := tmp_path / "data").mkdir()
    (tmp_path / "prepare.py").touch()
    for split in ("train", "validation", "test"):
        for shard in (0, 1):
            frame(split)[shard::2].to_parquet(data / f"{split}-0000{shard}-of-00002.parquet")
    assert triples_in(tmp_path) == triples_in(data) == SPLITS
    (data / "train-00001-of-00002.parquet").unlink()
    with pytest.raises(InputError, match="is one of 2 files, but the folder has 1"):
        Graph.from_path(data)


def test_a_folder_of_parts(tmp_path, triples_in):
    for name in ("_SUCCESS", ".part-00000-5e.csv.crc", "part-00000-5e.csv"):
        (tmp_path / name).touch()
    for part in (1, 2):
        frame("train")[part - 1 :: 2].to_csv(tmp_path / f"part-0000{part}-5e.csv", index=False)
    assert every(triples_in(tmp_path)) == SPLITS["train"]
    (tmp_path / "nodes.csv").write_text("id\nash\n")
    with pytest.raises(InputError, match="not the numbered parts of one table"):
        Graph.from_path(tmp_path)


def test_libkge_keeps_the_names(plain, triples_in):
    for split in SPLITS:
        (plain / f"{split}.del").write_text("0\t0\t1\n")
    assert triples_in(plain) == SPLITS


@pytest.mark.parametrize("counted", [True, False])
def test_openke_has_the_relation_last(tmp_path, triples_in, counted):
    files = {"train": ["0 1 5", "1 2 6"], "valid": ["0 2 5"], "test": ["2 1 6"]}
    for name, lines in (files | {"entity": ["New York\t0", "Rome\t1", "Oslo\t2", "Bern\t3"]}).items():
        (tmp_path / f"{name}2id.txt").write_text("\n".join([str(len(lines))] * counted + lines))
    assert triples_in(tmp_path) == {
        "train": [("0", "5", "1"), ("1", "6", "2")],
        "valid": [("0", "5", "2")],
        "test": [("2", "6", "1")],
    }
    assert len(Graph.from_path(tmp_path).entities["entity"].ids) == 4
