"""Says where in a user's file their model failed."""

import inspect
import traceback
from pathlib import Path
from typing import Any

from optsweep_core.domain.errors import Invalid, UserError
from optsweep_core.plugins.sources import is_installed
from optsweep_core.version import ROOT


def model_failure(name: str, function: Any, error: BaseException) -> UserError | None:
    """None if the error came from elsewhere, such as the optimizer."""
    code = inspect.unwrap(function).__code__
    frames = traceback.extract_tb(error.__traceback__)
    in_model = any(Path(frame.filename).parent == ROOT / "problems" for frame in frames)
    in_model |= any(Path(frame.filename).parent == ROOT / "models" for frame in frames)
    if not in_model:
        return None
    own = [frame for frame in frames if _is_users(frame.filename, code.co_filename)]
    if own:
        place = f"{own[-1].filename}, line {own[-1].lineno}, in `{own[-1].line}`"
    else:
        place = f"{code.co_filename}, line {code.co_firstlineno}"
    if isinstance(error, UserError):
        return Invalid(f"{name} failed at {place}: {error.cause}", field="model", fix=error.fix)
    cause = f"{type(error).__name__}: {error}".strip().removesuffix(".")
    return Invalid(f"{name} failed at {place}: {cause}", field="model")


def _is_users(filename: str, models_file: str) -> bool:
    """Whether it is the model's own file, or a module that is neither installed nor ours."""
    path = Path(filename).resolve()
    is_local = path.is_file() and not (path.is_relative_to(ROOT) or is_installed(path))
    return filename == models_file or is_local
