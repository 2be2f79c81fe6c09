"""A CSV as people save it gives the numbers of the clean one, or a message with the cause."""

import csv
import io

import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("any_piece_size")

CLEAN = "size m2,town,y\n1234.5,Köln,-3\n85.25,Oslo,1.125\n0.5,Köln,2000\n7,Oslo,4\n1500,Köln,5\n"
NUMBERS = [[1234.5, 0, -3], [85.25, 1, 1.125], [0.5, 0, 2000], [7, 1, 4], [1500, 0, 5]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)


def quoted(text, separator):
    out = io.StringIO()
    csv.writer(out, quoting=csv.QUOTE_ALL).writerows(
        csv.reader(text.splitlines(), delimiter=separator)
    )
    return out.getvalue()


SAVED = {
    "clean": CLEAN,
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "decimal commas in quotes": quoted(GERMAN, ";"),
    "thousands points": GERMAN.replace("1234", "1.234").replace("1500", "1.500"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1500", '"1,500"'),
    "a spreadsheet's export": f"Prices, 2024;;\n;;\n{GERMAN};;\n".replace("\n", "\r\n").encode(
        "cp1252"
    ),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": f"\n{CLEAN}".replace("\n", "\n\n  \n,,\n"),
    "title": f"My data\n\n{CLEAN}",
    "title that names the target": f"y\n# exported: today\n{CLEAN}",
    "group names": f"inputs,,output\n{CLEAN}",
    "separator line": f"sep=;\n{GERMAN}",
    "units row": f"{HEADER}\nm²,,EUR\n{BODY}",
    "totals row": f"{CLEAN}2827.25,Total,2007.125\n".replace("2827.25,Total", ",Total"),
    "footer": f"{CLEAN}\nSource: a survey\n",
    "names in another case": f" SIZE_M2 , Town , Y \n{BODY}",
    "header as a comment": f"# {CLEAN}",
    "spaces after separators": CLEAN.replace(",", ", ").replace("Oslo", '"Oslo"'),
    "aligned with spaces": CLEAN.replace("size m2", "size_m2").replace(",", "   "),
    "pipes": CLEAN.replace(",", "|"),
    "all quoted": quoted(CLEAN, ","),
    "separators at the end": CLEAN.replace("\n", ",\n"),
    "separators at the end of rows only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "typographic signs": CLEAN.replace("-3", "−３"),
    "exponents": CLEAN.replace("1500", "1.5E+03"),
    "accents apart": CLEAN.replace("0.5,Köln", "0.5,Ko\u0308ln"),
    "a category in capitals": CLEAN.replace("7,Oslo", "7, OSLO "),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_file_as_saved_gives_the_clean_numbers(read, saved):
    assert read(SAVED[saved], features=["Size M2", "town"]).values.tolist() == NUMBERS


@pytest.mark.parametrize("row", ["(1.5),c,no", "about 2,c,no", "oops,a,no"])
def test_a_flawed_first_row_is_not_taken_for_units(refusal, row):
    assert "Line 2 has" in refusal(f"x,t,y\n{row}\n1,a,yes\n2,b,yes\n")


def test_lines_that_are_not_data_are_reported(read):
    report = read(f"Survey\n{HEADER}\nm²,,EUR\n{BODY}see notes\n,Total,9\n").report
    assert [note[:6] for note in report.notes[1:]] == ["Line 1", "Line 3"]
    assert [(row.line, row.reason) for row in report.rows] == [
        (9, "Not a full row: 'see notes'."),
        (10, "Taken for a row of totals."),
    ]
    assert report.rows_left_out == 2


@pytest.mark.parametrize(
    ("content", "value", "as_point", "as_comma"),
    [
        ("x;y\n1;2\n1.234;5\n", "1.234", 1.234, 1234),
        ("x;y\n1;2\n1,234;5\n", "1,234", 1234, 1.234),
        ('x,y\n1,2\n"1,234",5\n', "1,234", 1234, 1.234),
    ],
)
def test_a_mark_that_could_be_either_needs_the_option(
    read, refusal, content, value, as_point, as_comma
):
    message = refusal(content)
    assert f"Line 3 has '{value}'" in message
    assert "decimal=comma" in message
    assert read(content, decimal="point").values[1, 0] == as_point
    assert read(content, decimal="comma").values[1, 0] == as_comma


def test_a_point_in_a_file_with_commas_between_fields_is_decimal(read):
    assert read("x,y\n1.234,2\n").values[0, 0] == 1.234


@pytest.mark.parametrize(("last", "first"), [("0,5", 1234), ("0.5", 1.234)])
def test_the_last_line_can_settle_the_mark_for_the_first(read, last, first):
    values = read("x;y\n" + "1.234;1\n" * 30 + f"{last};1\n").values
    assert values[:, 0].tolist() == [first] * 30 + [0.5]


def test_both_marks_in_one_file_are_refused(refusal):
    assert "Line 32 has '2.5'" in refusal("x;y\n" + "1,5;1\n" * 30 + "2.5;1\n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,a,2,3", "Line 33 has 4 fields"),
        ('1,"a,2', "Line 33 has a field whose end cannot be found"),
        ('1,a,"2', "Line 33 has a field whose end cannot be found"),
        ("1e200,a,2", "Line 33 has 1e+200"),
    ],
)
def test_a_broken_line_is_named(refusal, line, cause):
    rows = "1,a,2\n" * 28
    assert cause in refusal(f'x,t,y\n1,"two\nlines",2\n\n{rows}{line}\n{rows}')


