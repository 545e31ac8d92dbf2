import gzip
import os
import subprocess
import sys

import pytest

from kglink.data.tables import open_table
from kglink.data.tables.format import MAX_CELL, MAX_COLUMNS, MAX_LINE
from kglink.errors import InputError

HEADER = "head\trelation\ttail\n"


def test_cells_are_never_retyped(write, read):
    ids = ["nan", "NA", "null", "007", "7", "1e3", "true", "1,5"]
    assert read(write("id\n" + "\n".join(ids)), kind="entities").rows == [[id] for id in ids]


@pytest.mark.parametrize(
    "texts",
    [
        ['"never closed', "plain", "more"],
        ['"opens here', "plain", 'closes here"'],
        ['"Weird Al" Yankovic', '"Heroes"'],
        ['a 5" disk', '"Heroes"'],
    ],
)
def test_stray_quotes_in_a_tsv_are_text(write, read, texts):
    rows = [[f"e{number}", text] for number, text in enumerate(texts)]
    table = read(write("id\ttext\n" + "\n".join(map("\t".join, rows))), kind="entities")
    assert table.rows == rows
    assert "quotes are part of the text" in table.notes[0]


def test_a_tsv_that_a_spreadsheet_quoted(write, read, small_batches):
    long = "a line\n\n" * 40 + "the end"
    table = read(write(f'id\ttext\ne1\t"say ""hi"""\ne2\t"{long}"\ne3\t"a\tb"\n'), kind="entities")
    assert table.rows == [["e1", 'say "hi"'], ["e2", long], ["e3", "a\tb"]]
    assert table.lines == [2, 3, 84]


def test_a_stray_quote_far_down_decides_for_the_whole_tsv(write, read):
    table = read(write('e0\t"Heroes"\n' + "e1\tplain\n" * 2000 + 'e2\t"open\n'), kind="entities")
    assert (table.rows[0], table.rows[-1]) == (["e0", '"Heroes"'], ["e2", '"open'])


def test_spaces_around_quoted_cells(write, read):
    assert read(write('head, tail\n "a, b" , "c" \n')).rows == [["a, b", "c"]]


@pytest.mark.parametrize("cell", ['"never closed', '"closed" early'])
def test_a_broken_quote_in_a_csv_names_its_line_and_the_setting(write, read, cell):
    path = write(f"head,tail\na,b\nc,{cell}\ne,f\n", "t.csv")
    with pytest.raises(InputError, match=r"t\.csv, line 3: .*`pairs\.p\.format\.quoting: false`"):
        read(path, key="pairs.p")
    assert read(path, quoting=False).rows[1] == ["c", cell]


@pytest.mark.parametrize("row", ["a\tr", "a\tr\tb\tc", "a r b"])
@pytest.mark.parametrize("above", [0, 1, 1500])
@pytest.mark.parametrize("header", ["", HEADER])
def test_a_malformed_row_names_its_line(write, read, row, above, header):
    path = write(header + "e1\tr\te2\n" * above + row + "\n" + "e2\tr\te3\n" * 3)
    with pytest.raises(InputError, match=rf"table\.txt, line {above + 1 + bool(header)}: expected 3 cell"):
        read(path)


def test_a_value_in_the_margin_is_not_dropped(write, read):
    with pytest.raises(InputError, match="line 1202: a value stands in a column that is otherwise empty"):
        read(write(",head,tail\n" + ",a,b\n" * 1200 + "x,a,b\n"))


def test_decimal_commas_are_no_delimiters(write, read):
    assert read(write("p1;1,5\np2;2,25\n", "t.csv"), kind="entities").rows == [["p1", "1,5"], ["p2", "2,25"]]


def test_an_ambiguous_delimiter_names_the_setting(write, read):
    path = write("f1,war|love\nf2,space|robots\n")
    with pytest.raises(InputError, match=r"by comma or by pipe.*`format\.delimiter: comma`"):
        read(path)
    assert read(path, delimiter="comma").rows[0] == ["f1", "war|love"]


def test_a_header_settles_the_delimiter(write, read):
    table = read(write("film,keywords\nf1,war|love\nf2,space|robots\n"))
    assert (table.columns, table.rows[0]) == (["film", "keywords"], ["f1", "war|love"])


@pytest.mark.parametrize("delimiter", ["^", "]", "\\", "§", "\x01"])
def test_any_delimiter_can_be_set(write, read, delimiter):
    path = write(f'head{delimiter}tail\n"a{delimiter}b"{delimiter}c\n')
    assert read(path, delimiter=delimiter).rows == [[f"a{delimiter}b", "c"]]


