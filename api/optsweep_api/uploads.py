"""From a multipart form to a stored data set."""

import errno
import hashlib
import secrets
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import PureWindowsPath
from typing import Any

import structlog
from anyio import to_thread
from fastapi import Request
from pydantic import ValidationError
from starlette.datastructures import FormData, UploadFile
from starlette.types import Message, Receive

from optsweep_api.services import Services
from optsweep_core.domain.errors import Conflict, Invalid, TooLarge, nearest, shown
from optsweep_core.domain.limits import Limits, size_text
from optsweep_core.domain.service.datasets import (
    ID_PATTERN,
    LONGEST_NAME,
    Dataset,
    Preview,
    UploadOptions,
)
from optsweep_core.domain.service.users import User
from optsweep_core.domain.values import AUTO
from optsweep_core.storage import datasets
lazy from optsweep_core.datasets.tables import Table, preview, read_table

log = structlog.get_logger()

OPTIONS = UploadOptions.model_fields
SUFFIX_LENGTH = 8
COMPRESSED_ENDINGS = (".gz", ".bz2", ".xz", ".zst", ".zip")
LONGEST_STEM = LONGEST_NAME - SUFFIX_LENGTH - 1
GATHERED_BYTES = 2**20
FORM_FIX = "Send it as a multipart form, as in `curl -F file=@data.csv -F target=y`"


async def receive(request: Request, services: Services, user: User) -> Dataset:
    def add(upload: UploadFile, options: UploadOptions) -> Dataset:
        with read_table(upload.file, options, services.settings) as table:
            return keep(services, user, table, options.name, upload.filename or "")

    return await _with_form(request, services, add)


async def look_at(request: Request, services: Services) -> Preview:
    return await _with_form(
        request, services, lambda upload, options: preview(upload.file, options, services.settings)
    )


async def _with_form[T](
    request: Request, services: Services, work: Callable[[UploadFile, UploadOptions], T]
) -> T:
    limits = services.settings
    async with received_file(request, limits.max_features + 100, FORM_FIX) as (upload, form):
        options = _options(form, limits)
        return await to_thread.run_sync(work, upload, options, limiter=services.workload.files)


@asynccontextmanager
async def received_file(
    request: Request, most_fields: int, fix: str
) -> AsyncIterator[tuple[UploadFile, FormData]]:
    """The form's `file` goes to disk as it arrives, to be read on a thread."""
    gathering = Request(request.scope, partial(_gather, request.receive))
    with needing_room():
        async with gathering.form(max_files=1, max_fields=most_fields) as form:
            if not isinstance(file := form.get("file"), UploadFile):
                raise Invalid("it is missing", field="file", fix=fix)
            yield file, form


@contextmanager
def needing_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        cause = "The server's temporary folder has no room for this file"
        raise TooLarge(cause, fix="Have an admin free some, or move it with TMPDIR") from None


async def _gather(receive: Receive) -> Message:
    """Starlette hands each part of a body to a thread, which is slow for parts as they arrive."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) >= GATHERED_BYTES or not message.get("more_body"):
            return {**message, "body": bytes(body)}
    return message


def _options(form: FormData, limits: Limits) -> UploadOptions:
    """An empty field, as a browser sends it, counts as not given."""
    fields = [(key, value) for key, value in form.multi_items() if isinstance(value, str)]
    if sum(len(value) for _, value in fields) > limits.max_spec_bytes:
        raise TooLarge(f"The options are over the limit of {size_text(limits.max_spec_bytes)}")
    given: dict[str, Any] = {}
    for key, value in fields:
        if key not in OPTIONS:
            raise Invalid("there is no such option", field=key[:60], fix=nearest(key, OPTIONS))
        if not value.strip():
            continue
        if OPTIONS[key].annotation == list[str]:
            given.setdefault(key, []).append(value)
        elif given.setdefault(key, value) != value:
            raise Invalid("it is given twice", field=key, fix="Give one value")
    try:
        return UploadOptions.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        cause = (
            f"{shown(first['input'])} cannot be used: {first['msg'].removeprefix('Value error, ')}"
        )
        raise Invalid(cause, field=str(first["loc"][0])) from None


def keep(services: Services, user: User, table: Table, given: str | None, filename: str) -> Dataset:
    """Store the table under the first free name, unless its owner has already stored it.

    Another owner's copy is never shared, since that owner may delete it.
    """
    digest = table.digest()
    content = (digest, table.target, table.features, table.class_names, table.report.rows_left_out)

    def holds_it(holder: Dataset) -> bool:
        names = holder.target, holder.features, holder.class_names
        return (holder.digest, *names, holder.report.rows_left_out) == content

    names = _names(given or _stem(filename), repr(content), user.name)
    # A retry must find its data set, even if a shorter name has come free since.
    for holder in (datasets.find(services.db, name) for name in names if not given):
        if holder and holds_it(holder) and holder.owner == user.name:
            return holder
    measured, report = None, table.report
    for name in names:
        while (holder := datasets.find(services.db, name)) is None:
            measured = measured or table.measure()
            n_classes = table.count_classes()
            dataset = Dataset(
                id=f"ds_{secrets.token_hex(8)}",
                name=name,
                owner=user.name,
                created_at=datetime.now(UTC),
                digest=digest,
                n_samples=table.shape[0],
                n_features=table.shape[1] - 1,
                binary_target=n_classes == 2,
                n_classes=n_classes,
                class_names=table.class_names,
                n_entries=None if table.sparse is None else table.sparse.nnz,
                target=table.target,
                rank=measured.rank,
                measured_condition_number=measured.condition_number,
                smoothness=measured.smoothness,
                features=table.features,
                report=report,
            )
            if datasets.store(services.db, dataset, table.values):
                log.info("data set uploaded", dataset_id=dataset.id, owner=user.name)
                return dataset
        if holds_it(holder) and holder.owner == user.name:
            return holder
        if name == given and not holds_it(holder):
            break
        if name == names[0]:
            whose = (
                "another owner's copy"
                if holds_it(holder)
                else f"other data, with the target {shown(holder.target)}"
            )
            note = f"The name {shown(name)} is taken, and goes on meaning {whose}."
            report = report.model_copy(update={"notes": [note, *report.notes]})
    cause = f"{shown(name)} is the name of other data"
    raise Conflict(cause, field="name", fix="Choose another name, or delete that data set")


def _stem(filename: str) -> str:
    # A Windows path is split at either kind of slash.
    path = PureWindowsPath(filename)
    path = PureWindowsPath(path.stem) if path.suffix.lower() in COMPRESSED_ENDINGS else path
    stem = "".join(filter(str.isprintable, path.stem))
    stem = stem[:LONGEST_STEM].strip()
    stem = f"{stem}-data" if stem.lower() == AUTO else stem
    return "data" if ID_PATTERN.fullmatch(stem) or not stem.strip(".") else stem


def _names(wanted: str, content: str, owner: str) -> list[str]:
    """The wanted name, then ones that follow from the upload, so that a retry finds its own."""
    digests = (hashlib.sha256(text.encode()).hexdigest() for text in (content, content + owner))
    return [wanted, *(f"{wanted[:LONGEST_STEM]}-{digest[:SUFFIX_LENGTH]}" for digest in digests)]
