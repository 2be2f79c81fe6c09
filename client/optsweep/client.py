"""The Python client: one method for each thing that a server does."""

import io
import math
import os
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self
from urllib.parse import quote

import httpx2
lazy import polars as pl

from optsweep.connection import Connection
from optsweep.extras import require_extras
from optsweep.figure import Figure, FigureFormat
from optsweep.specs import SpecLike, load_spec, plain
from optsweep.terminal import console, progress_bar
from optsweep.uploads import form_fields
from optsweep_core.domain.components import ModelInfo, OptimizerInfo
from optsweep_core.domain.errors import Invalid, nearest, shown
from optsweep_core.domain.runs.records import Run, RunDetail, RunPage
from optsweep_core.domain.service.datasets import Dataset, DatasetInfo, DatasetPage, Preview
from optsweep_core.domain.service.replies import (
    Plan,
    Summary,
    SummaryInfo,
    Sweep,
    SweepFilter,
    SweepPage,
    Worker,
)
from optsweep_core.domain.values import value_text
lazy from optsweep.verification import verify_bundle
lazy from optsweep_core.bundles.verification import Verification

DEFAULT_SERVER = "http://127.0.0.1:8000"
PAGE = 1000
# The server answers a wait early when the sweep ends, so these only pace the progress.
LIVELY_SECONDS, QUIET_SECONDS = 0.25, 10.0
REPLY_SECONDS = 30

SweepLike = Sweep | int
Sweeps = SweepLike | Sequence[SweepLike]


