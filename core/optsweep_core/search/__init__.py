"""What to run next. Every named subclass of `Search` in this folder is a kind of search."""

from optsweep_core.domain.discovery import discover
from optsweep_core.search.base import Search

SEARCHES: dict[str, type[Search]] = discover(__name__, Search)
