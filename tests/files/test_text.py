"""Text files as people, Windows, spreadsheets and other programs save them."""

import bz2
import csv
import gzip
import lzma

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from kde_tasks.errors import InputError
from storage import open_store
from storage.datasets import ingest
from storage.tables.notation import number
from storage.tables.options import ReadOptions
from tests.files.tables import (
    CLEAN,
    CSV,
    FEATURES,
    HEADER,
    LINES,
    assert_clean,
    frame_of,
    notices,
    text,
    with_cell,
)

GERMAN = CLEAN.to_csv(index=False, sep=";", decimal=",")
SAME = {
    "semicolons and decimal commas": GERMAN,
    "Excel on Windows": "\ufeffsep=;\r\n" + GERMAN.replace("\n", "\r\n") + ";;;\r\n;;;\r\n",
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "aligned with spaces": CLEAN.to_string(index=False),
    "spaces and tabs": CSV.replace(",", " \t "),
    "spaces and decimal commas": GERMAN.replace(";", " "),
    "BOM": "\ufeff" + CSV,
    "CRLF": CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "CRLF twice over": CSV.replace("\n", "\r\r\n"),
    "no last newline": CSV.rstrip(),
    "end-of-file mark": CSV + "\x1a",
    "titles": text("Beans, as weighed", "Exported 2024-01-31 12:00", "") + CSV,
    "padded titles": text("Beans,,,", "Rate,1000,,", ",,,") + CSV,
    "comments": text('# a 5" sieve', "# x,y,z,w", HEADER, *LINES[:9], "# pause", *LINES[9:]),
    "NumPy's header": "# " + CSV.replace(",", " "),
    "units": text(HEADER, "mm,g,n,-", *LINES),
    "two header rows": text("Size,Size,,", HEADER, *LINES),
    "empty rows": text(HEADER, "", *LINES[:5], "", "  ", ",,,", *LINES[5:], "", ""),
    "spaces around values": CSV.replace(",", " , "),
    "all quoted": CLEAN.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "spaces before quotes": CLEAN.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "trailing delimiter": CSV.replace("\n", ",\n"),
    "trailing delimiter on values": text(HEADER, *(line + "," for line in LINES)),
    "joined files": text("\ufeff" + HEADER, *LINES[:9], "\ufeff" + HEADER, *LINES[9:]),
    "Markdown": text(*(f"| {it.replace(',', ' | ')} |" for it in (HEADER, "-,-,-,-", *LINES))),
    "thousands": CLEAN.assign(mass=CLEAN["mass"].map("{:,}".format)).to_csv(index=False),
    "exponents": CLEAN.to_csv(index=False, float_format="%.6E"),
    "real minus signs": CSV.replace("-", "−"),
    "decomposed accents": CSV.replace("é", "e\u0301", 2),
    "pandas's index": CLEAN.to_csv(),
    "pandas's index twice": CLEAN.reset_index(names="Unnamed: 0").to_csv(),
    "R's write.csv": CLEAN.rename(index=lambda row: str(row + 1)).to_csv(quoting=2),
    "R's write.table": CLEAN.to_csv(sep=" ", index_label=False, quoting=2),
    "an Id that counts": CLEAN.to_csv(index_label="Id"),
    "notes": CLEAN.assign(note=[f'a, "b"\n{row}' for row in range(30)]).to_csv(index=False),
    "inch marks": text(HEADER + ",size", *(f'{it},{n}" pipe' for n, it in enumerate(LINES))),
    "dates": CLEAN.assign(day=pd.date_range("2024-01-01", periods=30)).to_csv(index=False),
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
}


@pytest.mark.parametrize("form", SAME)
def test_other_forms_give_the_clean_table(read, form):
    assert_clean(read(content=SAME[form]))


@pytest.mark.parametrize("form", SAME)
def test_so_do_small_blocks(read, form, monkeypatch):
    monkeypatch.setattr("storage.tables.text.block_characters", lambda columns: 50)
    assert_clean(read(content=SAME[form]))


@pytest.mark.parametrize("top", ["", "Beans\n\n", "# from the scales\n"])
@pytest.mark.parametrize("body", [CSV, GERMAN, CSV.replace(",", "  ")])
def test_a_file_without_a_header_loses_no_row(read, top, body):
    dataset = read(content=top + body.partition("\n")[2], label=("column4",))
    assert_clean(dataset, names=["column1", "column2", "column3"])
    assert "no header" in notices(dataset)


@pytest.mark.parametrize("names", [["0", "1", "2"], ["1990", "2000", "2010"]])
def test_numbers_can_name_columns(read, names):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=names)
    dataset = read(content=frame.to_csv(index=False))
    assert list(dataset.columns) == names and dataset.count == 20


@pytest.mark.parametrize("top", ["", "Wert\n"])
def test_one_column_with_decimal_commas(read, top):
    assert read(content=top + "1,5\n-0,25\n12,05\n").x[:].tolist() == [[1.5], [-0.25], [12.05]]


def test_a_header_may_lack_the_name_of_the_first_column(read):
    lines = [f"{line.rpartition(',')[2]},{line.rpartition(',')[0]}," for line in LINES]
    content = text(";;; A comment", "", ",".join(FEATURES) + ",", "", *lines)
    assert_clean(read(content=content, label=("column1",)))


def test_tabs_win_over_the_spaces_in_texts(read):
    frame = CLEAN.assign(note=[f"bag {row}" for row in range(30)], remark="")
    assert_clean(read(content=frame.to_csv(index=False, sep="\t")))


