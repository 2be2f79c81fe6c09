"""Every optimizer of `pytorch_optimizer` and `schedulefree` as a plug-in, against a plain loop."""

import contextlib
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.package_loops import CLASSES, OWN_NETWORK, documented_losses, entry, plugin_source
from benchmarks.report import figure
from tests.training.support import Bench, Interrupter

SWEEP = {"model": "own_network", "n_samples": 64, "batch_size": ["auto", 16], "steps": 12}
SWEEP |= {"dtype": "float32"}
CLOSENESS = 1e-5


def verdict(bench: Bench, name: str) -> str | None:
    """None if it matches. An error is no silent answer."""
    try:
        done = bench.sweep(optimizer=entry(name), **SWEEP)
    except Exception as error:
        return f"fails: {type(error).__name__}: {str(error)[:90]}"
    (info,) = (one for one in bench.executor.plugins if one.name == SWEEP["model"])
    for factors, _, trace in done:
        ours = trace["loss"]
        theirs = documented_losses(name, factors, info)[: len(ours)]
        if not np.allclose(ours, theirs, rtol=CLOSENESS, atol=0, equal_nan=True):
            worst = np.nanmax(abs(ours / theirs - 1))
            return f"DIFFERS by {worst:.2g}, at batches of {factors.batch_size}"
    return None


def resumption(bench: Bench, name: str) -> str:
    """What comes of saving and resuming it at every fifth pause."""
    keys, interrupter = SWEEP | {"optimizer": entry(name), "steps": 24}, Interrupter(5)
    for calm, done in zip(
        bench.sweep(**keys), bench.sweep(depot=interrupter.cleared, **keys), strict=True
    ):
        if not np.array_equal(calm.trace["loss"], done.trace["loss"], equal_nan=True):
            return "DIFFERS"
    return "is never suspended" if interrupter.refusals else "resumes exactly"


def main() -> None:
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "every_optimizer.py")).write_text(
            plugin_source(CLASSES) + OWN_NETWORK
        )
        bench = Bench(plugin_files=[file])
    with contextlib.redirect_stdout(None):  # Some classes print at every step.
        found = {name: said for name in CLASSES if (said := verdict(bench, name))}
        resumed = {name: resumption(bench, name) for name in CLASSES if name not in found}
    for said, count in Counter(resumed.values()).items():
        names = [name[2:] for name in resumed if resumed[name] == said]
        print(f"{count} × {said}" + (f": {', '.join(names)}" if count < 50 else ""))
    for name, said in found.items():
        print(f"{name[2:]} {said}")
    figure(
        f"Of {len(CLASSES)} classes, those that do not run and match",
        100 * len(found) / len(CLASSES),
        "%",
        at_most=5,
    )
    figure(
        "Those that give another answer in silence",
        sum("DIFFERS" in said for said in found.values()),
        at_most=0,
    )


if __name__ == "__main__":
    main()
