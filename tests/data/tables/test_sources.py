import os
import socket

import pandas as pd
import pytest

from kglink.data.tables import TableFormat, fingerprint, open_table
from kglink.errors import InputError


def test_a_literal_name_is_no_glob(write, read):
    write("head,tail\nwrong,file\n", "g1.csv")
    assert read(write("head,tail\na,b\n", "g[1].csv")).rows == [["a", "b"]]


def test_files_of_a_glob_are_aligned_by_name(write, read):
    first = write("head,tail\na,b\n", "in [1]/part-0.csv")
    second = write("TAIL\tHEAD\n\nd\tc\n", "in [1]/part-1.tsv")
    assert read(first.parent / "part-*").rows == [["a", "b"], ["c", "d"]]
    places = [rows.where(0) for rows in open_table([first, str(second)]).batches()]
    assert places == [f"{first}, line 2", f"{second}, line 3"]


def test_a_first_file_with_only_a_header_names_the_columns_of_the_rest(write, read):
    table = read([write(":START_ID,:END_ID,:TYPE\n", "h.csv"), write("a,b,likes\nb,c,likes\n", "p.csv")])
    assert table.columns == [":START_ID", ":END_ID", ":TYPE"]
    assert table.rows == [["a", "b", "likes"], ["b", "c", "likes"]]


def test_empty_parts_are_skipped(write, read):
    paths = [write(text, f"{number}.csv") for number, text in enumerate(["", "head,tail\na,b\n", "\n"])]
    assert read(paths).rows == [["a", "b"]]
    with pytest.raises(InputError, match="no rows"):
        read(paths[::2])


def test_files_with_other_columns_are_refused(write):
    with pytest.raises(InputError, match=r"b\.csv: its columns .* differ from those of .*a\.csv"):
        open_table([write("head,tail\na,b\n", "a.csv"), write("head,tail,x\na,b,c\n", "b.csv")])


def test_a_missing_file_suggests_the_nearest(write):
    folder = write("", "train.tsv").parent
    with pytest.raises(InputError, match=r"pairs\.p: no file .*trian\.tsv.*'train\.tsv'"):
        open_table(folder / "trian.tsv", key="pairs.p")
    write("", "notes.txt")
    with pytest.raises(InputError, match=r"not a regular file.*It holds notes\.txt, train\.tsv"):
        open_table(folder)


def test_a_name_in_another_unicode_form_is_spelled_out(write):
    with pytest.raises(InputError, match=r"written 'e\\u0301', and '\\xe9' is the same text"):
        open_table(write("head,tail,\xe9\na,b,c\n")).column("e\u0301")


def test_reading_makes_no_network_request(write, read, tmp_path, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address) or [])
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: attempts.append(address))
    pd.DataFrame({"head": ["a"], "tail": ["b"]}).to_parquet(tmp_path / "t.parquet")
    assert read([write("head,tail\na,b\n"), tmp_path / "t.parquet"]).rows == [["a", "b"]] * 2
    assert attempts == []


def test_a_fingerprint_follows_content_and_settings(write):
    path = write("a,b\n")
    before, status = fingerprint(path), path.stat()
    assert fingerprint(write("a,b\n", "copy/table.txt"), TableFormat()) == before
    assert fingerprint(path, TableFormat(header=False)) != before
    write("a,c\n")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert fingerprint(path) != before


def test_a_large_file_is_known_by_its_size_and_time(write, monkeypatch):
    monkeypatch.setattr("kglink.data.tables.opening.HASHED_BYTES", 1)
    path = write("a,b\n")
    before = fingerprint(path)
    assert fingerprint(path) == before
    os.utime(path, (1, 1))
    assert fingerprint(path) != before


def test_the_fingerprint_of_a_frame():
    def of(*values):
        return fingerprint(pd.DataFrame({"a": pd.Categorical(values)}))

    assert of("x", "y") == of("x", "y") != of("x", "z")


@pytest.mark.parametrize("settings", [{"delimiter": "ab"}, {"encoding": "rot13"}, {"skip": -1}, {"sep": ","}])
def test_bad_settings_name_their_key(settings):
    with pytest.raises(InputError, match=rf"^format\.{next(iter(settings))}: "):
        TableFormat.parse(settings, "format")
