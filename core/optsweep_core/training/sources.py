"""The version of a plug-in: a digest of the source that it runs."""

import ast
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

INSTALLED = tuple(Path(sysconfig.get_path(name)).resolve() for name in ("purelib", "platlib"))
# Every result records the versions of these.
COMMON = {"torch", "numpy", "scipy", "numba", "optsweep_core", *sys.stdlib_module_names}


def drop_bytecode(module: str) -> None:
    """Bytecode is trusted by its source's size and second, so it can outlive a quick edit."""
    for _, files in _packages([module]):
        for path in files:
            if not _is_installed(path):
                with suppress(OSError):
                    Path(importlib.util.cache_from_source(str(path))).unlink()


def digest_of(modules: Iterable[str], label: str) -> str:
    parts = [
        b"".join(hashlib.sha256(path.read_bytes()).digest() for path in files) or _release(package)
        for package, files in _packages(modules)
    ]
    return hashlib.sha256(b"".join([label.encode(), *sorted(parts)])).hexdigest()[:32]


def _packages(modules: Iterable[str]) -> Iterator[tuple[str, list[Path]]]:
    """These modules' whole packages, and all that they import, even inside functions.

    An installed package that they import comes without its files, since its release tells.
    """
    own = {name.partition(".")[0] for name in modules}
    pending, seen = sorted(own), set(COMMON)
    while pending:
        if (package := pending.pop()) in seen:
            continue
        seen.add(package)
        files = _files(package)
        if package not in own and files and _is_installed(files[0]):
            files = []
        pending += [name for path in files for name in _imports(path.read_bytes())]
        yield package, files


def _is_installed(path: Path) -> bool:
    return any(map(path.is_relative_to, INSTALLED))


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