def test_double_colons_separate_cells_only_where_nothing_else_does(write, read):
    assert read(write("1::7::4\n2::9::5\n")).rows == [["1", "7", "4"], ["2", "9", "5"]]
    films = write("1::Heat, The (1995)::Crime|War\n2::Up (2009)::Comedy\n", "movies.dat")
    assert read(films, kind="entities").rows[0] == ["1", "Heat, The (1995)", "Crime|War"]
    for delimiter in "\t, ":
        rows = [["Gene::1", "binds", "Gene::2"], ["Gene::2", "binds", "Gene::3"]]
        assert read(write("\n".join(map(delimiter.join, rows)))).rows == rows


def test_backslashes_escape_quotes_only_where_nothing_else_fits(write, read):
    escaped = write('head,tail\n"say \\"a, b\\"",c\n"C:\\\\",d\n')
    assert read(escaped).rows == [['say "a, b"', "c"], ["C:\\", "d"]]
    assert read(write('head,tail\n"C:\\",d\n')).rows == [["C:\\", "d"]]
    assert read(write('head\ttail\n"5\\" disk"\tb\n'), quoting="backslash").rows == [['5" disk', "b"]]


def test_rows_may_leave_out_their_last_cells_on_request(write, read):
    path = write("id\tname\tsynonym\na\tAsh\tash tree\nb\tBirch\n")
    with pytest.raises(InputError, match=r"line 3: .*`format\.short_rows: true`"):
        read(path, kind="entities")
    assert read(path, kind="entities", short_rows=True).rows[1] == ["b", "Birch", ""]


@pytest.mark.parametrize("line", ["a\tr\tb\n", '"a"\t"r"\t"b"\n', '"a","r","b"\n', '["a", "r", "b"]\n'])
def test_a_stream_starts_without_a_pass_over_the_file(write, small_batches, line):
    path = write(gzip.compress(line.encode() * 200_000)[:-12])  # The damage at its end shows any pass.
    batches = open_table(path, streaming=True).batches()
    assert next(batches).table.to_pylist()[0] == {"1": "a", "2": "r", "3": "b"}
    with pytest.raises(InputError, match="cannot read"):
        next(open_table(path).batches())


def test_windows_1252_that_shows_only_on_the_last_line(write, read, small_batches):
    table = read(write((HEADER + "a\tr\tb\n" * 100 + "a\tr\tcafé €").encode("cp1252")))
    assert table.rows[-1][2] == "café €"
    assert "Windows-1252" in table.notes[0]


def test_damaged_utf8_is_not_taken_for_windows_1252(write, read):
    with pytest.raises(InputError, match=r"line 2: this is not cp1252 text.*format\.encoding"):
        read(write(f"{HEADER}é\tr\tb\n".encode() + b"\xe9\tr\tb\n"))


def test_another_encoding_can_be_set(write, read):
    assert (
        read(write(f"{HEADER}東京\tr\t日本\n".encode("shift_jis")), encoding="shift_jis").rows[0][0] == "東京"
    )


def test_the_locale_does_not_matter(write):
    code = (
        "import sys; from kglink.data.tables import open_table;"
        "print(ascii(next(open_table(sys.argv[1]).batches()).table.to_pylist()))"
    )
    path = write("head,tail\nZoë,東京\n")
    environment = os.environ | {
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONCOERCECLOCALE": "0",
        "USE_TORCH": "0",
    }
    printed = subprocess.check_output([sys.executable, "-c", code, path], env=environment, text=True)
    assert printed.strip() == ascii([{"head": "Zoë", "tail": "東京"}])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"\n \n,,\n", "no rows"),
        (b"a\tb\nc\0\td\n", "line 2: this is not utf-8"),
        (gzip.compress(b"a\tb\n" * 1000)[:-12], "cannot read"),
        ("a\tb\n".encode("utf-16")[:-1], "not utf-16"),
        (b"id,name,name\n1,a,b\n", "line 1: two columns are named 'name'"),
    ],
    ids=["empty", "blank", "binary", "cut gzip", "cut utf-16", "same names"],
)
def test_unreadable_files(write, read, content, message):
    with pytest.raises(InputError, match=message):
        read(write(content), kind="entities")


@pytest.mark.parametrize(
    ("start", "piece", "count", "message"),
    [
        ("e2,", "x", MAX_LINE, "longer than the limit of 16,000,000"),
        ("e2,", "x", MAX_CELL + 1, "a cell is longer than the limit"),
        ('e2,"', "x" * 999 + "\n", MAX_CELL // 900, "a quote is not closed within the limit"),
        ("e2", ",x", MAX_COLUMNS, "more than the limit of 20,000 columns"),
    ],
    ids=["line", "cell", "quote", "columns"],
)
def test_limits(write, read, start, piece, count, message):
    with pytest.raises(InputError, match=f"line 3: {message}"):
        read(write(f"id,text\ne1,a\n{start}{piece * count}\n"), kind="entities")


def test_a_cell_at_the_limit_is_read(write, read):
    assert read(write(f"id,text\ne1,{'é' * MAX_CELL}\n"), kind="entities").rows == [["e1", "é" * MAX_CELL]]
