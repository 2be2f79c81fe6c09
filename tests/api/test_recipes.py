"""Recipes, budgets and a summary's tolerance, over HTTP and on the pages."""

from tests.support.lab import SMALL

SPEC = SMALL | {"batch_size": 50, "passes": 2.5, "record_every": 0.5, "clip_norm": ["none", 1]}
SPEC |= {"averaging": ["none", "ema"], "lr_schedule": "cosine", "record": ["sharpness"]}


def test_they_are_factors_of_runs_filters_and_summaries(lab):
    sweep = lab.wait(lab.submit(SPEC))
    assert sweep["varied"] == ["clip_norm", "averaging"]
    assert sweep["spec"]["clip_norm"] == ["none", 1]
    (run,) = lab.runs(sweep["id"], clip_norm="none", averaging="none", stop_reason="passes")
    assert (run["steps"], run["passes"], run["ema_decay"], run["data_passes"]) == (
        None,
        2.5,
        None,
        2.5,
    )
    trace = lab.get(f"/v1/runs/{run['id']}")["trace"]
    assert list(map(repr, trace["step"])) == ["0", "0.5", "1", "1.5", "2", "2.5"]
    assert trace["seconds"][-1] == run["seconds"]
    assert lab.http.get(f"/v1/runs/{run['id']}/trace.png", params={"x": "seconds"}).is_success
    for summary in lab.get("/v1/summaries"):
        assert lab.http.get(f"/v1/sweeps/{sweep['id']}/summaries/{summary['name']}.svg").is_success

    path = f"/v1/sweeps/{sweep['id']}/summaries/cost"
    assert [
        lab.get(path, by="optimizer", **asked)["rows"][0]["converged"]
        for asked in ({}, {"tolerance": 0.999})
    ] == [0, 4]
    page = lab.http.get(
        f"/sweeps/{sweep['id']}", params={"summary": "cost", "tolerance": "0.5"}
    ).text
    assert "judged at a tolerance of 0.5" in page
    assert "cost.csv?tolerance=0.5" in page
