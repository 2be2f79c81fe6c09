"""Users' own optimizers and models, installed or named as files.

An optimizer is a subclass of `torch.optim.Optimizer`, and a model is a function that
`optsweep.model` has marked. Torch is imported only once a plug-in needs it.
"""

__lazy_modules__ = ["optsweep_core.plugins.optimizer"]

import hashlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import structlog

from optsweep_core.domain.authoring import MARK
from optsweep_core.domain.components import ComponentInfo, OptimizerInfo
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.values import WORD, squeezed
from optsweep_core.models import MODELS
from optsweep_core.models.from_function import describe_function, described_model, has_row_gradients
from optsweep_core.optimizers import OPTIMIZERS
from optsweep_core.plugins.conventions import conventions_of, is_optimizer
from optsweep_core.plugins.description import describe_optimizer, snake_case
from optsweep_core.plugins.local_imports import SourceOnlyLoader, import_local_modules_from_source
from optsweep_core.plugins.optimizer import PluginOptimizer
from optsweep_core.plugins.sources import fingerprint

MODEL_GROUP = "optsweep.models"
ENTRY_POINTS = ("optsweep.optimizers", MODEL_GROUP)

log = structlog.get_logger()


class Plugin(NamedTuple):
    info: ComponentInfo
    kind: Any
    """A subclass of `PluginOptimizer` or of `FunctionModel`."""
    version: str


def installed_plugins() -> list[metadata.EntryPoint]:
    found = metadata.entry_points()
    return [entry for group in ENTRY_POINTS for entry in found.select(group=group)]


def load_plugins(files: Sequence[Path] = ()) -> dict[str, Plugin]:
    """By `plugin_key`. A broken installed one is skipped, and a broken file is refused.

    A file wins a name from an installed package.
    """
    plugins: dict[str, Plugin] = {}
    for entry in installed_plugins():
        try:
            plugin = _installed(entry)
            plugins[plugin.info.plugin_key] = plugin
        except (Exception, SystemExit) as error:
            log.warning("plugin skipped", plugin=entry.name, reason=repr(error))
    local: dict[str, Plugin] = {}
    for path in dict.fromkeys(path.resolve() for path in files):
        for plugin in _from_file(path):
            if local.setdefault(plugin.info.plugin_key, plugin) is not plugin:
                plural = "optimizers" if isinstance(plugin.info, OptimizerInfo) else "models"
                cause = f"two {plural} are called {plugin.info.name}"
                raise Invalid(cause, field="plugin", fix="Rename one of them")
    return plugins | local


def _installed(entry: metadata.EntryPoint) -> Plugin:
    import_local_modules_from_source()
    release = f"{entry.value} {entry.dist.version if entry.dist else ''}"
    build = _model if entry.group == MODEL_GROUP else _optimizer
    return build(entry.name, entry.load(), entry.module, release)


def _from_file(path: Path) -> Iterator[Plugin]:
    """Each public model that the file has, and each optimizer that it defines or else imports."""
    name = f"optsweep_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:32]}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or path.suffix != ".py" or not path.is_file():
        raise Invalid(f"{path} is not a Python file", field="plugin", fix="Name a .py file")
    # Its siblings are importable, but last, so that one called random.py shadows nothing.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    import_local_modules_from_source()
    try:
        SourceOnlyLoader(name, str(path)).exec_module(module)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f" at line {lines[-1]}" if lines else ""
        cause = f"{path.name} failed to load{where}: {type(error).__name__}: {error}"
        raise Invalid(cause, field="plugin", fix="Check that Python can import it") from error
    public = {label: value for label, value in vars(module).items() if not label.startswith("_")}
    models = {
        value: label
        for label, value in public.items()
        if inspect.isroutine(value) and hasattr(value, MARK)
    }
    # A file that has not loaded torch has no optimizer.
    found = {v: label for label, v in public.items() if "torch" in sys.modules and is_optimizer(v)}
    # Torch's own classes are offered already, as built-in optimizers.
    kinds = {
        kind: label for kind, label in found.items() if not kind.__module__.startswith("torch.")
    }
    is_built_in = any(kind.__name__ not in ("Optimizer", "SparseAdam") for kind in found)
    chosen = [kind for kind in kinds if kind.__module__ == name] or list(kinds)
    if not (chosen or models or is_built_in):
        cause = f"{path.name} has no subclass of torch.optim.Optimizer, and no @optsweep.model"
        raise Invalid(cause, field="plugin", fix="Define or import one")
    for kind in chosen:
        yield _optimizer(snake_case(kinds[kind]), kind, name, kind.__qualname__)
    for function, label in models.items():
        yield _model(label, function, name, function.__qualname__)


def _check_name(name: str, built_in: Iterable[str], noun: str) -> None:
    if not WORD.fullmatch(name) or squeezed(name) in map(squeezed, built_in):
        cause = f"the name {shown(name)} is built in, or is not a plain word"
        raise Invalid(
            cause, field="plugin", fix=f"Give the {noun} another name, or import it `as` one"
        )


def _model(name: str, function: Any, module: str, release: str) -> Plugin:
    # A user's own `rosenbrock` takes the place of ours, which is only an example of the kind.
    _check_name(name, (one for one, kind in MODELS.items() if not kind.runs_users_code), "model")
    source = fingerprint([module, function.__module__], release)
    info = describe_function(function, name)
    info = info.model_copy(update={"plugin": True, "never_reused": source.doubt})
    own = {"function": function, "__module__": __name__}
    info = info.model_copy(
        update={"row_gradients": has_row_gradients(described_model(info, **own))}
    )
    return Plugin(info, described_model(info, **own), source.digest)


def _optimizer(name: str, kind: Any, module: str, release: str) -> Plugin:
    """`module` is the one that offers the class. `release` is anything else that identifies it."""
    if not is_optimizer(kind):
        raise Invalid(f"{shown(name)} is no torch.optim.Optimizer", field="plugin")
    _check_name(
        name, (one for one, ours in OPTIMIZERS.items() if not ours.replaceable), "optimizer"
    )
    source = fingerprint([module, *(base.__module__ for base in kind.__mro__)], release)
    wants = conventions_of(kind)
    info = describe_optimizer(name, kind, wants).model_copy(update={"never_reused": source.doubt})
    own = {"info": info, "users_class": kind, "conventions": wants}
    own["shares_gradients"] = not wants.wants_graph
    return Plugin(info, type(kind.__name__, (PluginOptimizer,), own), source.digest)
