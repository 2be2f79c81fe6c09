import csv
import io
import json
import re

import polars as pl
import pytest

from optsweep_core.analysis.registry import summary_infos
from tests.support.lab import SMALL

ADAM = "adam(beta1=0.5, beta2=0.9)"


@pytest.fixture(scope="module")
def sweep(lab):
    optimizers = [
        "sgd",
        {"name": "momentum", "momentum": [0.5, 0.9]},
        {"name": "adam", "beta1": 0.5, "beta2": 0.9},
    ]
    return lab.run(SMALL | {"optimizer": optimizers, "lr": ["auto", 0.01, 10], "seed": [0, 1]})


def strict(reply):
    assert reply.status_code == 200, reply.text
    return json.loads(reply.text, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("filters", "count"),
    [
        ({"lr": "1e-2"}, 8),
        ({"lr": "auto,10", "seed": 1}, 8),
        ({"lr": [0.01, 10]}, 16),
        ({"optimizer": "momentum"}, 6),
        ({"optimizer.name": "momentum"}, 12),
        ({"optimizer.momentum": 0.9}, 6),
        ({"optimizer": f"SGD,{ADAM}"}, 12),
        ({"optimizer": "adam"}, 6),
        ({"optimizer": "sgd", "outcome": "diverged"}, 2),
        ({"state": "failed"}, 0),
    ],
    ids=str,
)
def test_filters_pick_the_same_runs_in_pages_exports_and_summaries(lab, sweep, filters, count):
    path = f"/v1/sweeps/{sweep}"
    assert len(lab.runs(sweep, **filters)) == count
    assert pl.read_csv(lab.http.get(f"{path}/runs.csv", params=filters).content).height == count
    rows = lab.get(f"{path}/summaries/divergence", **filters)["rows"]
    assert sum(row["runs"] for row in rows) == count


@pytest.mark.parametrize(
    ("query", "field"),
    [
        ("runs?sed=1", "sed"),
        ("runs?lr=fast", "lr"),
        ("runs?limit=1001", "limit"),
        ("runs?sort=;drop", "sort"),
        ("runs?optimizer=lbfgs", "optimizer"),
        ("runs.csv?optimizer.gamma=1", "optimizer.gamma"),
        ("summaries/cost?by=colour", "by"),
        ("summaries/divergence.png?rule=mine", "rule"),
    ],
)
def test_a_bad_query_names_its_parameter(lab, sweep, query, field):
    reply = lab.http.get(f"/v1/sweeps/{sweep}/{query}")
    assert (reply.status_code, reply.json()["field"]) == (422, field)


@pytest.mark.parametrize("sort", [{}, {"sort": "-final_loss"}])
def test_pages_cover_each_run_once(lab, sweep, sort):
    pages = [lab.get(f"/v1/sweeps/{sweep}/runs", limit=5, **sort)]
    while cursor := pages[-1]["next"]:
        pages.append(lab.get(f"/v1/sweeps/{sweep}/runs", limit=5, cursor=cursor, **sort))
    items = [run for page in pages for run in page["items"]]
    assert len(items) == len({run["id"] for run in items}) == 24
    order = [-(run["final_loss"] or 0) if sort else run["id"] for run in items]
    assert order == sorted(order)


def test_exports_hold_the_exact_numbers_and_the_options(lab, sweep):
    losses = [run["final_loss"] for run in lab.runs(sweep)]
    table = pl.read_parquet(lab.http.get(f"/v1/sweeps/{sweep}/runs.parquet").content)
    rows = list(csv.DictReader(io.StringIO(lab.http.get(f"/v1/sweeps/{sweep}/runs.csv").text)))
    assert table["final_loss"].to_list() == losses
    assert [float(row["final_loss"]) if row["final_loss"] else None for row in rows] == losses
    assert set(table["optimizer.momentum"]) == {None, 0.5, 0.9}


def test_summaries_group_by_an_option(lab, sweep):
    rows = lab.get(f"/v1/sweeps/{sweep}/summaries/divergence", by="optimizer.momentum")["rows"]
    assert {row["optimizer.momentum"]: row["runs"] for row in rows} == {None: 12, 0.5: 6, 0.9: 6}


def test_a_finished_sweeps_summary_has_an_etag_for_each_query(lab, sweep):
    path = f"/v1/sweeps/{sweep}/summaries/divergence.png"
    first = lab.http.get(path)
    known = {"If-None-Match": first.headers["ETag"]}
    assert first.content.startswith(b"\x89PNG")
    assert lab.http.get(path, headers=known).status_code == 304
    assert lab.http.get(path, params={"by": "lr"}, headers=known).status_code == 200


def test_every_view_of_runs_that_overflowed_is_strict_json(lab):
    sweep = lab.run(SMALL | {"condition_number": 1e4, "lr": 0.1, "steps": 500})
    (run,) = strict(lab.http.get(f"/v1/sweeps/{sweep}/runs"))["items"]
    assert (run["outcome"], run["stop_reason"], run["final_loss"]) == (
        "diverged",
        "non_finite",
        None,
    )
    assert strict(lab.http.get(f"/v1/runs/{run['id']}"))["trace"]["loss"][-1] is None
    for info in summary_infos():
        reply = lab.http.get(f"/v1/sweeps/{sweep}/summaries/{info.name}")
        assert reply.json()["detail"] if reply.status_code == 422 else strict(reply)["complete"]


@pytest.mark.parametrize("ending", ["svg", "tex", "csv"])
@pytest.mark.parametrize(("name", "rule"), [("cost", "threshold"), ("best-lr", "growth")])
def test_a_download_states_its_filter_and_rule_in_its_text_and_its_name(
    lab, sweep, name, rule, ending
):
    query = {"lr": [0.01, 10], "seed": 1, "rule": rule}
    reply = lab.http.get(f"/v1/sweeps/{sweep}/summaries/{name}.{ending}", params=query)

    file = f"sweep-{sweep}-{name}-lr=0.01,10-seed=1-rule={rule}.{ending}"
    assert reply.headers["content-disposition"] == f'inline; filename="{file}"'
    assert "lr = 0.01 or 10; seed = 1" in reply.text
    assert rule in reply.text.lower()


def test_users_text_in_a_filter_stays_out_of_a_header(lab, sweep):
    for path in ("summaries/cost.csv", "runs.csv"):
        reply = lab.http.get(f"/v1/sweeps/{sweep}/{path}", params={"hardware": '"é/..;\\' * 25})
        name = reply.headers["content-disposition"].partition("filename=")[2]
        assert re.fullmatch(r'"sweep-[\w=.-]{,160}\.csv"', name, re.ASCII)