class Client:
    """Talks to a server: by default `OPTSWEEP_SERVER` with `OPTSWEEP_TOKEN`.

    A call that fails on the network is tried again for `retry_seconds`: by default two minutes,
    or three seconds if the server has never answered. Refusals raise a `UserError`.
    """

    def __init__(
        self,
        server: str | None = None,
        token: str | None = None,
        *,
        retry_seconds: float | None = None,
        transport: httpx2.BaseTransport | None = None,
    ) -> None:
        server = server or os.environ.get("OPTSWEEP_SERVER") or DEFAULT_SERVER
        token = os.environ.get("OPTSWEEP_TOKEN") if token is None else token
        self._connection = Connection(server, token, retry_seconds, transport)
        self._call, self._send = self._connection.call, self._connection.send
        self.url = self._connection.url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def submit(self, spec: SpecLike, *, idempotency_key: str | None = None) -> Sweep:
        """Start a sweep from a dict, a file or a preset's name. Local data files are uploaded."""
        headers = {"Idempotency-Key": quote(idempotency_key or uuid.uuid4().hex)}
        return self._call(Sweep, "POST", "/v1/sweeps", content=self._body(spec), headers=headers)

    def plan(self, spec: SpecLike) -> Plan:
        """Count a spec's runs and warn of flaws in its design, without running it."""
        return self._call(Plan, "POST", "/v1/sweeps/plan", content=self._body(spec))

    def wait(
        self, sweep: SweepLike, *, timeout: float | None = None, progress: bool = True
    ) -> Sweep:
        """The sweep once it has ended, in any state. A `TimeoutError` leaves it running."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        silent = nullcontext[Callable[[Sweep], None]](lambda _: None)
        with progress_bar(console(stderr=True)) if progress else silent as show:
            for latest in self._follow(sweep, deadline, lively=progress):
                show(latest)
        if not latest.ended:
            raise TimeoutError(f"Sweep {latest.id} has not ended after {timeout:g} s")
        return latest

    def sweep(self, sweep: SweepLike) -> Sweep:
        return self._call(Sweep, "GET", _path(sweep))

    def sweeps(self, *, limit: int | None = None, **filters: str | None) -> list[Sweep]:
        """Newest first. Takes `name`, `owner`, `state`, `optimizer` and `dataset`."""
        known = SweepFilter.model_fields
        for name in filters.keys() - known.keys():
            raise Invalid("sweeps have no such filter", field=name, fix=nearest(name, known))
        return self._pages(SweepPage, "/v1/sweeps", {k: v for k, v in filters.items() if v}, limit)

    def cancel(self, sweep: SweepLike) -> Sweep:
        return self._call(Sweep, "POST", f"{_path(sweep)}/cancel")

    def retry(self, sweep: SweepLike) -> Sweep:
        """Queue the failed and cancelled runs again."""
        return self._call(Sweep, "POST", f"{_path(sweep)}/retry")

    def delete(self, sweep: SweepLike) -> None:
        self._send("DELETE", _path(sweep))

    def runs(self, sweep: SweepLike, /, **filters: Any) -> pl.DataFrame:
        """A row for each run. A filter is one value or a list: `optimizer="adam", lr=[0.1, 1]`."""
        return pl.read_parquet(io.BytesIO(self.export(sweep, "parquet", **filters)))

    def first_runs(self, sweep: SweepLike, limit: int, /, **query: Any) -> list[Run]:
        """So many runs as objects. Takes filters, and `sort="final_loss"` or `"-final_loss"`."""
        return self._pages(RunPage, f"{_path(sweep)}/runs", _query(query), limit)

    def run_detail(self, run_id: int) -> RunDetail:
        """One run, with its trace and where it ran."""
        return self._call(RunDetail, "GET", f"/v1/runs/{_segment(run_id)}")

    def export(
        self, sweep: SweepLike, format: Literal["csv", "parquet"] = "csv", /, **filters: Any
    ) -> bytes:
        return self._send("GET", f"{_path(sweep)}/runs.{format}", params=_query(filters)).content

    def export_bundle(self, sweep: SweepLike, file: str | os.PathLike[str]) -> Path:
        """Write an ended sweep, with its traces and data sets, as one ZIP file."""
        path = Path(file).expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        # A download that fails must not replace an earlier file.
        with TemporaryDirectory(dir=path.parent, prefix=".optsweep-") as folder:
            with (part := Path(folder, "bundle.zip")).open("wb") as content:
                self._send("GET", f"{_path(sweep)}/bundle.zip", into=content)
            return part.replace(path)

    def import_bundle(self, file: str | os.PathLike[str]) -> Sweep:
        """Store a bundle as a sweep. Nothing in it is executed, and no other sweep reuses it."""
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        with Path(file).expanduser().open("rb") as content:
            files = {"file": ("bundle.zip", content)}
            return self._call(Sweep, "POST", "/v1/sweeps/import", files=files, headers=headers)

    def verify(self, file: str | os.PathLike[str], *, progress: bool = True) -> Verification:
        """Run a bundle's spec afresh, and find where the results differ from the bundle's."""
        require_extras("Comparing results", "core")
        return verify_bundle(self, file, progress=progress)

    def summary(self, sweep: Sweeps, name: str, /, **query: Any) -> pl.DataFrame:
        """A summary's table. Takes `by`, `rule`, filters, and the summary's own parameters.

        With a list of sweeps, it summarizes them together.
        It warns if the sweep is unfinished or cannot answer, since a frame cannot say so.
        """
        found = self.findings(sweep, name, **query)
        if not (found.rows and found.complete):
            warnings.warn(found.notes[0] if found.rows else str(found.verdict), stacklevel=2)
        return pl.DataFrame(found.rows, infer_schema_length=None)

    def findings(self, sweep: Sweeps, name: str, /, **query: Any) -> Summary:
        """A summary's rows with its `verdict`, its `notes`, and whether it is `complete`."""
        path, params = _summary_request(sweep, name, query)
        return self._call(Summary, "GET", path, params=params)

    def summary_file(self, sweep: Sweeps, name: str, format: str, /, **query: Any) -> bytes:
        """A summary as `csv`, `tex`, `json`, `png`, `svg` or `pdf`."""
        path, params = _summary_request(sweep, name, query)
        return self._send("GET", f"{path}.{_segment(format)}", params=params).content

    def figure(
        self, sweep: Sweeps, name: str, /, *, format: FigureFormat = "png", **query: Any
    ) -> Figure:
        return Figure(name, format, self.summary_file(sweep, name, format, **query))

    def overlay(
        self,
        runs: Iterable[Run | int] | pl.DataFrame,
        /,
        *,
        format: FigureFormat = "png",
        **query: Any,
    ) -> Figure:
        """The curves of these runs, from any sweeps. Takes `metric`, `x` and a figure's options."""
        listed = runs["id"] if isinstance(runs, pl.DataFrame) else runs
        ids = [run.id if isinstance(run, Run) else run for run in listed]
        reply = self._send(
            "GET", f"/v1/overlay.{_segment(format)}", params=_query(query | {"run": ids})
        )
        return Figure("overlay", format, reply.content)

    def spec_schema(self) -> dict[str, Any]:
        """The JSON Schema of a spec, with this server's plug-ins."""
        return self._call(dict, "GET", "/v1/spec.schema.json")

    def summaries(self) -> list[SummaryInfo]:
        return self._call(list[SummaryInfo], "GET", "/v1/summaries")

    def upload(
        self, file: str | os.PathLike[str], /, target: str | None = None, **options: Any
    ) -> Dataset:
        """Store a data file. Read its `report` for what became of each column and row."""
        return self._post_file(Dataset, "/v1/datasets", file, {"target": target, **options})

    def preview(self, file: str | os.PathLike[str], /, **options: Any) -> Preview:
        """A data file's columns, their types and first rows, as `upload` would read them."""
        return self._post_file(Preview, "/v1/datasets/preview", file, options)

    def dataset(self, reference: str) -> Dataset:
        return self._call(Dataset, "GET", _dataset_path(reference))

    def datasets(self) -> list[DatasetInfo]:
        return self._pages(DatasetPage, "/v1/datasets", {}, None)

    def dataset_table(self, reference: str) -> bytes:
        """The numbers [X y] as a `.npy` file, or if they are sparse as scipy's `.npz`."""
        ending = "npy" if self.dataset(reference).n_entries is None else "npz"
        return self._send("GET", f"{_dataset_path(reference)}/table.{ending}").content

    def delete_dataset(self, reference: str) -> None:
        self._send("DELETE", _dataset_path(reference))

    def optimizers(self) -> list[OptimizerInfo]:
        return self._call(list[OptimizerInfo], "GET", "/v1/optimizers")

    def models(self) -> list[ModelInfo]:
        return self._call(list[ModelInfo], "GET", "/v1/models")

    def workers(self) -> list[Worker]:
        return self._call(list[Worker], "GET", "/v1/workers")

    def _post_file[T](
        self, reply: type[T], address: str, file: str | os.PathLike[str], options: Mapping[str, Any]
    ) -> T:
        path, fields = Path(file).expanduser(), form_fields(options)
        with path.open("rb") as content:
            files = {"file": (path.name.encode(errors="replace").decode(), content)}
            return self._call(reply, "POST", address, data=fields, files=files)

    def _body(self, spec: SpecLike) -> bytes:
        def upload(file: Path, options: dict[str, Any]) -> str:
            dataset = self.upload(file, **options)
            columns = sum(column.role == "left_out" for column in dataset.report.columns)
            if (rows := dataset.report.rows_left_out) or columns:
                text = f"{rows:,} rows and {columns:,} columns of {file.name} were left out"
                warnings.warn(f"{text}: see .dataset({dataset.name!r}).report", stacklevel=5)
            return dataset.name

        return load_spec(spec).with_uploads(upload, {}).content

    def _follow(self, sweep: SweepLike, deadline: float, *, lively: bool) -> Iterator[Sweep]:
        seconds = 0.0
        while True:
            request: dict[str, Any] = {"deadline": deadline, "timeout": seconds + REPLY_SECONDS}
            yield (
                latest := self._call(
                    Sweep, "GET", _path(sweep), params={"wait": seconds}, **request
                )
            )
            left = deadline - time.monotonic()
            if latest.ended or left <= 0:
                return
            seconds = min(LIVELY_SECONDS if lively else QUIET_SECONDS, left)

    def _pages(
        self, kind: Any, path: str, query: Mapping[str, Any], limit: int | None
    ) -> list[Any]:
        items: list[Any] = []
        while size := PAGE if limit is None else min(PAGE, limit - len(items)):
            page = self._call(kind, "GET", path, params={**query, "limit": size})
            items += page.items
            if page.next is None:
                break
            query = {**query, "cursor": page.next}
        return items


