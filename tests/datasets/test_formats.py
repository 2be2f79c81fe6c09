"""Parquet, NPZ and LIBSVM, as other libraries write them."""

import bz2
import datetime
import gzip
import io
import lzma
import random
import tracemalloc
from compression import zstd
from contextlib import suppress
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import dump_svmlight_file

from optsweep_core.datasets.readers import sheets
from optsweep_core.domain.errors import UserError
from tests.datasets.calls import written

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 4)).round(6) * (RANDOM.random((300, 4)) < 0.6) + 0.0
Y = RANDOM.choice([-1.0, 1.0], 300)


def parquet(**columns):
    return written(pl.DataFrame(columns).write_parquet)


def libsvm(**options):
    return written(lambda out: dump_svmlight_file(X, Y, out, **options))


FRAME = pl.DataFrame(X).with_columns(y=Y)
FILES = {
    "csv": written(FRAME.write_csv),
    "parquet": written(FRAME.write_parquet, row_group_size=70),
    "parquet of text": written(FRAME.cast(pl.String).write_parquet, compression="uncompressed"),
    "npz": written(np.savez, X=X, y=Y),
    "npz by columns": written(np.savez_compressed, y=Y[:, None], X=np.asfortranarray(X, ">f8")),
    "libsvm": libsvm(zero_based=False),
    "libsvm from 0": libsvm(comment="made by a test", query_id=np.arange(300)),
    "libsvm with CRLF": b"\xef\xbb\xbf" + libsvm().replace(b"\n", b" \r\n\r\n"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_table(read, monkeypatch, name):
    monkeypatch.setattr(sheets, "BLOCK_CELLS", 100)
    table = read(FILES[name])
    assert table.report.format == name.split()[0]
    assert np.array_equal(table.values, np.column_stack([X, Y]))
    assert table.digest() == read(FILES["csv"]).digest()
    assert table.count_classes() == 2


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(read, refusal, name):
    chance = random.Random(0)
    for _ in range(25):
        content = bytearray(FILES[name])
        for _ in range(chance.choice([1, 3, 20])):
            content[chance.randrange(-600, 300)] = chance.randrange(256)
        with suppress(UserError):
            assert np.isfinite(read(bytes(content)).values).all()
    if name.startswith(("parquet", "npz")):
        assert "cannot be read" in refusal(FILES[name][:-40])


def test_parquet_columns_are_each_accounted_for(read, refusal):
    content = parquet(
        count=[1, None, 3, 4],
        flag=[True, False, True, False],
        money=pl.Series(["1.25", "2", "3", "4"]).cast(pl.Decimal(5, 2)),
        kind=pl.Series(list("abab"), dtype=pl.Categorical),
        day=[datetime.date(2024, 1, 1)] * 4,
        tags=[[1], [2], [], [4]],
        y=[1.0, 2.0, float("nan"), 4.0],
    )
    table = read(content)
    assert table.features == ["count", "flag", "money", "kind=b"]
    assert table.values.tolist() == [[1, 1, 1.25, 0, 1], [4, 0, 4, 1, 4]]
    assert [row.line for row in table.report.rows] == [2, 3]
    assert [c.name for c in table.report.columns if c.role == "left_out"] == ["day", "tags"]
    assert read(content, features=["count"], categorical=["count"]).features == ["count=4"]
    assert "neither numbers nor text" in refusal(content, features=["day"])


def test_npz_arrays_are_each_accounted_for(read):
    content = written(np.savez, X=X[:4], y=list("abab"), other=np.ones(7), seed=3, w=Y[:4])
    table = read(content, features=["X"])
    assert table.features == ["X_0", "X_1", "X_2", "X_3"]
    assert table.values[:, -1].tolist() == [0, 1, 0, 1]
    left_out = {c.name: c.note for c in read(content).report.columns if c.role == "left_out"}
    assert list(left_out) == ["other", "seed"]
    assert "shape (7,)" in left_out["other"]


def test_a_pickle_is_never_loaded(refusal, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    assert "pickle" in refusal(written(np.savez, X=X[:1], y=np.array([Trap()])))
    assert not (tmp_path / "sprung").exists()


def claimed_npz(shape):
    """Headers alone, which promise arrays of any size."""
    out = io.BytesIO()
    with ZipFile(out, "w") as archive:
        for name, size in (("X", shape), ("y", shape[:1])):
            header = {"descr": "<f8", "fortran_order": False, "shape": size}
            archive.writestr(f"{name}.npy", written(np.lib.format.write_array_header_1_0, header))
    return out.getvalue()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: claimed_npz((10**12, 10)), "as dense numbers"),
        (lambda: claimed_npz((10, 10**12)), "columns"),
        (lambda: written(np.savez_compressed, X=np.zeros(10**6, "u1"), y=np.zeros(10**6)), "dense"),
        (lambda: parquet(x=[0] * 10**6, y=[0] * 10**6), "as dense numbers"),
        (lambda: parquet(x=["a" * 10**7, "b"], y=[1, 2]), "unpacks to"),
        (lambda: "1 20000:1\n" * 50_000, "100,000 entries take"),
        (lambda: "1 1:1\n1 99999999999999999999:1\n", "Line 2 has '99999999999999999999:1'"),
        (lambda: "1 1:1\n\n1 30000001:1\n", "Line 3 has '30000001:1'"),
    ],
)
def test_a_small_file_of_large_data_is_refused_before_memory_is_used(refusal, make, cause):
    content = make()
    tracemalloc.start()
    try:
        assert cause in refusal(content, 413, limits={"max_dense_bytes": 10**6})
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("module", [gzip, bz2, lzma, zstd])
def test_a_compressed_file_is_read_as_it_unpacks_within_the_limit(read, refusal, module):
    packed = module.compress(b"x,y\n" + b"1,2\n3,5\n" * 1000)
    assert read(packed).values.tolist() == [[1, 2], [3, 5]] * 1000
    assert "unpacks to over" in refusal(packed, 413, limits={"max_upload_bytes": 5000})
    assert "damaged" in refusal(packed[:-8])
    assert "compressed twice" in refusal(module.compress(packed))


def test_text_is_refused_as_soon_as_it_passes_a_limit(refusal):
    assert "Line 2 is longer" in refusal("x,y\n" + "1" * 10**7, 413)
    assert "3 features" in refusal("a,b,c,y\n1,2,3,4\n", 413, limits={"max_features": 2})


@pytest.mark.usefixtures("any_piece_size")
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 2:1 3:1 2:5", "has the index 2 twice"),
        ("1 2:1 2:1", "has the index 2 twice"),
        ("1 -1:1", "has '-1:1', which is not an index"),
        ("1 2:x", "has '2:x', which is not an index"),
        ("1 2", "has '2', which is not an index"),
        ("2:1 3:1", "has '2:1' where its label should be"),
    ],
)
def test_a_broken_libsvm_line_is_named(refusal, line, cause):
    assert f"Line 22 {cause}" in refusal("# note\n" + "1 1:1\n" * 20 + line)


def test_libsvm_needs_no_target_and_no_order(read):
    table = read("-1\n+1 3:2 1:5 # a note\n", target=None, exclude=["2"])
    assert (table.features, table.target) == (["1", "3"], "label")
    assert table.values.tolist() == [[0, 0, -1], [5, 2, 1]]
