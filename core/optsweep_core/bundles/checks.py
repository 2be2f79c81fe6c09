"""Goes through all of a bundle before any of it is stored, since anybody may have written it."""

import json
import re
from collections import Counter
from functools import lru_cache
from operator import attrgetter
from typing import IO, Any

import numpy as np

from optsweep_core.bundles.archive import Archive, damaged
from optsweep_core.bundles.contents import SPARSE_PARTS, BundledDataset, BundledRun, table_file
from optsweep_core.datasets.readers.sheets import LARGEST_VALUE, check_dense, check_features
from optsweep_core.datasets.sparse import from_stored, stored_words
from optsweep_core.datasets.tables import Table
from optsweep_core.domain.components import described
from optsweep_core.domain.errors import Invalid, TooLarge, shown
from optsweep_core.domain.limits import UNLIMITED, Limits
from optsweep_core.domain.runs.records import Run, Trace
from optsweep_core.domain.specs.factors import COMPONENT_FACTORS, FACTORS, PROBLEM_FACTORS, Controls
from optsweep_core.domain.specs.grid import MOST_LEVELS, Variant
from optsweep_core.domain.values import CONTROL, LARGEST_WHOLE, Scalar
from optsweep_core.linalg.arrays import Array
from optsweep_core.planning.spec import controls_of, parse_spec, search_of

TRACED = {name for name, field in Trace.model_fields.items() if field.is_required()}
METRIC_NAME = re.compile(r"\w{1,200}")
RESERVED = {*Run.model_fields, *Trace.model_fields}
COUNTS = ("steps_taken", "gradient_evaluations", "state_bytes", "rank", "effective_batch_size")
_problem_of = attrgetter(*PROBLEM_FACTORS, "model_name", "model_options")


def checked_controls(archive: Archive, limits: Limits) -> Controls:
    """A grid's spec is only shown, and one that an earlier release accepted may not parse today."""
    manifest = archive.manifest
    if len(json.dumps(manifest.spec)) > 2 * limits.max_spec_bytes:
        raise TooLarge("The bundle's spec is over the limit", fix="Raise OPTSWEEP_MAX_SPEC_BYTES")
    try:
        plugins = list(map(described, manifest.plugins))
        search = search_of(manifest.spec)
        if "search" in manifest.spec:
            manifest.spec["search"] = search.document()
        if search.adaptive:
            parse_spec(manifest.spec, UNLIMITED, plugins)
        return controls_of(manifest.spec)
    except (Invalid, ValueError) as error:
        raise damaged(f"its spec cannot be read ({str(error)[:200]})") from None


class Census:
    """What a pass over the runs found. It describes them as a `Grid` would."""

    def __init__(self, archive: Archive) -> None:
        self.counts = Counter[str]()
        self.problem_ends: list[int] = []
        self._levels: dict[str, dict[Scalar, None]] = {name: {} for name in FACTORS}
        self._variants: dict[object, Variant] = {}
        references = {None, *(name for one in archive.manifest.datasets for name in one.references)}
        for reference in references - {None}:
            FACTORS["dataset"].parse(reference, "file")
        if sum(len(one.references) for one in archive.manifest.datasets) != len(references) - 1:
            raise damaged("two of its data sets have one name")
        spec, problem = archive.manifest.spec, None
        entries = {None} if not search_of(spec).takes_spaces else _entries(archive)
        for number, (run, trace) in enumerate(archive.runs()):
            try:
                _check_result(run, trace)
                if run.dataset not in references or run.entry not in entries:
                    raise Invalid("it names a data set or an entry that the bundle lacks")
                self._take_factors(run)
            except Invalid as error:
                raise damaged(f"run {number + 1:,} is not valid ({error})") from None
            self.counts.update([run.state, *["reused"] * run.reused])
            if problem != (problem := _problem_of(run)) and number:
                self.problem_ends.append(number)
        self.problem_ends.append(archive.manifest.total)

    def factor_levels(self) -> dict[str, tuple[Scalar, ...]]:
        return {name: tuple(values) for name, values in self._levels.items()}

    def variants(self) -> list[Variant]:
        return list(self._variants.values())

    def rename_datasets(self, names: dict[str, str]) -> None:
        self._levels["dataset"] = {
            names.get(str(one), one): None for one in self._levels["dataset"]
        }

    def _take_factors(self, run: BundledRun) -> None:
        for name, known in self._levels.items():
            if (value := getattr(run, name)) not in known:
                if value is not None and name not in COMPONENT_FACTORS:
                    FACTORS[name].parse(value, name)
                if len(known) < MOST_LEVELS:
                    known[value] = None
        for factor in COMPONENT_FACTORS:
            label, name, options = (getattr(run, factor + end) for end in ("", "_name", "_options"))
            if (key := (factor, label, *options.items())) not in self._variants:
                if CONTROL.search(label + name) or not all(map(str.isidentifier, options)):
                    raise Invalid(f"its {factor} has a name that none can have")
                self._variants[key] = Variant(factor, label, name, options)


