"""Digests of the installed source, which tell whether two processes would compute alike."""

import hashlib
from functools import cache
from pathlib import Path

COMPUTING = ("data/*.py", "training/**/*.py", "domain/outcomes.py", "domain/catalog*")


@cache
def source_digest(*patterns: str) -> str:
    root = Path(__file__).parent
    found = {path for pattern in patterns for path in root.glob(pattern)}
    files = (file for path in found for file in (path.rglob("*.py") if path.is_dir() else [path]))
    digest = hashlib.sha256()
    for file in sorted(files, key=Path.as_posix):
        digest.update(file.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:16]


def code_version() -> str:
    """Changes with any code that a result depends on."""
    return source_digest(*COMPUTING)
