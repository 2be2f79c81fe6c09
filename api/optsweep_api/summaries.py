"""Computes a summary for a request's query, or serves it again from the cache."""

import hashlib
import json
from collections.abc import Sequence

from optsweep_api.services import Services
from optsweep_core.analysis import registry
from optsweep_core.domain.runs.filters import parse_filters
from optsweep_core.domain.service.replies import Sweep
from optsweep_core.storage.selection import Selection
from optsweep_core.version import summary_version

Query = Sequence[tuple[str, str]]


def fingerprint(sweep: Sweep, name: str, form: str, query: Query) -> str:
    """Changes whenever the summary would, by the sweep's progress or by an upgrade."""
    state = [sweep.id, sweep.created_at.isoformat(), sweep.revision, sweep.counts.running]
    parts = [*state, name, form, list(query), summary_version()]
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=16).hexdigest()


async def rendered(services: Services, sweep: Sweep, name: str, form: str, query: Query) -> bytes:
    """`form` is `json` or a file's ending."""
    key = fingerprint(sweep, name, form, query)
    return await services.cached(key, lambda: _render(services, sweep.id, name, form, query))


def _render(services: Services, sweep_id: int, name: str, form: str, query: Query) -> bytes:
    filters = parse_filters(query, ["by", "rule", "tolerance", *registry.PARAMETERS])
    by = [part.strip() for key, text in query if key == "by" for part in text.split(",")]
    with services.db.snapshot() as connection:
        report = registry.summarize(
            name,
            Selection(connection, sweep_id, filters),
            by=[part for part in by if part] if by else None,
            rule=dict(query).get("rule"),
            tolerance=dict(query).get("tolerance"),
            parameters={key: value for key, value in query if key in registry.PARAMETERS},
        )
    if form == "json":
        return report.summary.model_dump_json().encode()
    return registry.render(report, form)