def test_quotes_may_hold_separators_line_ends_and_quotes(read):
    table = read("x,t,y\n" + '1,"a, ""b""\nc",2\n3,5" pipe!,4\n5,"d,e",6\n' * 10)
    assert table.features == ["x", 't=a, "b" c', "t=d,e"]
    assert table.values.tolist() == [[1, 1, 0, 2], [3, 0, 0, 4], [5, 0, 1, 6]] * 10


def test_bad_bytes_are_named_with_the_option_that_reads_them(read, refusal):
    content = ("x,t,y\n" + f"1,{'a' * 5000},2\n" * 30 + "3,Москва,4\n").encode("cp1251")
    assert "Line 32 is not utf-8 text" in refusal(content)
    assert read(content, encoding="cp1251").features == ["x", "t=Москва"]
    assert "encoding: 'cp9' is not known" in refusal(content, encoding="cp9")


@pytest.mark.parametrize("content", ["1.5,2\n3,4\n", "1,5;2\n3;4\n", "Title\n1.5 2\n3 4\n"])
def test_without_a_header_no_row_is_lost(read, content):
    assert read(content, target="column_2").values.tolist() == [[1.5, 2], [3, 4]]


def test_a_first_line_of_numbers_is_a_header_only_when_that_is_plain(read, refusal):
    assert read("0,1\n5,6\n", target="1").values.tolist() == [[5, 6]]
    assert "header_line=1" in refusal("2019,2020\n5,6\n", target="2020")
    assert read("2019,2020\n5,6\n", target="2020", header_line=1).values.tolist() == [[5, 6]]


def test_every_digit_of_a_number_is_kept(read):
    random = np.random.default_rng(0)
    numbers = random.normal(size=(30, 3)) * 10.0 ** random.integers(-100, 100, (30, 3))
    out = io.StringIO()
    np.savetxt(out, numbers, header="a b y")
    assert np.array_equal(read(out.getvalue()).values, numbers)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("x,y\n", "no rows"),
        ("y\n1\n2\n", "no column to learn from"),
        (b"\x1f\x8b\x08", "damaged, and cannot be read as a compressed file"),
    ],
)
def test_a_file_with_no_table_is_refused(refusal, content, cause):
    assert cause in refusal(content)


HOUSES = "1 2 3\n4 5 7\n2 9 1\n3 3 3\n"


@pytest.mark.parametrize("separator", [" ", ","])
@pytest.mark.parametrize(
    "top",
    [
        "# house price data\nsize age price\n",
        "# price data\nsize age price\n",
        "#house price data\nsize age price\n",
        "house price data\nsize age price\n",
        "# the price of 4 houses\n# from 2024\nsize age price\n",
        "size age price\n# price in euros\n",
        "# a price list of houses\n# size age price\n",
    ],
)
def test_a_comment_that_names_the_target_is_not_the_header(read, top, separator):
    content = (top + HOUSES).replace("size age price", separator.join(["size", "age", "price"]))
    content = content.replace(HOUSES, HOUSES.replace(" ", separator))
    table = read(content, target="price")
    assert (table.features, table.values[:, -1].tolist()) == (["size", "age"], [3, 7, 1, 3])


@pytest.mark.parametrize(
    ("top", "cause"),
    [
        ("# house price data\nsize age cost\n", "Either line 1 or line 2"),
        ("# house price data\n# size age price\n", "Either line 1 or line 2"),
        ("# some price data on houses\nsize age cost\n", "no column 'price'"),
        ("# some price data on houses\n", "no column 'price'"),
    ],
)
def test_a_comment_that_only_might_be_the_header_is_not_guessed_at(refusal, top, cause):
    assert cause in refusal(top + HOUSES, target="price")


def test_a_header_may_begin_with_a_column_of_row_numbers(read):
    assert read("#,size,y\n,m,kg\n1,2,3\n2,5,7\n3,9,1\n").features == ["#", "size"]
