"""`optsweep rows`: a run's problem, drawn again on this machine."""

import io
from pathlib import Path

import numpy as np

from optsweep.client import Client
from optsweep_cli.hosting.configuration import read_settings
from optsweep_core.domain.errors import TooLarge
from optsweep_core.domain.limits import size_text
from optsweep_core.planning.replay import problem_rows


def save_rows(client: Client, run_id: int, file: Path) -> dict[str, tuple[int, ...]]:
    """Returns the shape of each array."""
    run = client.run_detail(run_id)
    need = 8 * (run.n_samples or 0) * ((run.n_features or 0) + 2)
    if need > (memory := read_settings().slot_memory(1)):
        cause = (
            f"The rows of run {run_id} take {size_text(need)}, over {size_text(memory)} of memory"
        )
        raise TooLarge(cause, fix="Choose a run with fewer samples")
    table = np.load(io.BytesIO(client.dataset_table(run.dataset))) if run.dataset else None
    arrays = problem_rows(run, table)
    file.parent.mkdir(parents=True, exist_ok=True)
    # Given a name, NumPy would add its own ending to it.
    with file.open("wb") as output:
        np.savez(output, allow_pickle=False, **arrays)
    return {name: array.shape for name, array in arrays.items()}
