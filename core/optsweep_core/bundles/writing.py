"""Writes a bundle's files piece by piece."""

from collections.abc import Iterable
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

from numpy.lib import format as npy

from optsweep_core.bundles.contents import MANIFEST, RUNS, BundledRun, Manifest


class Writer(ZipFile):
    def __init__(self, file: IO[bytes]) -> None:
        # Doubles hardly shrink, so more effort would only cost time.
        super().__init__(file, "w", ZIP_DEFLATED, compresslevel=1)

    def add_manifest(self, manifest: Manifest) -> None:
        self.writestr(MANIFEST, manifest.model_dump_json(indent=1))

    def add_runs(self, batches: Iterable[list[BundledRun]]) -> None:
        with self.open(RUNS, "w", force_zip64=True) as file:
            for runs in batches:
                file.write("".join(f"{run.model_dump_json()}\n" for run in runs).encode())

    def add_array(
        self, name: str, kind: str, shape: tuple[int, ...], blocks: Iterable[bytes]
    ) -> None:
        with self.open(name, "w", force_zip64=True) as file:
            npy.write_array_header_1_0(
                file, {"descr": kind, "fortran_order": False, "shape": shape}
            )
            file.writelines(blocks)
