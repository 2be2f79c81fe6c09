"""SAGA on sparse rows against scikit-learn's, and a sparse file's memory from upload to done."""

import bz2
import io
import os
import threading
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import normalize

from benchmarks.labs import embedded, finish
from benchmarks.report import figure, speedup, timed
from optsweep_core.domain.runs.records import RunInput
from optsweep_core.planning.spec import parse_spec
from optsweep_core.training.executor import Executor
from tests.support.lab import tree

EPOCHS = 10


def text_like(n: int, d: int, entries: int, n_classes: int) -> tuple:
    """Rows of unit length whose columns are as unevenly common as words."""
    random = np.random.default_rng(0)
    columns = (d ** random.random(n * entries)).astype(np.int32) - 1
    rows = np.arange(n, dtype=np.int32).repeat(entries)
    x = normalize(sparse.csr_array((np.ones(n * entries), (rows, columns)), shape=(n, d)))
    scores = 5 * (x @ random.normal(size=(d, n_classes)))
    return x, (scores - scores.mean(0) + random.gumbel(size=scores.shape)).argmax(1)


def compare(name: str, x: sparse.csr_array, y: np.ndarray) -> None:
    """Ours is the run's `seconds`: sampling and steps, without the record that the peer lacks."""
    table = sparse.hstack([x, sparse.csr_array(y[:, None])], format="csr", dtype=float)
    executor = Executor(memory_bytes=2**33, load_dataset=lambda _: sparse.csr_array(table))
    l2 = 10 / len(y)
    document = {"dataset": name, "model": "logistic", "l2": l2, "intercept": False}
    (factors,) = parse_spec(document | {"optimizer": "saga", "steps": EPOCHS}).grid.runs()
    results = [executor.execute(RunInput(factors, name))[0] for _ in range(3)]
    ours = sorted(results, key=lambda result: result.seconds)[1]
    model = LogisticRegression(solver="saga", alpha=10, fit_intercept=False, tol=0, max_iter=EPOCHS)
    peer, _ = timed(lambda: model.fit(x, y), repeats=3)
    loss = log_loss(y, model.predict_proba(x)) + l2 / 2 * (model.coef_**2).sum()
    np.testing.assert_allclose([loss, ours.final_loss], ours.optimal_loss, 1e-3)
    work = f"A SAGA epoch on {name}, {x.shape[0]:,} × {x.shape[1]:,}, {len(set(y))} classes"
    speedup(work, ours=ours.seconds / EPOCHS, peer=peer / EPOCHS, must=2)


def through_a_server(content: bytes) -> None:
    """The memory is the sum over the server and its one worker, libraries included."""
    with embedded(workers=1) as lab:
        peaks, done = [], threading.Event()

        def weigh() -> None:
            while not done.wait(0.02):
                peaks.append([process.memory_info().rss for process in tree(lab.server)])

        threading.Thread(target=weigh, daemon=True).start()
        seconds, reply = timed(lambda: lab.http.post("/v1/datasets", files={"file": content}))
        figure("news20: upload", seconds, "s")
        spec = {"dataset": reply.json()["id"], "model": "logistic", "l2": 1e-3, "steps": 10}
        spec |= {"optimizer": ["saga", "adam"], "test": 0.2}
        figure("news20: ten epochs each of SAGA and Adam", timed(lambda: finish(lab, spec))[0], "s")
        done.set()
    figure("news20: peak of server and worker", max(map(sum, peaks)) / 1e6, "MB", at_most=1000)


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    compare("made-up text", *text_like(100_000, 1_000_000, 50, 2))
    compare("made-up text", *text_like(50_000, 20_000, 10, 2))
    compare("made-up text", *text_like(20_000, 50_000, 50, 5))
    file = Path(os.environ.get("OPTSWEEP_TEST_DATA", ""), "news20.bz2")
    if not file.exists():
        print("news20: not measured, since OPTSWEEP_TEST_DATA has no news20.bz2")
        return
    content = bz2.decompress(file.read_bytes())
    x, y = load_svmlight_file(io.BytesIO(content))
    x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    compare("news20", normalize(x), y)
    through_a_server(content)


if __name__ == "__main__":
    main()