def _segment(value: object) -> str:
    """One step of a path, whatever it holds."""
    if not (text := str(value)).strip(".") or "/" in text:
        raise Invalid(f"{shown(text)} is not a name or an id")
    return quote(text, safe="", errors="replace")


def _id(sweep: SweepLike) -> str:
    return _segment(sweep.id if isinstance(sweep, Sweep) else sweep)


def _path(sweep: SweepLike) -> str:
    return f"/v1/sweeps/{_id(sweep)}"


def _summary_request(
    sweeps: Sweeps, name: str, query: Mapping[str, Any]
) -> tuple[str, dict[str, Sequence[str]]]:
    ending = f"/summaries/{_segment(name.lower().replace('_', '-'))}"
    if isinstance(sweeps, Sequence) and not isinstance(sweeps, str):
        return f"/v1{ending}", _query({**query, "sweep": list(map(_id, sweeps))})
    return _path(sweeps) + ending, _query(query)


def _dataset_path(reference: str) -> str:
    return f"/v1/datasets/{_segment(reference)}"


def _query(given: Mapping[str, Any]) -> dict[str, Sequence[str]]:
    """None stands for `auto` in a filter, and for the default in `by`, `rule` and `sort`."""
    query: dict[str, Sequence[str]] = {}
    for name, value in given.items():
        if value is None and name in ("by", "rule", "sort"):
            continue
        if name in ("title", "caption", "x_label", "y_label") and value is None:
            value = "none"
        values = many if isinstance(many := plain(value), list) else [many]
        if not values and name != "by":
            raise Invalid("the list is empty", field=name, fix="Give at least one value")
        texts = [value_text(plain(one)).encode(errors="replace").decode() for one in values]
        query[name] = [",".join(texts)] if name.endswith("_range") else texts or [""]
    return query
