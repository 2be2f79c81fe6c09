"""Files in the forms in which data is published are read, or refused for their true cause."""

import gzip
import io
import random
import zipfile
from contextlib import suppress

import numpy as np
import pytest
import xlsxwriter
from scipy import sparse
from scipy.io import arff, savemat

from optsweep_core.datasets.tables import preview
from optsweep_core.domain.errors import UserError
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.service.datasets import UploadOptions
from tests.datasets.calls import written

TABLE = np.array([[1, 2, 3], [4, 5, 7], [2, 0, 1], [3, 3, 3.5]])
ROWS = "1,2,3\n4,5,7\n2,0,1\n3,3,3.5\n"
CSV = f"a,b,y\n{ROWS}".encode()
ARFF = "% A sample\n@RELATION demo\n" + "".join(f"@attribute {n} real\n" for n in "aby") + "@data\n"


def workbook(**sheets):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        for name, cells in sheets.items():
            sheet = book.add_worksheet(name)
            for place, row in cells.items() if isinstance(cells, dict) else enumerate(cells):
                sheet.write_row(*place if isinstance(place, tuple) else (place, 0), row)
    return file.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


SHEET = [["Survey"], [], ["a", "b", "y"], *TABLE.tolist()]
FORMS = {
    "arff": ((ARFF + "% 1,1,1\n" + ROWS + "%\n").encode(), "y"),
    "gzipped arff": (gzip.compress((ARFF + ROWS).encode()), "y"),
    "zip from a Mac": (zipped({"d/t.csv": CSV, "__MACOSX/d/._t.csv": b"junk"}), "y"),
    "workbook": (workbook(empty=[], data=SHEET), "y"),
    "npy": (written(np.save, TABLE), "column_3"),
    "npy with names": (written(np.save, np.rec.fromarrays(TABLE.T, names="a,b,y")), "y"),
    "mat": (written(savemat, {"X": TABLE[:, :2], "y": TABLE[:, 2], "about": {"a": 1}}), "y"),
    "sparse mat": (written(savemat, {"X": sparse.csc_array(TABLE[:, :2]), "y": TABLE[:, 2:]}), "y"),
    "sparse npz": (written(sparse.save_npz, sparse.coo_array(TABLE)), "column_3"),
    "R's table": (b'"a" "b" "y"\n"1" 1 2 3\n"2" 4 5 7\n"3" 2 0 1\n"4" 3 3 3.5\n', "y"),
    "R's row.names": (b"row.names,a,b,y\n1,1,2,3\n2,4,5,7\n3,2,0,1\n4,3,3,3.5\n", "y"),
    "UTF-16": (CSV.decode().encode("utf-16"), "y"),
    "single quotes": (b"'a','b','y'\n1,2,'3'\n4,5,'7'\n2,0,'1'\n3,3,'3.5'\n", "y"),
    "spaces, then a tab": (
        b'1.0   2  3\t"a b"\n4.0   5  7\t"c d"\n2.0   0  1\t"e"\n3.0   3  3.5\t"f g"\n',
        "column_3",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_table_as_its_preview_says(read, on_disk, form):
    content, target = FORMS[form]
    table = read(content, target=target)
    assert table.values.tolist() == TABLE.tolist()
    found = preview(on_disk(content), UploadOptions(), Limits())
    used = {one.name: one.values for one in found.columns if one.type != "unused"}
    assert used == dict(zip([*table.features, target], TABLE.T.tolist(), strict=True))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("3,5 1:0.5 2:1\n1 1:2 2:2\n0,2 1:3 2:4\n", "multi-label"),
        ("3 7 1:0.5 2:1\n1 7 1:2 2:1\n", "query id"),
        ("%%MatrixMarket matrix coordinate real general\n4 2 1\n1 1 0.5\n", "Matrix Market"),
        ("x,z,y\n1,5,2,5,3,5\n2,5,1,5,4,25\n3,5,7,5,5,5\n", "both between fields and before"),
        ("x,z,y\n1,5,2,3\n7,5,1,4\n3,5,7,5\n", "both between fields and before"),
        (b"%PDF-1.7\n1 0 obj\n", "a PDF"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "a PNG"),
        (random.Random(0).randbytes(2000), "it is binary"),
        ('[{"x": 1, "y": 2}]', "JSON"),
        (zipped({"a.csv": CSV, "b.csv": CSV}), "a zip of 2 files: a.csv and b.csv"),
        (workbook(one=SHEET, two=SHEET), "2 sheets have data. Use one of: one, two"),
        (written(np.save, np.array([{}, {}])), "pickle"),
        (ARFF + "{0 1, 2 3}\n", "sparse"),
        (ARFF + "1,2,3\n1,5,2,3\n", "Line 8 has 4 fields"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_refusal_names_the_true_cause(refusal, content, cause):
    assert cause in refusal(content)


def test_a_damaged_npz_under_zstandard_is_called_damaged(refusal):
    arrays = {f"{name}.npy": written(np.save, TABLE[:, 0]) for name in "xy"}
    content = bytearray(zipped(arrays, zipfile.ZIP_ZSTANDARD))
    content[40:50] = bytes(10)
    assert "damaged" in refusal(bytes(content))


def test_arff_says_which_columns_are_categories(read):
    head = (
        "@relation r\n@attribute 'the zone' {1,2,3}\n@attribute who string\n@attribute y {-1,1}\n"
    )
    table = read(head + "@data\n" + "1,'O\\'Né, Jr',-1\n2,Li,1\n3,Li,1\n?,Li,1\n" * 2)
    assert table.features == ["the zone=2", "the zone=3", "who=O'Né, Jr"]
    assert table.values[:3].tolist() == [[0, 0, 1, -1], [1, 0, 0, 1], [0, 1, 0, 1]]


def test_arff_is_read_as_scipy_reads_it(read, shared_data):
    theirs, _ = arff.loadarff(shared_data / "diabetes.arff")
    table = read((shared_data / "diabetes.arff").read_bytes(), target="class")
    assert table.values[:, :-1].tolist() == [list(row)[:-1] for row in theirs.tolist()]
    assert table.values[:, -1].tolist() == (theirs["class"] == b"tested_positive").tolist()


def test_a_sheet_can_be_chosen_and_no_formula_runs(read):
    content = workbook(notes=[["about"]], data=[["x", "y"], [1, "=1+1"], [2, 5]])
    assert read(content, sheet="data").values.tolist() == [[1, 0], [2, 5]]


def test_a_sparse_matrix_can_stay_sparse(read):
    table = read(FORMS["sparse npz"][0], target="column_1", storage="sparse")
    assert table.sparse.toarray().tolist() == TABLE[:, [1, 2, 0]].tolist()


@pytest.mark.parametrize(
    "make",
    [
        lambda: zipped({"t.csv": CSV * 10**6}),
        lambda: workbook(far={0: ["x"], (1_000_000, 16_000): ["y"]}),
        lambda: written(savemat, {"X": np.zeros((10**6, 9))}, do_compression=True),
        lambda: written(savemat, {"X": sparse.csc_array((10**6, 10**4))}),
        lambda: written(sparse.save_npz, sparse.coo_array((10**12, 3))),
    ],
    ids=["zip", "workbook", "mat", "sparse mat", "sparse npz"],
)
def test_limits_hold_on_what_a_file_unpacks_to(refusal, make):
    assert "limit" in refusal(
        make(), 413, limits={"max_dense_bytes": 10**6, "max_upload_bytes": 10**6}
    )


def test_a_column_that_was_not_read_has_no_count_of_gaps(read):
    report = read("a,b,y\n,1,2\n3,4,5\n", exclude=["a"]).report
    assert [column.gaps for column in report.columns] == [None, 0, 0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("padding", range(4))
def test_a_long_file_keeps_its_letters_wherever_its_sample_ends(read, encoding, padding):
    content = " " * padding + "city,y\r" + f"{'東😀' * 9},1\r{'é' * 21},2\r" * 3000
    assert read(content.encode(encoding)).features == ["city=" + "東😀" * 9]


def mangled(content, chance):
    content = bytearray(content)
    for _ in range(chance.choice([1, 2, 8])):
        start = chance.randrange(len(content) + 1)
        pieces = [b"", b'"', b"'", b"\n", b",", b" ", b":", b"\0", b"1e999", chance.randbytes(1)]
        content[start : start + chance.choice([0, 1, 1, 9])] = chance.choice(pieces)
    return bytes(content)


@pytest.mark.parametrize("form", FORMS)
def test_a_mangled_file_is_read_or_refused_but_never_crashes(read, on_disk, form):
    chance, (content, target) = random.Random(0), FORMS[form]
    for _ in range(2 if "mat" in form or form == "workbook" else 40):
        changed = mangled(content, chance)
        with suppress(UserError):
            assert np.isfinite(read(changed, target=target).values).all()
        with suppress(UserError):
            assert preview(on_disk(changed), UploadOptions(), Limits()).columns
