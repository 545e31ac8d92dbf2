from pathlib import Path

import pytest

from kglink.errors import InputError

DATA = Path(__file__).parents[5] / "shared" / "data"


@pytest.mark.parametrize(
    ("text", "kind", "columns"),
    [
        ("mention,sense\nm1,0140\nm2,0146", "triples", ["mention", "sense"]),
        ("drug,relation,disease\naspirin,treats,pain", "triples", ["drug", "relation", "disease"]),
        ("h,r,t\na,b,c", "triples", ["h", "r", "t"]),
        ("#head,tail\na,b", "triples", ["#head", "tail"]),
        (",head,tail\n0,a,b", "triples", ["1", "head", "tail"]),
        ("film,year\nAlien,1979\nHeat,NA\nUp,2009", "entities", ["film", "year"]),
        ("id,2019,2020\na,1,2", "entities", ["id", "2019", "2020"]),
        ("paperId,abstract\nabc,words", "entities", ["paperId", "abstract"]),
        ("name,kind\nopen,function\nname,property", "entities", ["name", "kind"]),
        ("paper_id,2019\na,1", "entities", ["paper_id", "2019"]),
        ("source,type,target\na,type,b", "triples", ["source", "type", "target"]),
        ("tail,head,relation\nbody,head,part_of", "triples", ["tail", "head", "relation"]),
        ("#,name\n1,alice\n2,bob", "entities", ["#", "name"]),
        ("name\nalice\nbob", "entities", ["name"]),
        ("id,title,year,venue\n" + "p,,,\n" * 50, "entities", ["id", "title", "year", "venue"]),
    ],
)
def test_headers(write, read, text, kind, columns):
    table = read(write(text), kind=kind)
    assert (table.has_header, table.columns, table.lines[0]) == (True, columns, 2)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("alice,knows,bob\nbob,knows,carol", "triples"),
        ("root,parent_of,n1\nn1,next,n2\nn2,next,n3", "triples"),
        ("head,part_of,tail\nhand,part_of,arm", "triples"),
        ("arm,near,leg\nhead,opposite,tail", "triples"),
        ("s,r,o\na,b,c", "triples"),
        ("1,2\n3,4", "triples"),
        ("#python,related,#code\n#rust,related,#code", "triples"),
        ("Q1,name\nQ2,title", "entities"),
        ("e1,,\ne2,a,b\ne3,c,d", "entities"),
    ],
)
def test_first_rows_that_are_data(write, read, text, kind):
    table = read(write(text), kind=kind)
    assert (table.has_header, table.rows) == (False, [line.split(",") for line in text.split("\n")])


def test_an_undecided_row_is_kept_and_the_setting_named(write, read):
    path = write("drug,disease\naspirin,pain\n")
    table = read(path, key="pairs.treats")
    assert len(table.rows) == 2
    assert "`pairs.treats.format.header: true`" in table.notes[0]
    for table in read(path, header=True), read(path, expect=["Drug"]):
        assert (table.columns, table.rows, table.notes) == (["drug", "disease"], [["aspirin", "pain"]], [])


def test_a_misspelt_column_is_compared_with_the_header(write, read):
    with pytest.raises(InputError, match=r"no column 'drugs'\. Did you mean 'drug'"):
        read(write("drug,disease\naspirin,pain\n"), expect=["drugs"]).column("drugs")


def test_settings_override_detection(write, read):
    path = write("head,tail\na,b\n")
    assert read(path, header=False).rows == [["head", "tail"], ["a", "b"]]
    renamed = read(path, header=["x", "y"], skip=1)
    assert (renamed.columns, renamed.rows, renamed.lines) == (["x", "y"], [["a", "b"]], [2])
    with pytest.raises(InputError, match="line 1: expected 3 cell"):
        read(path, header=["x", "y", "z"])


@pytest.mark.parametrize("title", ["Links\n", "Links,\nof 2024,\n", "Exported,2024\n\n", "sep=,\n"])
def test_a_title_is_skipped_with_a_note(write, read, title):
    table = read(write(title + "head,tail\na,b\n"))
    assert (table.columns, table.rows) == (["head", "tail"], [["a", "b"]])
    assert "skipped" in table.notes[0]


@pytest.mark.parametrize("title", ["Links\n\n", "# Directed graph\n# FromNodeId\tToNodeId\n"])
def test_a_title_above_a_table_without_a_header(write, read, title):
    table = read(write(title + "0\t1\n0\t2\n"))
    assert (table.rows, table.lines) == ([["0", "1"], ["0", "2"]], [3, 4])
    assert "skipped" in table.notes[0]


def test_a_title_that_may_be_a_broken_row_names_the_setting(write, read):
    path = write("Links\n0\t1\n0\t2\n")
    with pytest.raises(InputError, match=r"line 1: .*`format\.skip: 1`"):
        read(path)
    assert read(path, skip=1).lines == [2, 3]


def test_files_joined_end_to_end(write, read):
    table = read(write("\ufeffhead,tail\na,b\n\ufeffhead,tail\nc,d\n"))
    assert table.rows == [["a", "b"], ["c", "d"]]
    assert "1 row(s) that repeat the header" in table.notes[0]


@pytest.mark.skipif(not DATA.exists(), reason="needs the public data sets")
@pytest.mark.parametrize(
    ("name", "kind", "columns", "count"),
    [
        ("wn18rr/train.tsv", "triples", ["1", "2", "3"], 86835),
        ("wn18rr/entity2text.tsv", "entities", ["1", "2"], 40943),
        ("wn18rr/relation2text.tsv", "entities", ["1", "2"], 11),
        ("codex-s/test.tsv", "triples", ["1", "2", "3"], 1828),
        ("codex-s/entity_types.csv", "triples", ["entity", "type"], 3280),
        ("wordnet-linking/train.tsv", "triples", ["mention", "sense"], 12524),
        ("wordnet-linking/mentions.tsv", "entities", ["id", "sentence"], 15524),
    ],
)
def test_published_files(read, name, kind, columns, count):
    table = read(DATA / name, kind=kind)
    lines = (DATA / name).read_text(encoding="utf-8").splitlines()[-count:]
    assert table.columns == columns
    assert table.rows == [
        [cell.strip() for cell in line.split("," if ".csv" in name else "\t")] for line in lines
    ]
