"""Rendered summaries, kept up to a total size. The least recently used go first."""

from collections import OrderedDict


class Cache:
    """Used from the event loop alone, so it needs no lock."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._entries: OrderedDict[str, bytes] = OrderedDict()

    def get(self, key: str) -> bytes | None:
        if key in self._entries:
            self._entries.move_to_end(key)
        return self._entries.get(key)

    def put(self, key: str, content: bytes) -> None:
        self._room += len(self._entries.pop(key, b"")) - len(content)
        self._entries[key] = content
        while self._room < 0:
            self._room += len(self._entries.popitem(last=False)[1])
