"""A large CSV from disk to a stored data set, and what that costs the server meanwhile.

The peers only read the file and take the same measures with numpy. They send and store nothing.
"""

import statistics
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import numpy as np
import pandas as pd
import polars as pl
import psutil

from benchmarks import report
from tests.support.lab import Lab

MEGABYTE = 2**20
# Rows and features. With every digit written out, the first takes 500 MB.
SHAPES = {"tall": (524_000, 50), "wide": (660, 20_000)}


def write_csv(path: Path, n: int, d: int) -> None:
    random = np.random.default_rng(0)
    X = random.normal(size=(n, d))
    frame = pl.DataFrame(X).with_columns(y=X @ random.normal(size=d) + random.normal(size=n))
    frame.write_csv(path)


def smoothness(table: np.ndarray) -> float:
    design = np.column_stack([table[:, :-1], np.ones(len(table))])
    return float(2 * np.linalg.svd(design, compute_uv=False)[0] ** 2 / len(table))


def resident(server: psutil.Process, workers: list[psutil.Process]) -> int:
    """With what any process that it starts for an upload does not share with it."""
    total = server.memory_info().rss
    for child in set(server.children()) - set(workers):
        # Until it runs a program of its own, a child shows the server's memory as its own.
        with suppress(psutil.NoSuchProcess):
            if child.cmdline() != server.cmdline():
                total += child.memory_info().rss - getattr(child.memory_info(), "shared", 0)
    return total


@contextmanager
def watching(lab: Lab) -> Iterator[tuple[list[float], list[int]]]:
    """Seconds that another client waits for the list of sweeps, and the server's memory."""
    waits: list[float] = []
    memory: list[int] = []
    server, done = psutil.Process(lab.server.pid), threading.Event()
    workers = server.children()

    def ask() -> None:
        with httpx2.Client(base_url=lab.url, timeout=120, trust_env=False) as http:
            while not done.wait(0.05):
                waits.append(report.timed(lambda: http.get("/v1/sweeps").raise_for_status())[0])

    def weigh() -> None:
        while not done.wait(0.025):
            memory.append(resident(server, workers))

    threads = [threading.Thread(target=work) for work in (ask, weigh)]
    for thread in threads:
        thread.start()
    try:
        yield waits, memory
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert waits, "no other request was answered"


def compare(shape: str, folder: Path) -> None:
    n, d = SHAPES[shape]
    write_csv(path := folder / "data.csv", n, d)
    title = f"{path.stat().st_size / MEGABYTE:.0f} MB CSV, {n:,} × {d:,}"
    dense = 8 * n * (d + 1)
    with Lab(folder / "lab", workers=1) as lab, path.open("rb") as file:
        # The first upload loads the readers, as the peers' imports are loaded already.
        send(lab, b"x,y\n1,2\n")
        idle = psutil.Process(lab.server.pid).memory_info().rss
        with watching(lab) as (waits, memory):
            ours, dataset = report.timed(lambda: send(lab, file))
            spec = {
                "dataset": dataset["id"],
                "optimizer": ["sgd", "lbfgs"],
                "standardize": [False, True],
            }
            running, sweep = report.timed(lambda: lab.run(spec))
        runs = lab.runs(sweep)
    assert [run["state"] for run in runs] == ["done"] * 4, runs

    for peer, read in (("pandas", pd.read_csv), ("polars", pl.read_csv)):
        reading, table = report.timed(lambda read=read: read(path).to_numpy())
        measuring, expected = report.timed(lambda table=table: smoothness(table))
        assert (dataset["n_samples"], dataset["n_features"] + 1) == table.shape
        assert np.isclose(dataset["smoothness"], expected, rtol=1e-9)
        work = f"Upload of a {title}, against {peer} ({reading:.3g} s) and an SVD"
        report.speedup(work, ours=ours, peer=reading + measuring)
    report.figure("  Four runs on it", running, "s")
    report.figure("  The server's memory before", idle / MEGABYTE, "MB")
    report.figure("  The server's peak memory", max(memory) / MEGABYTE, "MB")
    at_most = 3 if shape == "tall" else None
    report.figure("  That peak over the dense data", max(memory) / dense, at_most=at_most)
    report.figure("  Other requests meanwhile, median", 1000 * statistics.median(waits), "ms")
    report.figure("  Other requests meanwhile, slowest", 1000 * max(waits), "ms")


def send(lab: Lab, content: object) -> dict:
    reply = lab.http.post("/v1/datasets", files={"file": content}, data={"target": "y"})
    assert reply.status_code == 201, reply.text
    return reply.json()


def main() -> None:
    for shape in sys.argv[1:] or SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            compare(shape, Path(folder))


if __name__ == "__main__":
    main()
