"""The published study, over five seeds, against the ranges that 30 seeds of plain torch give."""

from collections import Counter
from statistics import median

from optsweep_core.domain.documents import load_document
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.presets import preset_text

SEEDS = range(5)
RANGES = {
    ("sgd", "condition_number", 1e4): (27, 27),
    ("momentum", "condition_number", 1e4): (27, 27),
    **{("adam", "condition_number", kappa): (0, 0) for kappa in (10, 100)},
    **{("lbfgs", "condition_number", kappa): (0, 0) for kappa in (10, 100)},
    ("adam", "condition_number", 1e4): (6, 9),
    ("lbfgs", "condition_number", 1e4): (0, 3),
    ("sgd", "n_samples", 1e3): (15, 18),
    ("sgd", "n_samples", 1e5): (12, 12),
    ("momentum", "n_samples", 1e3): (13, 13),
    ("momentum", "n_samples", 1e5): (12, 12),
    **{("adam", "n_samples", n): (2, 3) for n in (1e3, 1e5)},
    **{("lbfgs", "n_samples", n): (0, 1) for n in (1e3, 1e5)},
}


def test_median_divergence_counts_lie_in_the_known_ranges(bench):
    document = load_document(preset_text("paper").encode(), Limits())
    counts = Counter()
    for factors, result, _ in bench.sweep(**document, seed=list(SEEDS)):
        flagged = result.final_loss is None or result.final_loss > document["divergence_threshold"]
        for name in ("condition_number", "n_samples"):
            counts[factors.optimizer, name, getattr(factors, name), factors.seed] += flagged
        assert factors.optimizer in ("sgd", "momentum") or result.outcome != "diverged"
    for cell, (least, most) in RANGES.items():
        assert least <= median(counts[*cell, seed] for seed in SEEDS) <= most, cell
