"""Users' own optimizers: subclasses of `torch.optim.Optimizer`, installed or named as files.

Torch is imported only once there is a plug-in to load.
"""

__lazy_modules__ = ["torch.optim", "optsweep_core.plugins.optimizer"]

import hashlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import structlog
from torch.optim import Optimizer

from optsweep_core.domain.components import OptimizerInfo
from optsweep_core.domain.errors import Invalid, UserError, shown
from optsweep_core.domain.specs.factors import STEP_FACTORS
from optsweep_core.domain.values import WORD, Rule, squeezed
from optsweep_core.optimizers import OPTIMIZERS
from optsweep_core.optimizers.torch_adapter import (
    TorchOptimizer,
    constructor_parameters,
    member_names,
)
from optsweep_core.plugins.local_imports import SourceOnlyLoader, import_local_modules_from_source
from optsweep_core.plugins.optimizer import PluginOptimizer
from optsweep_core.plugins.sources import fingerprint

ENTRY_POINTS = "optsweep.optimizers"
RULE_TYPES: dict[type, Any] = {bool: "bool", int: "any", float: "float", str: "word"}

log = structlog.get_logger()


class Plugin(NamedTuple):
    info: OptimizerInfo
    kind: type[TorchOptimizer]
    version: str


def load_plugins(files: Sequence[Path] = ()) -> dict[str, Plugin]:
    """A broken installed plug-in is skipped, and a broken file is refused. Files win a name."""
    plugins: dict[str, Plugin] = {}
    for entry in metadata.entry_points(group=ENTRY_POINTS):
        try:
            plugins[entry.name] = _installed(entry)
        except (Exception, SystemExit) as error:
            log.warning("plugin skipped", plugin=entry.name, reason=repr(error))
    local: dict[str, Plugin] = {}
    for path in dict.fromkeys(path.resolve() for path in files):
        for plugin in _from_file(path):
            if local.setdefault(plugin.info.name, plugin) is not plugin:
                cause = f"two optimizers are called {plugin.info.name}"
                raise Invalid(cause, field="plugin", fix="Rename one of the classes")
    return plugins | local


def _installed(entry: metadata.EntryPoint) -> Plugin:
    import_local_modules_from_source()
    kind = entry.load()
    release = f"{entry.value} {entry.dist.version if entry.dist else ''}"
    return _plugin(entry.name, kind, entry.module, release)


def _from_file(path: Path) -> Iterator[Plugin]:
    """Each public optimizer that the file defines, or else each that it imports."""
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
        cause = f"{path.name} failed to load: {type(error).__name__}: {error}"
        raise Invalid(cause, field="plugin", fix="Check that Python can import it") from error
    kinds = {
        value: label
        for label, value in vars(module).items()
        if inspect.isclass(value) and issubclass(value, Optimizer) and not label.startswith("_")
        if not (value.__module__.startswith("torch.") or inspect.isabstract(value))
    }
    chosen = [kind for kind in kinds if kind.__module__ == name] or list(kinds)
    if not chosen:
        cause = f"{path.name} has no subclass of torch.optim.Optimizer"
        raise Invalid(cause, field="plugin", fix="Define or import one")
    for kind in chosen:
        label = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", kinds[kind]).lower()
        yield _plugin(label, kind, name, kind.__qualname__)


def _plugin(name: str, kind: Any, module: str, release: str) -> Plugin:
    """`module` is the one that offers the class. `release` is anything else that identifies it."""
    if not issubclass(kind, Optimizer):
        raise Invalid(f"{shown(name)} is no torch.optim.Optimizer", field="plugin")
    if not WORD.fullmatch(name) or squeezed(name) in map(squeezed, OPTIMIZERS):
        cause = f"the name {shown(name)} is built in, or is not a plain word"
        raise Invalid(cause, field="plugin", fix="Give the optimizer another name")
    source = fingerprint([module, *(base.__module__ for base in kind.__mro__)], release)
    defaults = {name: value.default for name, value in constructor_parameters(kind).items()}
    rate = defaults.get("lr")
    options: dict[str, Rule | None] = {}
    for argument, default in defaults.items():
        if isinstance(default, tuple):
            rules = [_rule(member) for member in default]
            if all(rules):
                options |= dict(zip(member_names(argument, len(rules)), rules, strict=True))
        elif argument not in ("name", *STEP_FACTORS):
            options[argument] = _rule(default)
    info = OptimizerInfo(
        name=name,
        family="plug-in",
        description=(kind.__doc__ or "").strip().partition("\n")[0][:200],
        memory="see state_bytes",
        cost_per_step="1 pass, and 1 for each further call of the closure",
        options={option: rule for option, rule in options.items() if rule},
        plugin=True,
        default_lr=rate if isinstance(rate, int | float) and 0 < rate < float("inf") else None,
        never_reused=source.doubt,
    )
    adapter = type(kind.__name__, (PluginOptimizer,), {"info": info, "users_class": kind})
    return Plugin(info, adapter, source.digest)


def _rule(default: Any) -> Rule | None:
    """An argument's rule, from its default. One that a spec could not spell is not offered."""
    if default is None or default is inspect.Parameter.empty:
        return Rule(type="any", auto=True)
    if type(default) not in RULE_TYPES:
        return None
    rule = Rule(type=RULE_TYPES[type(default)], default=default)
    try:
        rule.parse(default, "default")
    except UserError:
        return None
    return rule
