"""A slot keeps to its process's own limits, and is the only one in its process's line."""

import os

import pytest

from optsweep_core import machine
from tests.training.support import Bench

GIGABYTE = 2**30
FORKING = """
import os, sys, torch

class Forking(torch.optim.SGD):
    def step(self):
        if (child := os.fork()) == 0:
            sys.exit(7)
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != 7:
            raise RuntimeError("the child did not end as it asked to")
        super().step()
"""


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/slurm/job/step",
            {
                "slurm/job/memory.max": GIGABYTE,
                "slurm/job/step/memory.max": "max",
                "slurm/cpu.max": "50000 100000",
                "slurm/job/cpu.max": "max 100000",
            },
        ),
        (
            "4:memory:/job\n2:cpu,cpuacct:/job\n1:name=systemd:/other",
            {
                "memory/job/memory.limit_in_bytes": GIGABYTE,
                "cpu,cpuacct/job/cpu.cfs_quota_us": 100000,
                "cpu,cpuacct/job/cpu.cfs_period_us": 100000,
                "cpu,cpuacct/cpu.cfs_quota_us": -1,
                "cpu,cpuacct/cpu.cfs_period_us": 100000,
            },
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_the_limits_of_its_own_group_and_those_above_hold(tmp_path, monkeypatch, own, files):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "ALL_GROUPS", tmp_path)
    assert (machine.usable_cpus(), machine.usable_memory()) == (1, 0.75 * GIGABYTE)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_that_exits_ends(tmp_path):
    (tmp_path / "forking.py").write_text(FORKING)
    process = os.getpid()
    result = Bench(plugin_files=[tmp_path / "forking.py"]).result(optimizer="forking", steps=2)
    assert (result.steps_taken, os.getpid()) == (2, process)
