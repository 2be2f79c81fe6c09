"""Which optional parts of optsweep are installed."""

from importlib.util import find_spec

from optsweep_core.domain.errors import Unavailable

# Libraries that tell each extra apart. The other two include `core`.
EXTRAS = {
    "core": ("sqlalchemy", "scipy", "celery"),
    "server": ("sqlalchemy", "fastapi", "matplotlib", "clevercsv"),
    "worker": ("sqlalchemy", "celery", "numba", "torch"),
}


def require_extras(work: str, *extras: str, otherwise: str = "") -> None:
    lacking = [name for name in extras if not all(map(find_spec, EXTRAS[name]))]
    if lacking:
        extra = lacking[0] if len(lacking) == 1 else "all"
        fix = f'Run `pip install ".[{extra}]"` in a clone of optsweep{otherwise}'
        raise Unavailable(f"{work} needs the `{extra}` extra, which is not installed", fix=fix)
