import pytest

from kglink.errors import InputError

LINKS = [["urn:a", "urn:p", "urn:café"], ["_:é1", "urn:p", "urn:a"]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.txt", '<urn:a> <urn:p> <urn:caf\\u00E9> . # c\n_:é1 <urn:p> <urn:a> .\n<urn:a> <urn:q> "x"@en .'),
        ("g.nt", '<urn:a><urn:p><urn:café>.\r\n<urn:a><urn:q>"\0".\r\n_:é1<urn:p><urn:a>.\r\n'),
        ("g.nq", '<urn:a> <urn:p> <urn:café> <urn:g> .\n_:é1 <urn:p> <urn:a> .\n_:b <urn:q> "x" _:g .\n'),
        ("g.txt", "@prefix : <urn:> .\n:a :p :café ; :q 7 .\n_:é1 :p :a .\n"),
        ("g.ttl", '<urn:a> <urn:p> <urn:café> , """two\nlines""" .\n_:é1 <urn:p> <urn:a> .\n'),
    ],
)
def test_links_are_kept_and_literals_counted(write, read, name, text):
    table = read(write(text, name))
    assert table.rows == LINKS
    assert "skipped 1 statement(s)" in table.notes[0]


def test_a_node_without_a_label_gets_the_same_id_each_time(write, read):
    path = write("<urn:a> <urn:p> [ <urn:p> <urn:b> ], [] .", "g.ttl")
    rows = read(path).rows
    assert len({cell for row in rows for cell in row if cell.startswith("_:")}) == 2
    assert read(path).rows == rows


@pytest.mark.parametrize(
    "line",
    [
        "<urn:a> <urn:p> .",
        "<urn:a> <urn:p> <urn:b>",
        "<urn:\\UFFFFFFFF> <urn:p> _:b .",
        "<urn:a> <urn:p> <urn:b .\n_:c <urn:p> <urn:d> .",
    ],
)
def test_a_bad_statement_is_named(write, read, line):
    with pytest.raises(InputError, match=r"t\.nt.*(line [23]|urn:b .* no closing >)"):
        read(write(f"<urn:a> <urn:p> <urn:b> .\n{line}\n", "t.nt"))
