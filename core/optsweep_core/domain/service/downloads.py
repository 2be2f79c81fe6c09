"""What a downloaded table or figure is called."""

import re
from collections.abc import Iterable

LONGEST_NAME = 150


def download_name(sweeps: Iterable[int], subject: str, query: Iterable[tuple[str, str]]) -> str:
    """A file's name less its ending, with all that was asked: `sweep-1-cost-lr=0.1,0.01`.

    It holds only signs that are plain in a header, a shell and any file system.
    """
    asked: dict[str, list[str]] = {}
    for key, value in query:
        asked.setdefault(key, []).append(value)
    parts = (f"{key}={','.join(values)}" for key, values in asked.items())
    ids = "+".join(map(str, sweeps))
    name = re.sub(r"[^A-Za-z0-9=,.+-]+", "_", "-".join([f"sweep-{ids}-{subject}", *parts]))
    return name if len(name) <= LONGEST_NAME else f"{name[:LONGEST_NAME]}-and-more"
