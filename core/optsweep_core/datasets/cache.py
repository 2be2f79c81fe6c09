"""Keeps the pieces of a problem that the next run is likely to share."""

from collections.abc import Callable, Hashable
from types import FunctionType
from typing import Any, NamedTuple


class _Entry(NamedTuple):
    arguments: tuple[Hashable, ...]
    value: Any


class Cache:
    """Holds the latest value that each builder made.

    Nobody lists a key. The key is the builder's arguments, and a builder can see nothing else: it
    must be a class or a plain function, and its arguments must be frozen. So whatever changes a
    value also changes its key.

    A value may be an argument of another builder. When it is replaced, all that was built from it
    goes too, and before the new value is built, so that two never share the memory.
    """

    def __init__(self) -> None:
        self._entries: dict[Callable[..., Any], _Entry] = {}

    def get[*Arguments, T](self, build: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        if build not in self._entries or self._entries[build].arguments != arguments:
            is_plain_function = isinstance(build, FunctionType) and not build.__closure__
            if not (is_plain_function or isinstance(build, type)):
                raise TypeError(f"{build} could depend on more than its arguments")
            hash(arguments)  # This refuses an argument that could change.
            self.forget(build)
            self._entries[build] = _Entry(arguments, build(*arguments))
        value: T = self._entries[build].value
        return value

    def forget(self, build: Callable[..., Any]) -> None:
        if (gone := self._entries.pop(build, None)) is None:
            return
        for other, entry in list(self._entries.items()):
            if any(argument is gone.value for argument in entry.arguments):
                self.forget(other)
