"""The client alone: a fresh interpreter in which no other library can be imported."""

import subprocess
import sys

import pytest

from tests.support.lab import environment

SERVER = ("sqlalchemy", "fastapi", "celery", "structlog", "psutil", "matplotlib", "pyarrow")
NOT_IN_BASE = ("torch", "numpy", "scipy", "numba", "pandas", "pydantic_settings", *SERVER)
MAIN = "from optsweep_cli.commands import main; main()"


def python(code, *arguments, without, folder):
    prelude = f"import sys; sys.modules.update(dict.fromkeys({without!r}))\n"
    command = [sys.executable, "-c", prelude + code, *map(str, arguments)]
    env = environment(folder)
    return subprocess.run(command, capture_output=True, text=True, env=env, cwd=folder)


def test_help_loads_no_heavy_library(tmp_path):
    heavy = (*NOT_IN_BASE, "pydantic", "polars", "httpx2", "ruamel")
    result = python(MAIN, "--help", without=heavy, folder=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert "summary" in result.stdout


def test_the_client_and_the_command_work_with_a_server(lab, grid, tmp_path):
    code = f"""
from optsweep import Client
client = Client({lab.url!r})
print(client.runs({grid.id}).height, client.summary({grid.id}, "cost").height)
{MAIN}
"""
    arguments = ("summary", grid.id, "cost", "--server", lab.url)
    result = python(code, *arguments, without=NOT_IN_BASE, folder=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("12 3\noptimizer")


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        ("run paper", "all"),
        ("list", "server"),
        ("serve --workers 0 --port 0", "server"),
        ("worker", "worker"),
        ("rows 1 a.npz", "core"),
        ("token list", "core"),
    ],
)
def test_a_command_names_the_extra_that_it_lacks(arguments, extra, tmp_path):
    result = python(MAIN, *arguments.split(), without=NOT_IN_BASE, folder=tmp_path)
    assert result.returncode == 6
    assert f'pip install ".[{extra}]"' in result.stderr
