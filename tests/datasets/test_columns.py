"""Which columns are used, and what becomes of text and gaps."""

import pytest

pytestmark = pytest.mark.usefixtures("any_piece_size")


def table_of(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def column(table, name):
    return next(column for column in table.report.columns if column.name == name)


@pytest.mark.parametrize("features", [["c", "a, b"], ["C", "A,B"]])
def test_features_come_in_the_order_given(read, features):
    table = read('"a, b",y,c,d\n1,2,3,4\n', features=features)
    assert table.features == ["c", "a, b"]
    assert table.values.tolist() == [[3, 1, 2]]
    assert column(table, "d").role == "left_out"


def test_a_list_of_columns_may_be_written_with_commas(read):
    assert read("a,b,c,y\n1,2,3,4\n", exclude=["a, c"]).features == ["b"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": "pric"}, "target: the file has no column 'pric'. Did you mean 'price'"),
        ({"target": "red"}, "target: the file has no column 'red'"),
        ({"target": None}, "target: it is missing. Use one of: x, X, tint, price"),
        ({"target": "price", "features": ["price"]}, "'price' is the target"),
        ({"target": "price", "features": ["x_"]}, "'x_' fits 2 columns"),
    ],
)
def test_a_name_that_fits_no_single_column_is_refused(refusal, options, cause):
    assert cause in refusal("x,X,tint,price\n1,2,blue,3\n4,5,red,6\n7,8,blue,9\n", **options)


def test_columns_of_one_name_are_told_apart(read, refusal):
    assert read("x,x,y\n1,2,3\n").features == ["x (column 1)", "x (column 2)"]
    assert "'y' fits 2 columns" in refusal("x,y,y\n1,2,3\n")


def test_the_row_labels_of_a_data_frame_are_no_feature(read):
    table = read(",x,y\n0,5,6\n1,7,8\n")
    assert table.features == ["x"]
    assert "row labels" in column(table, "column_1").note


@pytest.mark.parametrize("place", [0, 17, 39])
@pytest.mark.parametrize("values", [range(40), [0, 1] * 20], ids=["many", "two"])
def test_a_stray_word_never_turns_numbers_into_categories(read, refusal, values, place):
    content = table_of(x=[*values[:place], "oops", *values[place + 1 :]], y=range(40))
    assert f"Line {place + 2} has 'oops' in 'x'" in refusal(content)
    table = read(content, missing=["OOPS"])
    assert table.values.shape == (39, 2)
    assert [row.line for row in table.report.rows] == [place + 2]


def test_a_word_that_fills_most_of_a_column_of_numbers_is_still_stray(refusal):
    content = table_of(x=["pending"] * 30 + list(range(10)), y=range(40))
    assert "Line 2 has 'pending'" in refusal(content)


@pytest.mark.parametrize("form", ["${}", "{} kg", "{}%", "({})", "<{}"])
def test_numbers_with_a_unit_are_not_categories(refusal, form):
    content = table_of(x=[form.format(n % 3) for n in range(9)], y=range(9))
    assert f"Line 2 has '{form.format(0)}'" in refusal(content)


def test_numbers_are_categories_when_the_user_says_so(read):
    table = read(table_of(x=[1, 2, "3+", 1] * 5, y=range(20)), categorical=["x"])
    assert table.features == ["x=2", "x=3+"]
    assert table.values[:4, :2].tolist() == [[0, 0], [1, 0], [0, 1], [0, 0]]


def test_case_is_kept_in_short_codes_and_merged_in_words(read):
    content = table_of(gene=["AA", "Aa", "aa"] * 2, sex=["male", "Male", "female"] * 2, y=range(6))
    table = read(content)
    assert table.features == ["gene=Aa", "gene=aa", "sex=Male"]
    assert table.values[:3, 2].tolist() == [1, 1, 0]
    assert "'Male' = 'male'" in column(table, "sex").note
    assert read(content, categorical=["sex"]).features[2:] == ["sex=Male", "sex=male"]


