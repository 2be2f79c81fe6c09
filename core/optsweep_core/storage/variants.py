"""A sweep's optimizers and models, through which their options become columns and filters."""

import json

import polars as pl
from sqlalchemy import ColumnElement, Connection, select

from optsweep_core.domain.errors import Invalid, nearest, shown
from optsweep_core.domain.specs.factors import COMPONENT_FACTORS
from optsweep_core.domain.specs.grid import Variant
from optsweep_core.domain.values import Scalar, squeezed, value_text
from optsweep_core.models import MODELS
from optsweep_core.storage.columns import among
from optsweep_core.storage.tables import variants


def read_variants(connection: Connection, sweep_id: int) -> list[Variant]:
    """In the order of their first runs."""
    query = select(*variants.c["factor", "label", "name", "options"])
    rows = connection.execute(
        query.where(variants.c.sweep_id == sweep_id).order_by(variants.c.position)
    )
    return [Variant(row.factor, row.label, row.name, json.loads(row.options)) for row in rows]


class Variants:
    """An option is named as in `optimizer.momentum`, and the bare name as `optimizer.name`."""

    def __init__(self, found: list[Variant]) -> None:
        self._of = {
            name: [one for one in found if one.factor == name] for name in COMPONENT_FACTORS
        }

    def labels(self, factor: str) -> list[str]:
        return list(dict.fromkeys(one.label for one in self._of[factor]))

    def option_columns(self, factor: str) -> list[str]:
        names = (name for one in self._of[factor] for name in one.options)
        return [f"{factor}.{name}" for name in dict.fromkeys(names)]

    def values(self, column: str) -> tuple[str, dict[str, Scalar]]:
        """The stored column that decides an option, and the option's value at each of its texts."""
        factor, _, option = column.partition(".")
        found = self._of[factor]
        if option == "name":
            return factor, {one.label: one.name for one in found}
        having = [one for one in found if option in one.options]
        if not having:
            fix = nearest(column, [f"{factor}.name", *self.option_columns(factor)])
            raise Invalid(f"no {factor} of this sweep has that option", field=column[:60], fix=fix)
        # A label is shorter to compare, but a model's leaves out what the spec's own `width` set.
        if len(self.labels(factor)) == len(found):
            return factor, {one.label: one.options[option] for one in having}
        return f"{factor}_options", {json.dumps(one.options): one.options[option] for one in having}

    def option_column(self, column: str) -> pl.Expr:
        """It needs the stored column that `values` names."""
        stored, values = self.values(column)
        given = {text: value for text, value in values.items() if value is not None}
        numeric = all(type(value) in (int, float) for value in given.values())
        cells = {text: float(v) if numeric else value_text(v) for text, v in given.items()}
        kind = pl.Float64 if numeric else pl.String
        if not cells:
            return pl.repeat(None, pl.len(), dtype=kind).alias(column)
        return pl.col(stored).replace_strict(cells, default=None, return_dtype=kind).alias(column)

    def condition(self, name: str, wanted: list[Scalar]) -> ColumnElement[bool]:
        """For a filter on a component, or on one of its options."""
        if name in COMPONENT_FACTORS:
            return among(name, [hit for one in wanted for hit in self._matches(name, str(one))])
        stored, values = self.values(name)
        return among(stored, [text for text, value in values.items() if value in wanted])

    def _matches(self, factor: str, wanted: str) -> list[str]:
        """A label picks itself. A name that is no label here picks all its variants."""
        labels, key = self.labels(factor), squeezed(wanted)
        if wanted in labels:
            return [wanted]
        found = [label for label in labels if squeezed(label) == key]
        found = found or [one.label for one in self._of[factor] if squeezed(one.name) == key]
        # A built-in model is a valid level of any sweep, as a word of any other factor is.
        if not found and not (factor == "model" and key in map(squeezed, MODELS)):
            cause = f"this sweep has no {shown(wanted)}"
            raise Invalid(cause, field=factor, fix=nearest(wanted, labels))
        return found
