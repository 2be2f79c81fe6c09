"""Users' optimizers, from files and from installed packages."""

import compileall
import os
import site
import sys
from pathlib import Path

import pytest
import pytorch_optimizer
from numpy.testing import assert_allclose

from optsweep_core.domain.errors import Invalid
from optsweep_core.plugins.loading import load_plugins
from tests.training.support import Bench, numbers, replay

EXAMPLE = Path(__file__).parents[2] / "examples" / "sign_momentum.py"
TEMPLATE = """
import torch
{imports}
class Mine(torch.optim.Optimizer):
    def __init__(self, params, {arguments}):
        super().__init__(params, {{"lr": lr}})

    @torch.no_grad()
    def step(self{closure}):
        (p,), lr = self.param_groups[0]["params"], self.param_groups[0]["lr"]
        {body}
"""
DESCEND = "p.sub_(p.grad, alpha=lr)"
LOOK_AROUND = "p.add_(1); closure(); p.sub_(1); closure()"


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "meta_path", sys.meta_path.copy())
    yield
    forget_plugins()


def forget_plugins():
    """As a new process would have."""
    for name in [name for name in sys.modules if name.startswith("lab_")]:
        del sys.modules[name]


def write(path, body=DESCEND, imports="", arguments="lr=0.01", closure=", closure=None"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        TEMPLATE.format(body=body, imports=imports, arguments=arguments, closure=closure)
    )
    return path


def install(folder, monkeypatch, **entries):
    record = folder / "lab-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: lab\nVersion: 1.0\n")
    lines = [f"{name} = {target}" for name, target in entries.items()]
    (record / "entry_points.txt").write_text("\n".join(["[optsweep.optimizers]", *lines]))
    monkeypatch.syspath_prepend(folder)


def test_the_example_is_short_and_runs_as_it_does_under_torch():
    assert len(EXAMPLE.read_text().splitlines()) < 30
    bench = Bench(plugin_files=[EXAMPLE])
    factors, result, trace = bench.run(optimizer={"name": "SignMomentum", "beta": 0.5}, steps=9)
    kind = load_plugins([EXAMPLE])["sign_momentum"].kind.torch_class()
    assert_allclose(trace["loss"], replay(factors, lambda w: kind(w, beta=0.5))[0], rtol=1e-9)
    assert factors.optimizer == "sign_momentum(beta=0.5)"
    assert (result.effective_lr, result.gradient_evaluations, result.state_bytes) == (0.01, 9, 48)


@pytest.mark.parametrize("model", ["least_squares", "mlp"])
def test_an_outside_package_runs_unchanged_and_a_broken_one_is_skipped(
    tmp_path, monkeypatch, model
):
    kinds = {"lion": "Lion", "belief": "AdaBelief", "lamb": "Lamb"}
    entries = {name: f"pytorch_optimizer:{kind}" for name, kind in kinds.items()}
    install(tmp_path, monkeypatch, gone="lab_gone:Gone", adam="torch.optim:Adam", **entries)
    bench = Bench()
    assert {info.name for info in bench.executor.plugins} == set(kinds)
    for name, label in kinds.items():
        entry = {"name": name, "beta1": 0.8, "beta2": 0.9, "lr": 0.05}
        factors, _, trace = bench.run(optimizer=entry, model=model, steps=8)
        kind = getattr(pytorch_optimizer, label)
        losses = replay(factors, lambda w, kind=kind: kind(w, lr=0.05, betas=(0.8, 0.9)))[0]
        assert_allclose(trace["loss"], losses, rtol=1e-9)


@pytest.mark.parametrize(
    ("style", "evaluations"),
    [
        ({}, 1),
        ({"closure": ""}, 1),
        ({"body": f"closure(); {DESCEND}"}, 1),
        ({"body": f"closure(); closure(); {DESCEND}"}, 2),
        ({"body": "p.data = p.data - lr * p.grad"}, 1),
        ({"body": f"{LOOK_AROUND}; {DESCEND}"}, 2),
        ({"body": f"self.zero_grad(False); p.grad.shape; {LOOK_AROUND}; {DESCEND}"}, 2),
        ({"body": f"p.grad.norm(); {LOOK_AROUND}; {DESCEND}"}, 3),
        ({"body": f"torch._foreach_norm([p.grad.data]); {LOOK_AROUND}; {DESCEND}"}, 3),
        ({"body": "g = p.grad; p.add_(1); closure(); p.sub_(1 + lr * g)"}, 2),
        ({"body": "import copy; p.sub_(copy.deepcopy(p.grad), alpha=lr)"}, 1),
    ],
)
@pytest.mark.parametrize(("batch_size", "updates"), [("auto", 5), (50, 20)])
def test_every_way_to_write_a_step_works_and_pays_for_the_gradients_it_uses(
    tmp_path, style, evaluations, batch_size, updates
):
    bench = Bench(plugin_files=[write(tmp_path / "mine.py", **style)])
    mine, built_in = bench.sweep(optimizer=["mine", "sgd"], lr=0.01, steps=5, batch_size=batch_size)
    assert_allclose(mine.trace["loss"], built_in.trace["loss"])
    assert mine.result.gradient_evaluations == updates * evaluations
    assert mine.result.data_passes == 5 * evaluations
    assert mine.result.seconds > 0


