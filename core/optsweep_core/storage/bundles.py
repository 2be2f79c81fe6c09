"""Writes a stored sweep as a bundle, and stores a bundle's runs as a sweep."""

import bisect
import hashlib
import itertools
import json
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from operator import itemgetter
from typing import IO, Any

from sqlalchemy import Connection, func, select

from optsweep_core.bundles.archive import Archive
from optsweep_core.bundles.contents import (
    SPARSE_PARTS,
    TRACES,
    BundledDataset,
    BundledRun,
    Manifest,
    table_file,
)
from optsweep_core.bundles.writing import Writer
from optsweep_core.domain.errors import Conflict, Invalid
from optsweep_core.domain.service.datasets import Dataset
from optsweep_core.domain.specs.factors import Controls
from optsweep_core.domain.specs.grid import Mark, Method
from optsweep_core.storage import datasets, intake
from optsweep_core.storage.chunks import chunks
from optsweep_core.storage.control import COUNTERS
from optsweep_core.storage.database import Database
from optsweep_core.storage.encoding import JSON_FIELDS, decode_fields, encode_trace
from optsweep_core.storage.selection import Selection
from optsweep_core.storage.tables import (
    SEALED,
    SUSPENDED,
    dataset_uses,
    definitions,
    runs,
    traces,
)
lazy from optsweep_core.bundles.checks import Census

AT_ONCE = 500
FIELDS = [name for name in BundledRun.model_fields if name in runs.c]
PLACES = ("sweep_id", "ordinal", "lane", "problem_end", "method_number")
TRACE_FIELDS = ("run_id", "worker", "threads", "versions", "column_names", "points")
_method_of = itemgetter(*Method._fields, *Mark._fields)


