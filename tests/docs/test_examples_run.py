"""Runs each page's marked blocks, as a reader would."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.docs.pages import PAGES, ROOT, blocks_of
from tests.support.lab import Lab, environment

USUAL_URL = "http://127.0.0.1:8000"
LONGEST = ("tutorial.md", "bundles.md")
# One interpreter for the page. It takes the blocks as JSON, and reports what each one printed.
READER = """
import contextlib, io, json, pathlib, subprocess, sys

variables, printed = {}, []
for block in json.load(sys.stdin):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        if block["mark"].startswith("file: "):
            pathlib.Path(block["mark"].removeprefix("file: ")).write_text(block["text"], "utf-8")
        elif block["mark"] == "run" and block["language"] == "python":
            exec(compile(block["text"], block["place"], "exec"), variables)
        elif block["mark"] == "run":
            shell = ["bash", "-euo", "pipefail", "-c", block["text"]]
            print(subprocess.check_output(shell, encoding="utf-8"))
    printed.append(output.getvalue())
json.dump(printed, sys.stdout)
"""


RUNNABLE = [
    pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name in LONGEST))
    for page in PAGES
    if any(block.mark == "run" for block in blocks_of(page))
]


@pytest.mark.parametrize("page", RUNNABLE)
def test_the_page_runs_and_prints_what_it_shows(page, tmp_path):
    blocks = list(blocks_of(page))
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = environment(tmp_path / "data") | {"PATH": path, "no_proxy": "127.0.0.1"}
    script = json.dumps([vars(block) for block in blocks])
    with ExitStack() as stack:
        if any(block.mark == "run" and USUAL_URL in block.text for block in blocks):
            lab = stack.enter_context(Lab(tmp_path / "server", workers=1))
            script = script.replace(USUAL_URL, lab.url)
        result = subprocess.run(
            [sys.executable, "-c", READER],
            input=script,
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=env,
            timeout=300,
        )
    assert result.returncode == 0, result.stderr

    latest = ""
    for block, printed in zip(blocks, json.loads(result.stdout), strict=True):
        latest = printed if block.mark == "run" else latest
        if block.mark == "output":
            for line in block.text.splitlines():
                assert " ".join(line.split()) in " ".join(latest.split()), (
                    f"{block.place}\n{latest}"
                )