def test_a_random_plugin_repeats(tmp_path):
    bench = Bench(plugin_files=[write(tmp_path / "mine.py", "p.add_(torch.randn_like(p))")])
    assert numbers(bench.result(optimizer="mine")) == numbers(bench.result(optimizer="mine"))


@pytest.mark.parametrize(
    ("body", "error"), [("1 / 0", ZeroDivisionError), ("raise SystemExit", RuntimeError)]
)
def test_a_plugin_that_raises_fails_only_its_own_runs(tmp_path, body, error):
    bench = Bench(plugin_files=[write(tmp_path / "mine.py", body)])
    with pytest.raises(error):
        bench.run(optimizer="mine")
    assert bench.result().final_loss > 0


@pytest.mark.parametrize("installed", [False, True])
def test_editing_a_sibling_changes_the_version_and_the_result(tmp_path, monkeypatch, installed):
    body = "p.sub_(p.grad, alpha=lr * lab_helper.BOOST)"
    path, helper = write(tmp_path / "lab_mine.py", body, "import lab_helper"), "lab_helper.py"
    if installed:
        install(tmp_path, monkeypatch, mine="lab_mine:Mine")
    seen = []
    for boost in (1, 2, 1):
        # The same size and time, so that stale bytecode would pass for fresh.
        (tmp_path / helper).write_text(f"BOOST = {boost}")
        os.utime(tmp_path / helper, (0, 0))
        compileall.compile_file(tmp_path / helper, quiet=1)
        forget_plugins()
        bench = Bench(plugin_files=[] if installed else [path])
        seen.append(
            (bench.executor.plugin_versions["mine"], bench.result(optimizer="mine").final_loss)
        )
    assert seen[0] == seen[2]
    assert all(old != new for old, new in zip(seen[0], seen[1], strict=True))


@pytest.mark.parametrize(
    ("imports", "doubt"),
    [
        ("import math, lab_helper; from typing import Any; from torch.optim import Adam", None),
        ("import json; json.loads('1')", "imports json"),
        ("def later(): open('settings.json')", "`open`"),
        ("import importlib", "imports importlib"),
        ("def later(): __import__('lab_' + 'rule')", "`__import__`"),
        ("import ctypes", "imports ctypes"),
        ("import lab_built", "lab_built is not all Python"),
        ("from os import environ", "imports os"),
        ("from numpy import loadtxt as table", "`loadtxt`"),
        ("def later(): torch.load('start.pt')", "`load`"),
        ("import lab_reader", "lab_reader.py uses `open`"),
    ],
)
def test_a_plugin_that_could_read_more_than_its_source_is_never_reused(tmp_path, imports, doubt):
    (tmp_path / "lab_helper.py").write_text("import numpy")
    (tmp_path / "lab_reader.py").write_text("def later(): open('settings.json')")
    (tmp_path / "lab_built").mkdir()
    (tmp_path / "lab_built" / "rule.so").touch()
    reason = load_plugins([write(tmp_path / "mine.py", imports=imports)])["mine"].info.never_reused
    assert doubt in reason if doubt else reason is None


def test_loading_a_plugin_leaves_every_file_as_it_was(tmp_path):
    (package := tmp_path / "elsewhere" / "lab_package").mkdir(parents=True)
    (package / "__init__.py").write_text("BOOST = 1")
    compileall.compile_dir(package, quiet=1)
    (tmp_path / "lab.pth").write_text(str(package.parent))
    site.addsitedir(str(tmp_path))
    path = write(tmp_path / "plugins" / "mine.py", imports="import lab_package")

    def files():
        return {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")}

    before = files()
    assert "mine" in load_plugins([path])
    assert files() == before
    assert any(file.suffix == ".pyc" for file in before)


def test_options_come_from_the_constructor_and_are_checked(tmp_path):
    arguments = "lr, betas=(0.9, 0.99), fast=True, mode='a', cap=None, hook=print, file='/a/b'"
    bench = Bench(plugin_files=[write(tmp_path / "mine.py", arguments=arguments)])
    (info,) = bench.executor.plugins
    assert list(info.options) == ["beta1", "beta2", "fast", "mode", "cap"]
    with pytest.raises(Invalid, match="no default rate"):
        bench.run(optimizer="mine")
    with pytest.raises(Invalid, match=r"optimizer\.mode"):
        bench.run(optimizer={"name": "mine", "mode": "../etc"}, lr=0.1)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "not a Python file"),
        ("def f(:", "SyntaxError"),
        ("import torch", "no subclass"),
        ("import torch\nclass Adam(torch.optim.Adam): pass", "built in"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(tmp_path, source, cause):
    if source:
        (tmp_path / "mine.py").write_text(source)
    with pytest.raises(Invalid, match=cause):
        load_plugins([tmp_path / "mine.py"])
