"""Rules of the source's shape that import-linter cannot hold."""

import ast
import inspect
import subprocess
import sys
from collections import Counter
from pathlib import Path

import grimp

from optsweep_core import version
from optsweep_core.models import MODELS
from optsweep_core.optimizers import OPTIMIZERS

ROOT = Path(__file__).parents[2]
PACKAGES = ("api", "cli", "client", "core", "worker")
TREES = {
    file: ast.parse(file.read_text(encoding="utf-8"))
    for package in PACKAGES
    for file in (ROOT / package).rglob("*.py")
}


def test_the_code_version_covers_every_module_that_a_run_can_import():
    """Lazy imports count too. Discovery loads every module of the components' folders."""
    graph = grimp.build_graph("optsweep_core", cache_dir=None)
    folders = ("training", "models", "metrics", "optimizers", "plugins")
    needed = {name for one in folders for name in graph.find_descendants(f"optsweep_core.{one}")}
    needed |= {upstream for name in needed for upstream in graph.find_upstream_modules(name)}
    covered = {
        ".".join(file.relative_to(version.ROOT.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        )
        for file in version.computing_files()
    }
    assert "optsweep_core.kernels.simd" in needed
    assert needed - covered == set()
    assert all((version.ROOT / part).exists() for part in version.NOT_COMPUTING)


def test_no_code_outside_a_components_own_file_tests_its_name():
    homes = {name: Path(inspect.getfile(kind)) for name, kind in (MODELS | OPTIMIZERS).items()}
    # Examples and defaults may name a component. So may an option, such as torch's `nesterov`.
    naming = ("openapi.py", "start.py", "factors.py", "adaptive.py", "muon.py", "conventions.py")
    found = [
        (file.name, node.value)
        for file, tree in TREES.items()
        for parent in ast.walk(tree)
        if file.name not in naming or isinstance(parent, ast.Compare)
        for node in ast.iter_child_nodes(parent)
        if isinstance(node, ast.Constant) and homes.get(node.value, file) != file
    ]
    assert found == []


def test_one_name_means_one_class():
    names = Counter(
        node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1 and name[0] != "_"] == []


def test_the_server_plans_every_component_without_loading_torch_or_numba():
    script = """
import sys, optsweep_cli.hosting.serve
from optsweep_core.analysis.plan import plan_warnings
from optsweep_core.models import MODELS
from optsweep_core.optimizers import OPTIMIZERS
from optsweep_core.planning.lanes import Round
from optsweep_core.planning.replay import problem_rows
from optsweep_core.planning.spec import parse_spec
for name, model in MODELS.items():
    optimizers = [one for one, kind in OPTIMIZERS.items() if model.linear or not kind.uses_hessian]
    optimizers = [
        one for one in optimizers
        if model.may_have_hidden_layers or not OPTIMIZERS[one].info.needs_hidden_matrices
    ]
    keys = dict(n_samples=9, n_features=2, condition_number=2, record="sharpness")
    if model.runs_users_code:
        Round([parse_spec(dict(model=name, optimizer=optimizers)).grid], {}, {"cpu": 2**30})
        continue
    spec = parse_spec(keys | dict(model=name, optimizer=optimizers))
    plan_warnings(spec), Round([spec.grid], {}, {"cpu": 2**30})
    problem_rows(next(spec.grid.runs()))
sys.exit(", ".join({"torch", "numba"} & set(sys.modules)) or None)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
