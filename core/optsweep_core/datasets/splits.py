"""Which rows are held out for validation and for testing."""

from dataclasses import dataclass

import numpy as np

from optsweep_core.datasets.streams import Stream
from optsweep_core.domain.errors import Invalid
from optsweep_core.linalg.arrays import Array


@dataclass(frozen=True)
class Split:
    validation: float
    test: float
    seed: int

    def sizes(self, n_samples: int) -> dict[str, int]:
        """Of each part that is held out. A share above 0 is at least one row."""
        shares = {"test": self.test, "validation": self.validation}
        sizes = {name: max(round(share * n_samples), 1) for name, share in shares.items() if share}
        if sum(sizes.values()) >= n_samples:
            raise Invalid(
                f"holding out {sum(sizes.values()):,} of {n_samples:,} rows leaves no others",
                field=max(shares, key=shares.__getitem__),
                fix="Hold out a smaller share",
            )
        return sizes

    def rows(self, n_samples: int, classes: Array | None) -> dict[str, Array]:
        """The rows of `train` and of each part that is held out, each in the data's own order.

        Every class gives its share to each part. The test rows are taken first, so they do not
        depend on the validation share.
        """
        order = Stream.SPLIT.generator(self.seed, n_samples).permutation(n_samples)
        if classes is not None:
            order = order[np.argsort(_places_in_class(classes[order]), kind="stable")]
        sizes = self.sizes(n_samples)
        parts = np.split(order, np.cumsum(list(sizes.values())))
        return dict(sorted(zip([*sizes, "train"], map(np.sort, parts), strict=True)))


def _places_in_class(classes: Array) -> Array:
    """How far along its class each row is, from 0 to 1. Each class's last row stays to train on."""
    _, numbers, counts = np.unique(classes, return_inverse=True, return_counts=True)
    ranks = np.empty(len(classes))
    ranks[np.argsort(numbers, kind="stable")] = np.arange(len(classes))
    ranks -= (counts.cumsum() - counts)[numbers]
    return np.where(ranks == counts[numbers] - 1, 1.0, (ranks + 0.5) / counts[numbers])
