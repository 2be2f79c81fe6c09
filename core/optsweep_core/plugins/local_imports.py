"""Imports users' own modules from their source, and leaves their bytecode alone.

Python trusts bytecode by its source's size and second, so old code can outlive a quick edit.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from optsweep_core.plugins.sources import RECORDED, is_installed


class SourceOnlyLoader(SourceFileLoader):
    """It neither reads nor writes bytecode."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _LocalFinder:
    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] in RECORDED:
            return None
        others = (
            finder for finder in sys.meta_path if finder is not cls and hasattr(finder, "find_spec")
        )
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and type(spec.loader) is SourceFileLoader:
            source = spec.loader.path
            if not is_installed(Path(source).resolve()):
                spec.loader = SourceOnlyLoader(name, source)
        return spec


def import_local_modules_from_source() -> None:
    """From now on, since a plug-in may import more as it runs."""
    if _LocalFinder not in sys.meta_path:
        sys.meta_path.insert(0, _LocalFinder)
