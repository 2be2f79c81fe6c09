"""Reads Weka's ARFF: a list of attributes above rows of CSV.

scipy's reader refuses text attributes and accents, and drops a row's extra fields in silence.
"""

import re
from contextlib import closing

from optsweep_core.datasets.readers.delimited import sheet_of
from optsweep_core.datasets.readers.layout import Dialect, Layout
from optsweep_core.datasets.readers.sheets import Sheet, check_width
from optsweep_core.datasets.readers.text import HEAD, Text
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.limits import Limits

SIGN = re.compile(r"(?i)(?:\s*+%.*+)*+\s*@relation\b")
ATTRIBUTE = re.compile(r"""(?i)\s*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(\S*)""")


def open_arff(source: Text, limits: Limits) -> Sheet:
    attributes = []
    with closing(source.lines()) as lines:
        for line in lines:
            if line.strip().lower().startswith("@data"):
                break
            if found := ATTRIBUTE.match(line):
                attributes.append((found[1].strip("'\""), found[2].lower()))
                check_width(len(attributes), limits)
        before, rows = lines.count, re.sub(r"(?m)^\s*%.*", "", lines.read(HEAD))
    if not attributes or not rows.strip():
        raise Invalid("it lacks its @attribute lines or its @data", field="file")
    if rows.lstrip().startswith("{") or any(kind == "relational" for _, kind in attributes):
        cause = "it is ARFF with sparse or nested rows, which is not read"
        raise Invalid(cause, field="file", fix="Save it as LIBSVM, or with plain rows")
    dialect = Dialect(
        "," if "," in rows else " ", '"' if re.search(r'(?m)(^|,) *"', rows) else "'", "\\"
    )
    names = [name for name, _ in attributes]
    sheet = sheet_of(source, Layout(dialect, names, before, [], "%"), limits)
    sheet.categorical = {place for place, (_, kind) in enumerate(attributes) if kind[:1] == "{"}
    return sheet
