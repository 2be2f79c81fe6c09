"""Each page of the dashboard at 1,000 runs and at 100,000, beside the API call that does its job.

The 1,000 runs are executed. Their results then stand in for those of 99 more seeds.
"""

from contextlib import closing

from sqlalchemy import insert, select, update

from benchmarks.labs import embedded, finish
from benchmarks.large_sweep import UNCACHED, thousands
from benchmarks.report import timed
from optsweep_core.domain.runs.records import Result
from optsweep_core.settings import Settings
from optsweep_core.storage.control import tally
from optsweep_core.storage.database import Database
from optsweep_core.storage.tables import runs, traces

# A page, and the call that gives what it shows. `new` is a filter that no cache has seen.
PAGES = {
    "/": "/v1/sweeps?limit=25",
    "/sweeps/{id}/status": "/v1/sweeps/{id}",
    "/sweeps/{id}": "/v1/sweeps/{id}/summaries/divergence",
    "/sweeps/{id}?steps={new}": "/v1/sweeps/{id}/summaries/divergence?steps={new}",
    "/sweeps/{id}?summary=convergence": "/v1/sweeps/{id}/summaries/convergence",
    "/sweeps/{id}/runs": "/v1/sweeps/{id}/runs?limit=50",
    "/sweeps/{id}/runs?page={pages}": "/v1/sweeps/{id}/runs?limit=50&cursor={cursor}",
    "/sweeps/{id}/runs?sort=seconds": "/v1/sweeps/{id}/runs?limit=50&sort=seconds",
    "/sweeps/{id}/runs?lr=1": "/v1/sweeps/{id}/runs?limit=50&lr=1",
    "/sweeps/{id}/runs?diverged=true": "/v1/sweeps/{id}/runs?limit=50&diverged=true",
    "/sweeps/{id}/runs?behind=cost": "/v1/sweeps/{id}/runs?limit=50&behind=cost",
    "/overlay.svg?run={first},{cursor}&title={new}": None,
    "/?name=sweep&optimizer=adam": "/v1/sweeps?limit=25&name=sweep&optimizer=adam",
    "/sweeps/{id}/spec": "/v1/sweeps/{id}",
    "/runs/{cursor}": "/v1/runs/{cursor}",
    "/new?sweep={id}": None,
    "/workers": "/v1/workers",
    "/datasets": "/v1/datasets",
}


def copy_results(lab, source, target):
    executed = runs.alias()
    twins = (
        executed.c.sweep_id == source["id"],
        runs.c.sweep_id == target["id"],
        executed.c.id == source["first"] + (runs.c.id - target["first"]) % source["total"],
    )
    results = {name: executed.c[name] for name in ("state", "hardware", *Result.model_fields)}
    copied = [column for column in traces.c if column is not traces.c.run_id]
    points = select(runs.c.id, *copied).where(*twins, traces.c.run_id == executed.c.id)
    db = Database(Settings(data_dir=lab.folder, database_url=None))
    with closing(db), db.transaction() as connection:
        connection.execute(insert(traces).from_select([traces.c.run_id, *copied], points))
        connection.execute(update(runs).where(*twins).values(results))
        tally(connection, target["id"], done=target["total"])


def places(lab, sweep_id):
    total = lab.get(f"/v1/sweeps/{sweep_id}")["total"]
    first = lab.get(f"/v1/sweeps/{sweep_id}/runs", limit=1)["items"][0]["id"]
    found = {"id": sweep_id, "first": first, "total": total}
    return found | {"pages": total // 50, "cursor": first + total - 51}


def milliseconds(lab, path, sweep, repeats=5):
    def fetch():
        lab.http.get(path.format(new=next(UNCACHED), **sweep)).raise_for_status()

    return f"{1000 * timed(fetch, repeats)[0]:12.1f}" if path else ""


def main():
    with embedded() as lab:
        usual = places(lab, finish(lab, thousands(1)))
        large = places(lab, lab.submit(thousands(100) | {"hardware": "absent"}))
        copy_results(lab, usual, large)
        assert lab.get(f"/v1/sweeps/{large['id']}/summaries/cost", state="done")["rows"]
        print(f"{'milliseconds for':46}{'1,000':>12}{'100,000':>12}{'first time':>12}{'API':>12}")
        for page, call in PAGES.items():
            few, first = milliseconds(lab, page, usual), milliseconds(lab, page, large, 1)
            many, own = (milliseconds(lab, path, large) for path in (page, call))
            print(f"{page:46}{few}{many}{first}{own}", flush=True)


if __name__ == "__main__":
    main()
