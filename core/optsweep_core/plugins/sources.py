"""The source that a plug-in runs: its digest, and whether results depend on anything else."""

import ast
import hashlib
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

_FOLDERS = *site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")
INSTALLED = [Path(folder).resolve() for folder in _FOLDERS]
# Every result records the versions of these.
RECORDED = {
    "torch",
    "numpy",
    "scipy",
    "numba",
    "optsweep",
    "optsweep_core",
    *sys.stdlib_module_names,
}
# Libraries that only compute, apart from the names below. Any other may read what no digest sees.
COMPUTING_ONLY = {
    *("torch", "numpy", "scipy", "math", "cmath", "decimal", "fractions", "numbers", "statistics"),
    *("__future__", "abc", "bisect", "collections", "contextlib", "copy", "dataclasses", "enum"),
    *("logging", "optsweep", "random", "string"),
    *("functools", "heapq", "itertools", "operator", "typing", "typing_extensions", "warnings"),
}
# The names by which Python and those libraries reach files, the environment or unseen code.
REACHING_OUT = {
    *("open", "input", "eval", "exec", "__import__", "__builtins__", "os", "sys", "io"),
    *("load", "loadtxt", "genfromtxt", "fromfile", "from_file", "fromregex", "memmap", "load_npz"),
    *("open_memmap", "DataSource", "datasets", "hub", "package", "serialization"),
    *("ops", "load_library", "cpp_extension", "ctypeslib", "f2py", "Client"),
}


class Fingerprint(NamedTuple):
    digest: str
    doubt: str | None
    """Why equal digests may not mean equal results. None if they do."""


class Names(NamedTuple):
    imported: set[str]
    """The packages that a file imports, even inside functions."""
    reaching_out: set[str]


def fingerprint(modules: Iterable[str], label: str) -> Fingerprint:
    """Of these modules' whole packages, and of the local packages that those import in turn."""
    pending = sorted({name.partition(".")[0] for name in modules} - RECORDED)
    seen, parts, doubts = set(pending), [label.encode()], []
    while pending:
        files = _files(package := pending.pop())
        if not files or any(path.suffix != ".py" for path in files):
            doubts.append(f"{package} is not all Python source")
        for path in files:
            parts.append(hashlib.sha256(source := path.read_bytes()).digest())
            names = _names(source) if path.suffix == ".py" else Names(set(), set())
            doubts += [f"{path.name} uses `{name}`" for name in sorted(names.reaching_out)]
            for name in sorted(names.imported - seen):
                seen.add(name)
                if name not in RECORDED and any(not is_installed(file) for file in _files(name)):
                    pending.append(name)
                    continue
                parts.append(b"" if name in RECORDED else _release(name))
                doubts += [] if name in COMPUTING_ONLY else [f"{path.name} imports {name}"]
    return Fingerprint(hashlib.sha256(b"".join(parts)).hexdigest()[:32], next(iter(doubts), None))


def is_installed(path: Path) -> bool:
    return any(map(path.is_relative_to, INSTALLED))


def _files(package: str) -> list[Path]:
    """Its Python source and its compiled modules."""
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(package):
            if spec.submodule_search_locations:
                folders = (Path(folder).resolve() for folder in spec.submodule_search_locations)
                paths = sorted(path for folder in folders for path in folder.rglob("*"))
                return [path for path in paths if path.suffix in (".py", ".so") and path.is_file()]
            return [Path(spec.origin).resolve()] if spec.has_location and spec.origin else []
    return []


@cache
def _names(source: bytes) -> Names:
    imported, used = set[str](), set[str]()
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Import(names=aliases):
                    imported |= {alias.name for alias in aliases}
                case ast.ImportFrom(module=str(module), level=0):
                    imported.add(module)
                # A method called `eval` is common. Only the built-in function runs text.
                case ast.Attribute(attr="eval"):
                    pass
                case ast.alias(name=name) | ast.Attribute(attr=name) | ast.Name(id=name):
                    used.add(name)
    used |= {part for name in imported for part in name.split(".")[1:]}
    return Names({name.partition(".")[0] for name in imported}, used & REACHING_OUT)


def _release(package: str) -> bytes:
    owners = _distributions().get(package, [])
    return " ".join(f"{name} {metadata.version(name)}" for name in sorted(owners)).encode()


_distributions = cache(metadata.packages_distributions)