def _entries(archive: Archive) -> set[Any]:
    manifest = archive.manifest
    spec = parse_spec(manifest.spec, UNLIMITED, list(map(described, manifest.plugins)))
    return {space.label for space in spec.grid.spaces}


def _check_result(run: BundledRun, trace: Array | None) -> None:
    is_done = run.state == "done"
    parts = trace, run.outcome, run.stop_reason, run.steps_taken, run.threads, run.versions
    if any((part is not None) != is_done for part in parts):
        raise Invalid("a done run has a result and a trace, and no other has")
    texts = run.error, run.note, run.hardware, run.effective_engine
    if any("\0" in text for text in texts if text):
        raise Invalid("it holds a NUL character")
    if not all(0 <= (getattr(run, name) or 0) <= LARGEST_WHOLE for name in COUNTS):
        raise Invalid("a count is out of range")
    if trace is not None:
        _check_names(trace.dtype.names or (), tuple(run.metrics))
        if not np.isfinite(trace["step"]).all():
            raise Invalid("a step of its trace is not a number")


@lru_cache(maxsize=64)
def _check_names(columns: tuple[str, ...], metrics: tuple[str, ...]) -> None:
    if not {*columns} >= TRACED:
        raise Invalid("its trace lacks a column")
    for name in ({*columns} - {*Trace.model_fields}) | {*metrics}:
        if name in RESERVED or not METRIC_NAME.fullmatch(name):
            raise Invalid(f"no metric can be called {shown(name)}")


def checked_table(archive: Archive, number: int, file: IO[bytes], limits: Limits) -> Table:
    """The bundle's data set of this number, from 1, mapped from `file`, which starts empty."""
    dataset = archive.manifest.datasets[number - 1]
    n, d, entries = dataset.n_samples, dataset.n_features, dataset.n_entries
    if entries is None:
        check_features(d, limits)
        check_dense(n, d + 1, limits)
        archive.copy_array(table_file(number), "<f8", (n, d + 1), file)
    else:
        _check_sparse_size(dataset, entries, limits)
        for (part, kind), size in zip(SPARSE_PARTS.items(), (entries, n + 1, entries), strict=True):
            archive.copy_array(table_file(number, part), kind, (size,), file)
        file.write(bytes(-file.tell() % 8))
    file.flush()
    values, sparse = np.memmap(file, "<f8", "r"), None
    numbers = values[:entries]
    if entries is None:
        values = values.reshape(n, d + 1)  # type: ignore[assignment]
    else:
        try:
            # Compiled code trusts the positions of a sparse table's entries.
            sparse = from_stored(values, n, d, entries)
            sparse.check_format()
        except ValueError as error:
            raise damaged(f"{shown(dataset.name)} is no sparse table ({error})") from None
    table = Table(
        file, values, dataset.features, dataset.target, dataset.report, dataset.class_names, sparse
    )
    is_finite = numbers.min(initial=0) >= -LARGEST_VALUE and numbers.max(initial=0) <= LARGEST_VALUE
    is_sound = sparse is None or (sparse.nnz == entries and sparse.has_canonical_format)
    if not (is_finite and is_sound and table.digest() == dataset.digest):
        raise damaged(f"the numbers of {shown(dataset.name)} are not those that were exported")
    return table


def _check_sparse_size(dataset: BundledDataset, entries: int, limits: Limits) -> None:
    too_wide = dataset.n_features > limits.max_sparse_features
    if too_wide or 8 * stored_words(dataset.n_samples, entries) > limits.max_dense_bytes:
        setting = "SPARSE_FEATURES" if too_wide else "DENSE_BYTES"
        cause = f"The data set {shown(dataset.name)} is over this server's limit"
        raise TooLarge(cause, fix=f"Have an admin raise OPTSWEEP_MAX_{setting}")
