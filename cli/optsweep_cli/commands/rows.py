"""`optsweep rows`: a run's problem, drawn again on this machine."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from optsweep.client import Client
from optsweep_cli.hosting.configuration import read_settings
from optsweep_core.domain.errors import NotFound, TooLarge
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
    table = None
    if run.dataset:
        load = np.load if client.dataset(run.dataset).n_entries is None else sparse.load_npz
        table = load(io.BytesIO(client.dataset_table(run.dataset)))
    if (info := {one.name: one for one in client.models()}.get(run.model_name)) is None:
        cause = f"No worker now offers the model {run.model_name}"
        raise NotFound(cause, fix="Give its file with --plugin")
    arrays: dict[str, Any] = {}
    for name, array in problem_rows(run, table, info).items():
        if sparse.issparse(array):
            parts = ("data", "indices", "indptr", "shape")
            arrays |= {f"{name}_{part}": np.asarray(getattr(array, part)) for part in parts}
        else:
            arrays[name] = array
    file.parent.mkdir(parents=True, exist_ok=True)
    # Given a name, NumPy would add its own ending to it.
    with file.open("wb") as output:
        np.savez(output, allow_pickle=False, **arrays)
    return {name: array.shape for name, array in arrays.items()}