def export(db: Database, sweep_id: int, file: IO[bytes]) -> None:
    with db.snapshot() as connection, Writer(file) as bundle:
        selection = Selection(connection, sweep_id, {})
        if not (sweep := selection.sweep).finished_at:
            raise Conflict(f"Sweep {sweep_id} has not ended", fix="Wait for its end, or cancel it")
        used = _datasets_of(db, connection, sweep_id)
        plugins = select(definitions.c.plugins).where(definitions.c.sweep_id == sweep_id)
        digests = selection.digests.items()
        bundle.add_manifest(
            Manifest(
                release=version("optsweep"),
                **sweep.model_dump(
                    include={"created_at", "finished_at", "sealed", "total", "spec"}
                ),
                plugins=connection.scalar(plugins) or [],
                plugin_digests={
                    " ".join(k): v for k, v in sorted(digests) if v and k[0] != "dataset"
                },
                datasets=[BundledDataset(**dict(one), references=names) for one, names in used],
            )
        )
        parts = list(chunks(connection, sweep_id, AT_ONCE))
        size = func.length(traces.c.points)
        described = select(
            *runs.c[*FIELDS], *traces.c["threads", "versions", "column_names"], size.label("size")
        )
        described = described.select_from(runs.outerjoin(traces)).order_by(runs.c.id)
        bundle.add_runs(
            list(map(_bundled, connection.execute(described.where(part)).mappings()))
            for part in parts
        )
        total = connection.scalar(
            select(func.sum(size)).join(runs).where(runs.c.sweep_id == sweep_id)
        )
        points = select(traces.c.points).join(runs).order_by(runs.c.id)
        blocks = (b"".join(connection.scalars(points.where(part))) for part in parts)
        bundle.add_array(TRACES, "<f8", (int(total or 0) // 8,), blocks)
        for number, (dataset, _) in enumerate(used, 1):
            _add_table(db, bundle, number, dataset)


def find_repeat(db: Database, owner: str, key: str, manifest: Manifest) -> int | None:
    """The sweep that this owner has already imported under this idempotency key."""
    if (earlier := intake.sweep_with_key(db, owner, key)) is None:
        return None
    if not earlier.imported or earlier.created_at != manifest.created_at.timestamp():
        cause = f"it was used for sweep {earlier.id}, which is not this bundle's"
        raise Invalid(cause, field="Idempotency-Key", fix="Use a new key for a new sweep")
    return int(earlier.id)


def store(
    db: Database,
    archive: Archive,
    census: Census,
    controls: Controls,
    used: Mapping[str, Dataset],
    *,
    owner: str,
    key: str | None,
) -> int:
    """`used` has this server's data set for each of the bundle's references.

    The runs get no reuse key, so that no other sweep can take a result on a bundle's word.
    """
    manifest, names = archive.manifest, dict[str, str]()
    for reference, dataset in used.items():
        names[reference] = dataset.id if dataset.name in names.values() else dataset.name
    census.rename_datasets(names)
    spec, levels = dict(manifest.spec), census.factor_levels()["dataset"]
    if names.keys() != {*names.values()}:
        spec["dataset"] = list(levels) if levels[1:] else levels[0]
    with db.transaction() as connection:
        sweep_id = intake.create_hidden(
            connection,
            {"controls": controls.model_dump(), "spec": spec, "plugins": manifest.plugins},
            {names[reference]: dataset.id for reference, dataset in used.items()},
            owner=owner,
            imported=True,
            total=manifest.total,
            admission=SEALED if manifest.sealed else SUSPENDED,
            created_at=manifest.created_at.timestamp(),
            finished_at=manifest.finished_at.timestamp(),
            **{name: census.counts[name] for name in COUNTERS},
        )
        intake.describe_runs(connection, sweep_id, [census], [])

    def add(
        connection: Connection, rows: list[tuple[tuple[Any, ...], tuple[Any, ...] | None]]
    ) -> None:
        db.insert_rows(connection, runs, (*PLACES, *FIELDS), [run for run, _ in rows])
        newest = select(runs.c.id).where(runs.c.sweep_id == sweep_id).order_by(runs.c.id.desc())
        ids = reversed(connection.scalars(newest.limit(len(rows))).all())
        if traced := [(run, *trace) for run, (_, trace) in zip(ids, rows, strict=True) if trace]:
            db.insert_rows(connection, traces, TRACE_FIELDS, traced)

    batches = map(
        list, itertools.batched(_rows(archive, census, sweep_id, names), AT_ONCE, strict=False)
    )
    if intake.fill(db, sweep_id, manifest.total, batches, add, key):
        return sweep_id
    # The same request arrived twice at once, and the other one won.
    return find_repeat(db, owner, key or "", manifest) or sweep_id


def _datasets_of(
    db: Database, connection: Connection, sweep_id: int
) -> list[tuple[Dataset, list[str]]]:
    query = select(*dataset_uses.c["dataset_id", "reference"]).where(
        dataset_uses.c.sweep_id == sweep_id
    )
    references: dict[str, list[str]] = {}
    for dataset_id, reference in connection.execute(query.order_by(dataset_uses.c.reference)):
        references.setdefault(dataset_id, []).append(reference)
    return [(datasets.get(db, dataset_id), names) for dataset_id, names in references.items()]


def _bundled(row: Mapping[Any, Any]) -> BundledRun:
    fields = decode_fields(row)
    names, size = fields.pop("column_names"), fields.pop("size")
    columns = names.split(",") if names else []
    trace = {"columns": columns, "points": size // (8 * len(columns))} if columns else None
    return BundledRun.model_validate(fields | {"trace": trace})


def _add_table(db: Database, bundle: Writer, number: int, dataset: Dataset) -> None:
    if dataset.n_entries is None:
        shape = dataset.n_samples, dataset.n_features + 1
        bundle.add_array(table_file(number), "<f8", shape, datasets.chunks(db, dataset.id))
        return
    table = datasets.read_table(db, dataset)
    for part, kind in SPARSE_PARTS.items():
        array = getattr(table, part).astype(kind, copy=False)
        bundle.add_array(table_file(number, part), kind, array.shape, [array.data.cast("B")])


def _rows(
    archive: Archive, census: Census, sweep_id: int, names: Mapping[str, str]
) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...] | None]]:
    methods: dict[bytes, int] = {}
    for ordinal, (run, trace) in enumerate(archive.runs()):
        values = run.model_dump(mode="json", include={*FIELDS})
        values |= {name: json.dumps(values[name]) for name in JSON_FIELDS}
        values["metrics"] = values["metrics"] if run.metrics else None
        values["dataset"] = run.dataset and names[run.dataset]
        values["finished_at"] = run.finished_at and run.finished_at.timestamp()
        method = hashlib.blake2b(repr(_method_of(values)).encode(), digest_size=16).digest()
        end = census.problem_ends[bisect.bisect(census.problem_ends, ordinal)]
        row = (
            sweep_id,
            ordinal,
            0,
            end,
            methods.setdefault(method, ordinal),
            *map(values.get, FIELDS),
        )
        if trace is None:
            yield row, None
        else:
            yield (
                row,
                ("imported", run.threads, json.dumps(run.versions), *encode_trace(trace).values()),
            )
