"""Runs: one in full, a page of them, or all as a file."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, Annotated

import polars as pl
from fastapi import APIRouter, Query, Request
from fastapi.responses import StreamingResponse
lazy from pyarrow.parquet import ParquetWriter

from optsweep_api.dependencies import Id, Shared
from optsweep_api.downloads import download
from optsweep_api.openapi import query_parameters
from optsweep_api.routes.sweeps import Stored
from optsweep_api.services import Services
from optsweep_api.summaries import RUN_PARAMETERS, selected_runs
from optsweep_core.analysis.tables import csv_bytes
from optsweep_core.domain.runs.filters import parse_filters
from optsweep_core.domain.runs.records import RunDetail, RunPage
from optsweep_core.domain.service.downloads import download_name
from optsweep_core.domain.service.replies import Sweep
from optsweep_core.domain.values import LARGEST_WHOLE
from optsweep_core.storage.run_details import get_run

router = APIRouter(prefix="/v1", tags=["runs"])

CSV = "text/csv"
PARQUET = "application/vnd.apache.parquet"
FILTERS = query_parameters(**RUN_PARAMETERS)
SORT = "A field; `-field` descends"
EXPORT = query_parameters(**RUN_PARAMETERS, sort=SORT)


@router.get("/runs/{run_id}")
def run(run_id: Id, services: Shared) -> RunDetail:
    """The run, with its trace and where it ran."""
    return get_run(services.db, run_id)


@router.get("/sweeps/{sweep_id}/runs", openapi_extra=FILTERS)
def list_runs(
    sweep: Stored,
    request: Request,
    services: Shared,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[int | None, Query(ge=0, le=LARGEST_WHOLE // 2)] = None,
    sort: Annotated[str | None, Query(description=SORT)] = None,
) -> RunPage:
    """A page of runs. Pass `next` as `cursor` for the following one."""
    query = request.query_params.multi_items()
    with services.db.connect() as connection:
        return selected_runs(connection, sweep, query, ["limit", "cursor", "sort"]).page(
            limit, cursor, sort
        )


@router.get(
    "/sweeps/{sweep_id}/runs.csv",
    response_class=StreamingResponse,
    responses={200: {"content": {CSV: {}}}},
    openapi_extra=EXPORT,
)
async def runs_as_csv(sweep: Stored, request: Request, services: Shared) -> StreamingResponse:
    def write(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
        file.writelines(csv_bytes(frame, header=not index) for index, frame in enumerate(frames))

    return await _export(services, sweep, request, write, "csv", CSV)


@router.get(
    "/sweeps/{sweep_id}/runs.parquet",
    response_class=StreamingResponse,
    responses={200: {"content": {PARQUET: {}}}},
    openapi_extra=EXPORT,
)
async def runs_as_parquet(sweep: Stored, request: Request, services: Shared) -> StreamingResponse:
    def write(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
        first = next(frames).to_arrow()
        with ParquetWriter(file, first.schema, compression="zstd") as writer:
            for table in chain([first], (frame.to_arrow() for frame in frames)):
                writer.write_table(table)

    return await _export(services, sweep, request, write, "parquet", PARQUET)


async def _export(
    services: Services,
    sweep: Sweep,
    request: Request,
    write: Callable[[Iterator[pl.DataFrame], IO[bytes]], None],
    ending: str,
    media_type: str,
) -> StreamingResponse:
    query = request.query_params.multi_items()
    parse_filters(query, ["sort", *RUN_PARAMETERS])  # A slip need not wait its turn to be refused.

    def fill(file: IO[bytes]) -> None:
        with services.db.snapshot() as connection:
            write(
                selected_runs(connection, sweep, query, ["sort"]).export(dict(query).get("sort")),
                file,
            )

    name = f"{download_name([sweep.id], 'runs', query)}.{ending}"
    return await download(request, sweep.total, fill, name, media_type)
