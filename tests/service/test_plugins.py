"""A plug-in that the admin has installed through an entry point."""

import shutil
import subprocess

from tests.service.stage import python_path
from tests.support.lab import SMALL, Lab
from tests.support.required import require

SOURCE = """
import torch
{imports}
class Plain(torch.optim.Optimizer):
    def __init__(self, params, lr=0.01, broken=False):
        super().__init__(params, {{"lr": lr, "broken": broken}})

    def step(self):
        for group in self.param_groups:
            if group["broken"]:
                raise ArithmeticError("out of order")
            for weights in group["params"]:
                weights.data -= {factor} * group["lr"] * weights.grad
"""


def install(folder, factor, imports=""):
    (info := folder / "plain-1.0.dist-info").mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plain\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[optsweep.optimizers]\nplain = plain:Plain\n")
    (folder / "plain.py").write_text(SOURCE.format(factor=factor, imports=imports))


def test_a_plugin_fails_only_its_own_runs_and_once_edited_gives_no_old_result(tmp_path, settings):
    install(site := tmp_path / "site", factor=1)
    optimizers = [{"name": "plain", "broken": [False, True]}, {"name": "sgd", "lr": [0.01, 0.02]}]
    spec = SMALL | {"optimizer": optimizers, "lr": 0.01, "steps": 5}
    with Lab(tmp_path, 1, env={"PYTHONPATH": python_path(site)}, **settings) as lab:
        plain, broken, slow, fast = lab.runs(lab.run(spec))
        assert [run["state"] for run in (plain, broken, slow)] == ["done", "failed", "done"]
        assert 'plain.py", line 11, in step' in broken["error"]
        assert broken["error"].endswith("ArithmeticError: out of order")
        assert abs(plain["final_loss"] / slow["final_loss"] - 1) < 1e-12
        assert lab.runs(lab.run(spec))[0]["reused"]

        install(site, factor=2)  # No worker is restarted.
        edited, _, same, _ = lab.runs(lab.run(spec))
        assert (edited["reused"], same["reused"]) == (False, True)
        assert abs(edited["final_loss"] / fast["final_loss"] - 1) < 1e-12


OUTSIDE = """
import ctypes, importlib, json, pathlib

folder = pathlib.Path(__file__).parent
read = json.loads((folder.parent / "settings.json").read_text())
named = importlib.import_module("plain_" + "rule").FACTOR
built = ctypes.CDLL(folder / "rule.so").factor()
"""


def test_a_change_to_anything_that_a_plugin_reads_gives_a_fresh_result(tmp_path):
    require(shutil.which("gcc"), "gcc is not installed")
    install(site := tmp_path / "site", factor="read * named * built", imports=OUTSIDE)

    def build(factor):
        command = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", site / "rule.so"]
        subprocess.run(command, input=f"int factor() {{ return {factor}; }}".encode(), check=True)

    changes = [
        lambda factor: (tmp_path / "settings.json").write_text(str(factor)),
        lambda factor: (site / "plain_rule.py").write_text(f"FACTOR = {factor}"),
        build,
    ]
    for change in changes:
        change(1)
    with Lab(tmp_path, 1, env={"PYTHONPATH": python_path(site)}) as lab:

        def run_beside_sgd(rate):
            entries = [{"name": "plain", "lr": 0.001}, {"name": "sgd", "lr": rate}]
            plain, sgd = lab.runs(lab.run(SMALL | {"optimizer": entries, "steps": 5}))
            assert not plain["reused"]
            assert abs(plain["final_loss"] / sgd["final_loss"] - 1) < 1e-12
            return lab.slots()[0]["pid"]

        assert run_beside_sgd(0.001) == run_beside_sgd(0.001)
        for change, rate in zip(changes, (0.002, 0.004, 0.008), strict=True):
            change(2)
            run_beside_sgd(rate)
