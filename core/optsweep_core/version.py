"""Digests of the installed source, which tell whether two processes would compute alike."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parent
# No result depends on these. All else counts, so a new or a moved file cannot be left out.
NOT_COMPUTING = (
    "analysis",
    "bundles",
    "datasets/readers",
    "datasets/tables",
    "domain/presets",
    "domain/text",
    "storage",
    "logs.py",
    "settings.py",
)


def computing_files() -> list[Path]:
    left_out = [ROOT / part for part in NOT_COMPUTING]
    return [file for file in ROOT.rglob("*.py") if not any(map(file.is_relative_to, left_out))]


@cache
def code_version() -> str:
    """Changes with any code that a result depends on."""
    return _digest(computing_files())


@cache
def summary_version() -> str:
    """Changes with any code that a summary depends on, which may be any of the core."""
    return _digest(ROOT.rglob("*.py"))


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for name in sorted(file.relative_to(ROOT).as_posix() for file in files):
        digest.update(f"{name}\0{(ROOT / name).read_text(encoding='utf-8')}\0".encode())
    return digest.hexdigest()[:16]
