"""Twenty large requests at once on a sweep of a million runs, beside a small sweep's page."""

import itertools
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import psutil

from benchmarks.labs import embedded, finish
from benchmarks.large_sweep import GRID, thousands
from benchmarks.report import figure, timed

SUMMARIES = [
    "divergence",
    "divergence.png?by=optimizer,lr",
    "outcomes?by=optimizer,lr,condition_number,n_samples",
    "outcomes?by=optimizer,lr,condition_number,seed",
    "final-loss",
    "cost",
    "convergence",
    "best-lr",
    "effects",
    "profile",
    "stability-map.png",
    "compare?baseline=sgd",
]
EXPORTS = ["runs.csv", "runs.parquet", "runs.csv?optimizer=adam", "runs.parquet?optimizer=sgd"]
FRACTIONS = {"min": 0.001, "max": 0.999, "count": 500}
WIDE = {"n_samples": 100, "n_features": 10, "condition_number": 10}
WIDE["optimizer"] = {"name": "adam", "beta1": FRACTIONS, "beta2": FRACTIONS}


def ask(lab, method, path, spec=None):
    """The status, and the seconds until the last byte."""
    began = time.perf_counter()
    with httpx2.stream(method, lab.url + path, json=spec, timeout=3600, trust_env=False) as reply:
        for _ in reply.iter_raw():
            pass
    return reply.status_code, time.perf_counter() - began


def main():
    with embedded() as lab:
        small, large = finish(lab, GRID | {"lr": [0.01, 0.1]}), finish(lab, thousands(1000))
        requests = [("GET", f"/v1/sweeps/{large}/summaries/{name}") for name in SUMMARIES]
        requests += [("GET", f"/v1/sweeps/{large}/{name}") for name in EXPORTS]
        requests += [("POST", "/v1/sweeps/plan", spec) for spec in (WIDE, thousands(1000)) * 2]
        server, peak, pages = psutil.Process(lab.server.pid), 0, []
        # A filter that every run passes makes each page new to the cache.
        fresh = (f"/sweeps/{small}?steps=50,{steps}" for steps in itertools.count(1000))
        with ThreadPoolExecutor(len(requests)) as threads:
            replies = [threads.submit(ask, lab, *request) for request in requests]
            while not all(reply.done() for reply in replies):
                pages.append(timed(lambda: lab.http.get(next(fresh)).raise_for_status())[0])
                for _ in range(10):
                    peak = max(peak, server.memory_info().rss)
                    time.sleep(0.05)
    for request, reply in zip(requests, replies, strict=True):
        print("{:75}{} after {:.0f} s".format(request[1], *reply.result()))
    figure(f"The server's peak under {len(requests)} requests", peak / 2**30, "GB", at_most=2)
    figure("A small sweep's page meanwhile, median", statistics.median(pages), "s")
    figure(f"  and the slowest of {len(pages)}", max(pages), "s", at_most=1)


if __name__ == "__main__":
    main()
