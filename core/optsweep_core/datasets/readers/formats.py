"""Tells a file's format by its content, unpacks it, and hands it to that format's reader."""

# pyarrow takes tens of megabytes, which no other format needs.
__lazy_modules__ = ["optsweep_core.datasets.readers.parquet"]

import bz2
import gzip
import lzma
from collections.abc import Callable
from functools import partial
from typing import IO, Any
from zipfile import ZipFile

from compression import zstd

from optsweep_core.datasets.readers import arff, arrays, converted, libsvm, text
from optsweep_core.datasets.readers.delimited import open_delimited
from optsweep_core.datasets.readers.parquet import open_parquet
from optsweep_core.datasets.readers.sheets import Scratch, Sheet, check_unpacked, refusing_damage
from optsweep_core.datasets.readers.sparse_sheet import SparseSheet
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.service.datasets import FileFormat, UploadOptions
from optsweep_core.domain.text.labels import listed

ZIP = b"PK\x03\x04"
COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
NOT_READ: dict[bytes | tuple[bytes, ...], str] = {
    tuple(COMPRESSIONS): "compressed twice",
    b"%PDF-": "a PDF document",
    b"\x89PNG": "a PNG image",
    (b"\xff\xd8\xff", b"GIF8"): "an image",
    (b"\x89HDF", b"MATLAB 7.3"): "in HDF5, as MATLAB's version 7.3 also is",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle, which is never loaded",
    (b"RDX", b"X\n\0\0"): "in R's own format",
    b"%%MatrixMarket": "a Matrix Market file, which holds one matrix and no target",
    (b'{"', b"[{", b"[[", b"{\n", b"[\n", b"{\r", b"[\r"): "JSON",
    (b"<?xml", b"<!DOCTYPE", b"<!doctype", b"<html"): "a web page or XML",
}
SIGNATURES: dict[bytes, FileFormat] = {
    b"PAR1\x15": "parquet",
    b"\x93NUMPY": "npy",
    b"MATLAB 5.0": "mat",
    b"\xd0\xcf\x11\xe0": "workbook",
}
WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


def open_sheet(
    file: IO[bytes], options: UploadOptions, limits: Limits, scratch: Scratch
) -> tuple[FileFormat, Sheet | SparseSheet]:
    file = _unpacked(file, limits, scratch)
    head = text.head_of(file)
    for signatures, what in NOT_READ.items():
        if head.startswith(signatures):
            fix = "Upload its table as CSV, Excel, ARFF, LIBSVM, Parquet or NumPy's arrays"
            raise Invalid(f"it is {what}", field="file", fix=fix)
    signed = [kind for signature, kind in SIGNATURES.items() if head.startswith(signature)]
    if head.startswith(ZIP):
        signed = ["workbook" if WORKBOOK_PARTS & _members(file).keys() else "npz"]
    match kind := options.format or next(iter(signed), None):
        case "parquet":
            return "parquet", open_parquet(file, limits)
        case "npy":
            return "npy", arrays.open_npy(file, limits)
        case "npz" | "mat":
            file = converted.mat_as_npz(file, limits, scratch) if kind == "mat" else file
            check_unpacked(sum(_members(file).values()), 2 * limits.max_dense_bytes)
            return kind, arrays.open_npz(file, options.target, limits)
        case "workbook":
            file, note = converted.workbook_as_csv(file, options.sheet, limits, scratch)
            plain = options.model_copy(update={"separator": "comma"})
            sheet = open_delimited(text.Text(file, "utf-8"), plain, limits)
            sheet.unit, sheet.notes[0] = "Row", note
            return "workbook", sheet

    source = text.Text(file, options.encoding)
    start = source.start()
    found: Sheet | SparseSheet
    if kind == "arff" or (not kind and arff.SIGN.match(start)):
        kind, found = "arff", arff.open_arff(source, limits)
    elif kind == "libsvm" or (not kind and libsvm.looks_like_libsvm(start)):
        kind, found = "libsvm", libsvm.read_libsvm(source, limits)
    else:
        kind, found = "csv", open_delimited(source, options, limits)
    if not source.encoding.lower().startswith("utf"):
        found.notes.append(f"The text was read as {source.encoding.removeprefix('sloppy-')}.")
    return kind, found


def _members(file: IO[bytes]) -> dict[str, int]:
    """A zip's files with their sizes, without what macOS adds."""
    with refusing_damage("a zip archive"):
        listing = ZipFile(file).infolist()
    return {
        one.filename: one.file_size
        for one in listing
        if not one.filename.endswith(("/", ".DS_Store")) and not one.filename.startswith("__MACOSX")
    }


def _member(name: str, archive: IO[bytes]) -> IO[bytes]:
    return ZipFile(archive).open(name)


def _unpacked(file: IO[bytes], limits: Limits, scratch: Scratch) -> IO[bytes]:
    """The file itself, unless it is compressed or is a zip of one file."""
    head = text.head_of(file)
    opener = next(
        (one for signature, one in COMPRESSIONS.items() if head.startswith(signature)), None
    )
    if head.startswith(ZIP):
        names = list(_members(file))
        if WORKBOOK_PARTS.intersection(names) or sum(n.endswith(".npy") for n in names) > 1:
            return file
        if len(names) != 1:
            cause = f"it is a zip of {len(names)} files: {listed(names, 5)}"
            raise Invalid(cause, field="file", fix="Unpack it, and upload the one with the table")
        opener = partial(_member, names[0])
    if opener is None:
        return file
    plain = scratch()
    with refusing_damage("a compressed file"), opener(file) as packed:
        while piece := packed.read(2**20):
            check_unpacked(plain.tell() + len(piece), limits.max_upload_bytes, "an upload")
            plain.write(piece)
    return plain
