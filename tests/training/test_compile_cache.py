"""The machine code that numba keeps on disk, as separate processes share it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import optsweep_core

KERNEL = """
from optsweep_core.kernels.compiler import compiled
from optsweep_core.kernels.simd import BYTES

@compiled
def total(numbers):
    return numbers[0] + BYTES
"""
CALL = """
import sys, numpy
from optsweep_core.kernels.total import total
for dtype in sys.argv[1:]:
    print(total(numpy.zeros(1, dtype)), sum(total.stats.cache_hits.values()))
"""
# Each process waits for the other, first until both have compiled. Then it waits, if the other can
# get that far, until both have chosen a number for their code.
RACE = """
import os, pathlib, time
from numba.core.caching import IndexDataCacheFile
from optsweep_core.kernels.compiler import _SharedCache

def meeting(name, method, seconds):
    def met(*arguments):
        pathlib.Path(f"{name}.{os.getpid()}").touch()
        deadline = time.monotonic() + seconds
        while len(list(pathlib.Path().glob(f"{name}.*"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        return method(*arguments)
    return met

_SharedCache.save_overload = meeting("compiled", _SharedCache.save_overload, 120)
IndexDataCacheFile._save_index = meeting("numbered", IndexDataCacheFile._save_index, 1)
"""


@pytest.fixture
def installed(tmp_path):
    """A copy of the core with one more compiled function, which depends on `simd`."""
    package = tmp_path / "optsweep_core"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(optsweep_core.__file__).parent, package, ignore=ignored)
    (package / "kernels" / "total.py").write_text(KERNEL)
    return tmp_path


def start(folder, *dtypes, script=CALL):
    env = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache"), "PYTHONPATH": str(folder)}
    command = [sys.executable, "-c", script, *dtypes]
    return subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True)


def printed(process):
    """The value of each call, and how many variants had come from the cache by then."""
    output, _ = process.communicate()
    assert process.returncode == 0
    return [tuple(map(float, line.split())) for line in output.splitlines()]


def test_a_change_to_a_shared_module_alone_is_compiled_afresh(installed):
    ((before, _),) = printed(start(installed, "float64"))
    with (installed / "optsweep_core" / "kernels" / "simd.py").open("a") as simd:
        simd.write("BYTES *= 2\n")

    assert printed(start(installed, "float64")) == [(2 * before, 0)]
    assert printed(start(installed, "float64")) == [(2 * before, 1)]


def test_processes_that_compile_two_precisions_at_once_keep_both(installed):
    racers = [start(installed, dtype, script=RACE + CALL) for dtype in ("float32", "float64")]
    ((value, _),), _ = map(printed, racers)

    assert printed(start(installed, "float32", "float64")) == [(value, 1), (value, 2)]


def test_with_no_folder_for_a_cache_it_still_compiles(installed):
    # Each place that numba would try is a file, since no permission stops root.
    for place in ("cache", "optsweep_core/kernels/__pycache__"):
        (installed / place).touch()
    script = "import os; os.environ['XDG_CACHE_HOME'] = os.environ['HOME'] = 'cache'\n" + CALL

    for _ in range(2):
        ((value, cached),) = printed(start(installed, "float64", script=script))
        assert (value > 0, cached) == (True, 0)
