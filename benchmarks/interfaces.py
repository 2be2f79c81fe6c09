"""What a user waits for: the command's start, and client and command calls at two sizes.

A call on ten times the runs may take at most ten times as long, and a status twice.
"""

import io
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.report import figure, timed
from optsweep import Client, Sweep
from tests.support.lab import COMMAND, SMALL, Lab

USUAL, REPEATS = 500, 3
RATES = [1e-4, 1e-3, 1e-2, 0.1, 1]


def spec(runs: int) -> dict[str, object]:
    seeds = {"min": 1, "max": runs // (2 * len(RATES))}
    return SMALL | {"optimizer": ["sgd", "adam"], "lr": RATES, "seed": seeds, "reuse": False}


def output(lab: Lab, *command: object) -> bytes:
    words = list(map(str, command))
    return subprocess.run(words, env=lab.env, check=True, capture_output=True).stdout


def calls(lab: Lab, client: Client, sweep: Sweep) -> dict[str, Callable[[], int]]:
    """Each gives the number of runs that it was about."""
    typed = partial(output, lab, *COMMAND)
    remote = (sweep.id, "--server", lab.url)
    # The server keeps a finished sweep's summaries. A filter that excludes nothing evades that.
    fresh = iter(range(2, 100))

    def steps() -> str:
        return f"50,{1000 + next(fresh)}"

    def submit() -> int:
        return client.submit(spec(sweep.total) | {"hardware": "that no worker has"}).total

    def summary() -> int:
        reply = typed("summary", *remote, "divergence", f"steps={steps()}", "--json")
        return sum(row["runs"] for row in json.loads(reply)["rows"])

    def plot() -> int:
        assert client.figure(sweep, "cost", steps=steps()).content.startswith(b"\x89PNG")
        return sweep.total

    return {
        "client.sweep": lambda: client.sweep(sweep).counts.done,
        "client.plan": lambda: client.plan(spec(sweep.total)).total,
        "client.runs": lambda: client.runs(sweep).height,
        "client.first_runs, all pages": lambda: len(client.first_runs(sweep, sweep.total)),
        "client.summary": lambda: int(
            client.summary(sweep, "cost", steps=steps(), rates="all")["runs"].sum()
        ),
        "client.figure": plot,
        "client.submit": submit,
        "optsweep status": lambda: json.loads(typed("status", *remote, "--json"))["total"],
        "optsweep summary": summary,
        "optsweep export": lambda: pl.read_csv(io.BytesIO(typed("export", *remote))).height,
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        client = Client(lab.url, token="")
        sweeps = [client.submit(spec(runs)) for runs in (USUAL, 10 * USUAL)]
        usual, large = (calls(lab, client, client.wait(s, progress=False)) for s in sweeps)
        starts = {
            "python alone": (sys.executable, "-c", "pass"),
            "from optsweep import Client": (sys.executable, "-c", "from optsweep import Client"),
            "optsweep --help": (*COMMAND, "--help"),
            "optsweep list, on a server": (*COMMAND, "list", "--server", lab.url),
            "optsweep list, on the local folder": (*COMMAND, "list"),
        }
        for name, command in starts.items():
            figure(name, timed(partial(output, lab, *command), REPEATS)[0], "s")
        for name in usual:
            # A call of a few milliseconds needs more samples than a process's start.
            repeats = 3 * REPEATS if name.startswith("client") else REPEATS
            (short, few), (long, many) = timed(usual[name], repeats), timed(large[name], repeats)
            assert (few, many) == (USUAL, 10 * USUAL), name
            figure(f"{name}, {USUAL:,} runs", 1000 * short, "ms")
            most = 2 if name in ("client.sweep", "optsweep status") else 10
            figure(f"{name}, ten times the runs", long / short, "times that", at_most=most)


if __name__ == "__main__":
    main()