@pytest.mark.parametrize("count", [5, 120])
def test_ids_are_left_out_with_their_gaps_unless_asked_for(read, refusal, count):
    content = table_of(id=["", *(f"u{n}" for n in range(1, count))], x=range(count), y=range(count))
    table = read(content)
    assert table.values.shape == (count, 2)
    assert "looks like ids" in column(table, "id").note
    assert "categorical" in refusal(content, features=["id"])
    assert read(content, categorical=["id"]).values.shape == (count - 1, count)


def test_each_row_with_a_gap_is_reported(read):
    x = [1, "NA", 3, "", "#DIV/0!", "inf", "-", -999, 9, 10, 11, 12, 13, 14]
    t = ["None", "only here"] + ["None", "Some"] * 5 + ["None", "n/a"]
    table = read(table_of(x=x, t=t, y=range(14)), missing=["-999.0"])
    assert table.features == ["x", "t=Some"]
    assert table.values[:, -1].tolist() == [0, 2, 8, 9, 10, 11, 12]
    assert [row.line for row in table.report.rows] == [3, 5, 6, 7, 8, 9, 15]
    assert table.report.rows[-1].reason == "No finite value for t."
    assert (column(table, "x").gaps, table.report.rows_left_out) == (6, 7)


def test_a_mostly_empty_column_does_not_take_the_rows_with_it(read):
    content = table_of(x=range(30), note=[""] * 27 + ["a", "b", "a"], y=range(30))
    assert read(content).values.shape == (30, 2)
    assert read(content, features=["x", "note"]).values.tolist()[1] == [28, 1, 28]


def test_a_text_target_is_classes_in_alphabetical_order(read, refusal):
    table = read(table_of(x=range(4), y=["yes", "No", "no", "YES"]))
    assert table.values[:, -1].tolist() == [1, 0, 0, 1]
    assert table.count_classes() == 2
    table = read(table_of(x=range(6), y=list("cabcab")))
    assert (table.values[:, -1].tolist(), table.class_names) == ([2, 0, 1] * 2, ["a", "b", "c"])
    assert "differs in every row" in refusal(table_of(x=range(4), y=list("abcd")))


def test_limits_count_the_features_that_categories_become(refusal):
    content = table_of(t=list("abcde") * 4, y=range(20))
    assert "4 features" in refusal(content, 413, limits={"max_features": 3})
    assert "20 rows of 5 columns" in refusal(content, 413, limits={"max_dense_bytes": 500})


MARKED = "a,b,y\n0.1,0.8,0.7\n-999,0.5,0.2\n0.3,0.4,0.4\n0.5,-888,0.8\n0.7,0.2,0.9\n0.9,0.6,0.1\n"


@pytest.mark.parametrize("missing", [["-999, -888"], ["-999,-888"], ["-999", "-888.0"]])
def test_markers_of_gaps_may_be_listed_with_commas(read, missing):
    report = read(MARKED, missing=missing).report
    assert [row.line for row in report.rows] == [3, 5]
    assert "matches nothing" not in str(report.notes)


def test_a_marker_that_matches_nothing_is_reported(read):
    report = read(MARKED, missing=["-999, -88, unknown, NA"]).report
    assert [note.split("'")[1] for note in report.notes if "nothing" in note] == ["-88", "unknown"]


def test_a_marker_may_hold_a_comma_of_its_own(read, refusal):
    german = MARKED.replace(",", ";").replace(".", ",").replace("-999", "-999,5")
    assert read(german, missing=["-999,5"]).report.rows_left_out == 1
    towns = table_of(town=['"Paris, TX"', "Lyon", "Nice", "Lyon", "Nice"], y=range(5))
    assert read(towns, missing=["Paris, TX"]).report.rows_left_out == 1

    both = towns.replace("Nice", "Paris")
    assert "one value or several" in refusal(both, missing=["Paris, TX"])
    assert read(both, missing=['"Paris, TX"']).report.rows_left_out == 1
    assert "one value or several" in refusal(MARKED, missing=["0,9"])
