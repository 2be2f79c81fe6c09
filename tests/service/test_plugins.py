"""A plug-in that the admin has installed through an entry point."""

from tests.service.stage import python_path
from tests.support.lab import SMALL, Lab

SOURCE = """
import torch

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


def install(folder, factor):
    (info := folder / "plain-1.0.dist-info").mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plain\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[optsweep.optimizers]\nplain = plain:Plain\n")
    (folder / "plain.py").write_text(SOURCE.format(factor=factor))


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
