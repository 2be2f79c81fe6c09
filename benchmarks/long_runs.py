"""Long runs under the default settings: how soon they give way, and what saving costs them."""

import time
from contextlib import closing

from benchmarks.labs import finish, scratch
from benchmarks.plain_loop import EXAMPLES
from benchmarks.report import figure, timed
from optsweep_core.settings import Settings
from optsweep_core.storage import tokens
from optsweep_core.storage.database import Database
from tests.support.lab import SMALL, Lab
from tests.support.programs import until

HOURS = {"optimizer": "adam", "lr": 1e-4, "steps": 100_000, "batch_size": 64}
TRANSFORMER = HOURS | {"model": "char_transformer"}
NETWORK = SMALL | HOURS | {"model": "mlp", "width": 512, "depth": 3, "n_samples": 100_000}
TWENTY = SMALL | {"seed": {"min": 1, "max": 20}}


def main():
    with scratch() as folder, Lab(folder, plugins=[EXAMPLES / "char_transformer.py"]) as lab:
        with closing(Database(Settings(data_dir=folder, database_url=None))) as db:
            own, other = ({"Authorization": f"Bearer {tokens.create(db, name)}"} for name in "ab")
        lab.http.headers.update(own)
        began, waits = time.perf_counter(), []
        for spec in (TRANSFORMER, NETWORK):
            lab.submit(spec, other)
        for pause in (0, 0, 3, 7, 12, 0, 0, 70):
            until(lambda: all(slot["run_id"] for slot in lab.slots()))
            time.sleep(pause)
            waits.append(timed(lambda: finish(lab, TWENTY))[0])
        slot_seconds = 2 * (time.perf_counter() - began)
        costs = [
            one["seconds"] for one in lab.events() if one["event"] in ("run saved", "run resumed")
        ]
        assert "cannot be saved" not in lab.log.read_text()
    slices = max(waits) / Settings().slice_seconds
    figure(
        f"Another owner's 20 runs, the slowest of {len(waits)} times", slices, "slices", at_most=2
    )
    figure(
        f"{len(costs)} saves and resumptions",
        100 * sum(costs) / slot_seconds,
        "% of the time",
        at_most=5,
    )


if __name__ == "__main__":
    main()