@pytest.mark.parametrize(
    ("content", "cause", "options"),
    [
        (CSV.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (CSV.replace(",", "\t").encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (CSV.replace(",", "^"), "--delimiter", {"delimiter": "^"}),
    ],
)
def test_an_option_settles_what_the_file_does_not_show(read, content, cause, options):
    with pytest.raises(InputError, match=cause):
        read(content=content)
    assert_clean(read(content=content, **options))


@pytest.mark.parametrize(("mark", "value"), [(",", 1.234), (".", 1234)])
def test_a_mark_before_three_digits_is_not_guessed(read, mark, value):
    content = "a;b\n1,234;7\n5,678;9\n"
    with pytest.raises(InputError, match="--decimal"):
        read(content=content)
    assert read(content=content, decimal=mark).x[:][0, 0] == value


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_cell(0, "mass", "heavy"), "t.csv, row 2, column 'mass': 'heavy' is not a number"),
        (with_cell(29, "length", "<0.5"), "t.csv, row 31, column 'length'"),
        (with_cell(4, "count", "-inf"), "t.csv, row 6, column 'count': '-inf' is not finite"),
        (with_cell(4, "count", "1e999"), "row 6, column 'count'.*not finite"),
        (with_cell(4, "mass", "#DIV/0!"), "row 6, column 'mass'"),
        (text("T", "", HEADER, "", '1,2,3,"a', 'b"', "# c", *LINES, "1,x,3,a"), "row 38, column"),
        (text("a,b", "oops,3", *["1.5,2"] * 9), "row 2, column 'a'"),
        (text("a,b", *["1,none yet"] * 1200, *(f"1,{n}" for n in range(999))), "row 2, column 'b'"),
        (CSV + "1.5,2", "row 32 has 2 of 4 columns.*truncated"),
        (text(HEADER, *LINES[:20], "1,2,3,red,dark", *LINES[20:]), "row 22 has 5 of 4"),
        (text(HEADER, *LINES[:20], '1,2,3,"red', *LINES[20:]), "row 22 opens a quote"),
        (text(HEADER, *(line.replace(".", ",") for line in LINES)), "4 names for 6 columns"),
        (text(HEADER, *(line.replace(".", ",", 1) for line in LINES)), "4 names for 5 columns"),
        (CSV + ",".join(map(str, CLEAN[FEATURES].sum().round(2))) + ",Total", "holds the sums"),
    ],
)
def test_a_slip_is_named_with_its_place(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content=content)


def test_a_slip_far_down_a_file_has_its_own_row(read, monkeypatch):
    monkeypatch.setattr("storage.tables.text.block_characters", lambda columns: 5000)
    with pytest.raises(InputError, match="row 3003, column 'mass'"):
        read(content=text(HEADER, *LINES * 50, "", *LINES * 50, "1,x,3,red"))


@pytest.mark.parametrize("gap", ["", " ", "NA", "NaN", "nan", "?", "N/A", "#N/A", "null"])
def test_rows_with_gaps_are_left_out_and_counted(read, gap):
    dataset = read(content=with_cell(0, "mass", gap))
    assert_clean(dataset, CLEAN[1:])
    assert dataset.left_out["missing"] == 1 and "1 of 30 rows" in notices(dataset)


def test_a_row_of_gaps_keeps_its_number(read):
    assert list(frame_of(read(content='x\n1.5\n\n2.5\n""\n3\n\n')).index) == [0, 2, 4]
    assert list(frame_of(read(content="x,y\n,\n1.5,2\n\n,\n3,4\n")).index) == [1, 3]
    assert list(frame_of(read(content="?,?,?\n7,,\n1.5,2,1\n3,4,1\n")).index) == [2, 3]


def test_a_column_that_starts_late_is_not_lost(read):
    dataset = read(content=text("a,b", *["1,"] * 1500, "2,0.5", "3,1.5"))
    assert dataset.x[:].tolist() == [[2, 0.5], [3, 1.5]]


@pytest.mark.parametrize(
    ("cell", "mark", "value"),
    [
        ("$1,234.50", ".", 1234.5),
        ("1.234,5 €", ",", 1234.5),
        ("1 234,5", ",", 1234.5),
        ("1'234.5", None, 1234.5),
        ("12.5%", None, 0.125),
        ("(3.5)", None, -3.5),
        ("3.5-", None, -3.5),
        ("1.5D+02", None, 150),
        ("１２.５", None, 12.5),
        ("1,5", None, None),
        ("1,2,3", ".", None),
        ("1.2.2020", ",", None),
        ("1_000", None, None),
    ],
)
def test_numbers_as_they_are_written(cell, mark, value):
    assert number(cell, mark) == value


@settings(max_examples=40)
@given(
    rows=st.lists(st.tuples(*[st.floats(-1e30, 1e30)] * 2), min_size=1, max_size=7),
    labels=st.lists(st.text("ab1 ,;\t\"'#é/=").map(str.strip).filter(bool), min_size=7),
    delimiter=st.sampled_from(",;\t"),
)
def test_what_pandas_writes_is_read_back_exactly(tmp_path_factory, rows, labels, delimiter):
    folder = tmp_path_factory.mktemp("pandas")
    frame = pd.DataFrame(rows, columns=["x", "y"]).assign(label=labels[: len(rows)])
    frame.to_csv(folder / "t.csv", index=False, sep=delimiter)
    found = frame_of(
        ingest(open_store(folder / "store"), [f"{folder}/t.csv"], ReadOptions(decimal="."))
    )
    assert_array_equal(found[["x", "y"]], frame[["x", "y"]])
    assert list(found["label"]) == list(frame["label"])
