"""The version of a plug-in: a digest of the source that it runs."""

import ast
import hashlib
import importlib.util
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path

INSTALLED = tuple(Path(sysconfig.get_path(name)).resolve() for name in ("purelib", "platlib"))
# Every result records the versions of these.
COMMON = {"torch", "numpy", "scipy", "numba", "optsweep_core", *sys.stdlib_module_names}


@contextmanager
def reading_sources() -> Iterator[None]:
    """Import from source. Bytecode is trusted by size and second, so can miss a quick edit."""
    before = sys.pycache_prefix, sys.dont_write_bytecode
    with tempfile.TemporaryDirectory() as empty:
        sys.pycache_prefix, sys.dont_write_bytecode = empty, True
        try:
            yield
        finally:
            sys.pycache_prefix, sys.dont_write_bytecode = before


def digest_of(modules: Iterable[str], label: str) -> str:
    """Covers these modules' whole packages, and all that they import, even inside functions.

    An installed package that they import counts by its version alone.
    """
    own = {name.partition(".")[0] for name in modules} - COMMON
    pending, parts = sorted(own), {}
    while pending:
        if (package := pending.pop()) in parts or package in COMMON:
            continue
        files = _files(package)
        if package not in own and files and any(map(files[0].is_relative_to, INSTALLED)):
            parts[package] = _release(package)
            continue
        sources = [path.read_bytes() for path in files]
        parts[package] = b"".join(hashlib.sha256(source).digest() for source in sources)
        pending += [name for source in sources for name in _imports(source)]
    return hashlib.sha256(b"".join([label.encode(), *sorted(parts.values())])).hexdigest()[:32]


def _files(package: str) -> list[Path]:
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(package):
            if spec.submodule_search_locations:
                folders = (Path(folder).resolve() for folder in spec.submodule_search_locations)
                return [path for folder in folders for path in sorted(folder.rglob("*.py"))]
            return [Path(spec.origin).resolve()] if spec.has_location and spec.origin else []
    return []


@cache
def _imports(source: bytes) -> list[str]:
    names: list[str] = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return [name.partition(".")[0] for name in names]


def _release(package: str) -> bytes:
    owners = _distributions().get(package, [])
    return " ".join(f"{name} {metadata.version(name)}" for name in sorted(owners)).encode()


_distributions = cache(metadata.packages_distributions)
