"""Grids, from submit to done, against JAX on the same cores, with its compiling and without."""

import sys

import numpy as np

from benchmarks.jax_grids import GRIDS, OTHERS, with_jax
from benchmarks.labs import embedded, finish
from benchmarks.report import speedup, timed


def check(lab, sweep_id, losses, dtype):
    """Runs near their limit of stability are chaotic, so most must agree, and not all."""
    runs = lab.runs(sweep_id)
    chosen = range(0, len(runs), max(len(runs) // 100, 1))
    agree = []
    for place in chosen:
        ours = np.array(lab.get(f"/v1/runs/{runs[place]['id']}")["trace"]["loss"][:-1], float)
        precision = 1e-7 if dtype == "float64" else 1e-3
        agree.append(np.allclose(ours, losses[place][: len(ours)], precision))
    assert np.mean(agree) >= 0.8, np.mean(agree)
    return f"{sum(agree)} of {len(agree)} traces agree"


def main():
    with embedded() as lab:
        for name, spec in (GRIDS | OTHERS).items():
            if sys.argv[1:] and name not in sys.argv[1:]:
                continue
            # This warms the server. The timed sweeps have data that it has not seen.
            finish(lab, spec | {"seed": 99})
            seeds = iter((2, 1, 0))
            ours, sweep_id = timed(lambda s=spec, n=seeds: finish(lab, s | {"seed": next(n)}), 3)
            compiling, training, losses = with_jax(spec)
            agreement = check(lab, sweep_id, losses, spec.get("dtype", "float64"))
            speedup(f"{name} ({agreement})", ours=ours, peer=compiling + training, must=2)
            speedup("  against its training alone", ours=ours, peer=training)


if __name__ == "__main__":
    main()
