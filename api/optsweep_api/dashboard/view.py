"""What a sweep's page is set to show. All of it is in the URL, under the API's own names."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from starlette.requests import Request

from optsweep_api.services import Services
from optsweep_core.analysis.figures.options import FIGURE_OPTIONS
from optsweep_core.analysis.registry import PARAMETERS
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.runs.filters import FILTER_RULES, parse_filters
from optsweep_core.domain.service.replies import Sweep
from optsweep_core.domain.specs.factors import FACTORS, SWEEP
from optsweep_core.domain.values import Scalar, value_text
from optsweep_core.storage.selection import Selection

NOT_FILTERS = (
    "summary",
    "by",
    "rule",
    "tolerance",
    "sort",
    "page",
    "behind",
    SWEEP,
    *PARAMETERS,
    *FIGURE_OPTIONS,
)
# A factor with more levels than this is filtered by typing.
MOST_BOXES = 16


@dataclass(frozen=True)
class PageQuery:
    pairs: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, request: Request) -> PageQuery:
        """A form sends its blank fields too, and they mean the default."""
        return cls(tuple(pair for pair in request.query_params.multi_items() if pair[1].strip()))

    def values(self, name: str) -> list[str]:
        return [value for key, value in self.pairs if key == name]

    def get(self, name: str, default: str = "") -> str:
        return dict(self.pairs).get(name, default)

    def without(self, *names: str) -> PageQuery:
        return PageQuery(tuple(pair for pair in self.pairs if pair[0] not in names))

    def only(self, *names: str) -> PageQuery:
        return PageQuery(tuple(pair for pair in self.pairs if pair[0] in names))

    def set(self, **changes: object) -> PageQuery:
        added = ((name, str(value)) for name, value in changes.items())
        return PageQuery((*self.without(*changes).pairs, *added))

    @property
    def filters(self) -> PageQuery:
        return self.without(*NOT_FILTERS)

    @property
    def unfiltered(self) -> PageQuery:
        return self.only(*NOT_FILTERS)

    def __str__(self) -> str:
        return f"?{urlencode(self.pairs, safe=',')}" if self.pairs else ""


@dataclass(frozen=True)
class Box:
    level: Scalar
    value: str
    ticked: bool


@dataclass(frozen=True)
class FilterControl:
    name: str
    boxes: list[Box]
    """Empty where boxes cannot show the filter, and it is typed."""
    typed: list[str]
    example: str


def varied_among(sweeps: Sequence[Selection]) -> list[str]:
    """What varies within these sweeps, or between them."""
    levels = {name: {v for one in sweeps for v in one.levels(name, 2)} for name in FACTORS}
    between = (name for name in FACTORS if sweeps[1:] and len(levels[name] - {None}) > 1)
    return list(dict.fromkeys([*(name for one in sweeps for name in one.varied), *between]))


def filter_controls(
    services: Services, sweeps: Sequence[Sweep], view: PageQuery, always: Iterable[str]
) -> list[FilterControl]:
    """One for each varied factor, and for any other filter in the URL, so that none acts unseen."""
    levels: dict[str, list[Scalar]] = {}
    with services.db.connect() as connection:
        each = [Selection(connection, sweep.id, {}) for sweep in sweeps]
        for name in sorted(varied_among(each), key=lambda name: not name.startswith("optimizer")):
            having = (one for one in each if name in (*FACTORS, *one.option_columns))
            found = (level for one in having for level in one.levels(name, MOST_BOXES + 1))
            levels[name] = list(dict.fromkeys(found))
    for name in (*always, *dict(view.filters.pairs)):
        rule = FILTER_RULES.get(name)
        levels.setdefault(
            name,
            [True, False] if rule and rule.type == "bool" else list(rule.choices if rule else ()),
        )
    return [_control(name, found, view.only(name)) for name, found in levels.items()]


def _control(name: str, levels: list[Scalar], given: PageQuery) -> FilterControl:
    try:
        chosen = parse_filters(given.pairs).get(name, [])
    except Invalid:
        # The page says what is wrong with it, beside the text as it was typed.
        chosen = [given.get(name)]
    fits = len(levels) <= MOST_BOXES and all(value in levels for value in chosen)
    boxes = [Box(level, value_text(level), level in chosen) for level in levels if fits]
    return FilterControl(name, boxes, given.values(name), ", ".join(map(value_text, levels[:2])))
