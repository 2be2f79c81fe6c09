import json

import pytest

from tests.support.lab import SMALL
from tests.support.programs import until

NOWHERE = SMALL | {"hardware": "no such machine", "seed": [1, 2, 3]}


def test_a_yaml_spec_is_accepted_run_and_read_back(lab):
    spec = "n_samples: 1e3\nn_features: 4\ncondition_number: 10\noptimizer: [SGD, adam]\nlr: 1e-2"
    reply = lab.http.post("/v1/sweeps", content=spec)
    assert reply.status_code == 202
    sweep = lab.get(reply.headers["Location"], wait=60)
    assert (sweep["state"], sweep["total"], sweep["counts"]["done"]) == ("done", 2, 2)

    run = lab.get(f"/v1/runs/{lab.runs(sweep['id'])[0]['id']}")
    assert (run["optimizer"], run["n_samples"], run["seconds_basis"]) == ("sgd", 1000, "projected")
    assert run["trace"]["step"] == list(range(51))
    assert run["trace"]["loss"][::50] == [run["initial_loss"], run["final_loss"]]
    assert run["hardware"]
    assert run["versions"]["torch"]


@pytest.mark.parametrize("rate", ["NaN", "1e999", "true", "-1", "[]", '"\\ud800"'])
def test_a_bad_rate_is_a_problem_document_that_names_the_field(lab, rate):
    reply = lab.http.post("/v1/sweeps", content=json.dumps(SMALL)[:-1] + f', "lr": {rate}}}')
    assert (reply.status_code, reply.headers["content-type"]) == (422, "application/problem+json")
    assert reply.json()["field"] == "lr"
    assert reply.json()["fix"]


@pytest.mark.parametrize(
    "body", [b"#" * (2**20 + 1), iter([b"#" * 2**19] * 3)], ids=["declared", "chunked"]
)
def test_a_spec_past_the_limit_is_refused(lab, body):
    reply = lab.http.post("/v1/sweeps", content=body)
    assert (reply.status_code, "1 MB" in reply.json()["detail"]) == (413, True)


def test_a_run_too_large_for_any_slot_is_refused_at_submit(lab):
    reply = lab.http.post("/v1/sweeps", json=SMALL | {"n_samples": 1e12, "engine": "rows"})
    assert (reply.status_code, "memory" in reply.json()["detail"]) == (422, True)


def test_a_plan_stores_nothing(lab):
    before = lab.get("/v1/sweeps", limit=1)["items"]
    plan = lab.http.post("/v1/sweeps/plan", json=lab.get("/v1/presets/paper")).json()
    assert (plan["total"], plan["memory_bytes"] > 8e6, bool(plan["warnings"])) == (324, True, True)
    assert [s["id"] for s in lab.get("/v1/sweeps", limit=1)["items"]] == [s["id"] for s in before]


def test_an_idempotency_key_gives_the_same_sweep_or_refuses_another_spec(lab):
    key = {"Idempotency-Key": "only once"}
    assert lab.submit(SMALL, key) == lab.submit(SMALL, key) != lab.submit(SMALL)
    reply = lab.http.post("/v1/sweeps", json=SMALL | {"seed": 5}, headers=key)
    assert (reply.status_code, reply.json()["field"]) == (422, "Idempotency-Key")


def test_a_sweep_that_no_worker_can_serve_says_so_and_holds_up_no_other(lab):
    stuck = lab.submit(NOWHERE)
    lab.run(SMALL)
    sweep = lab.get(f"/v1/sweeps/{stuck}", wait=0.1)
    assert (sweep["state"], "no such machine" in sweep["blocked"]) == ("pending", True)
    assert lab.get(f"/v1/sweeps/{stuck}/summaries/divergence")["complete"] is False


def test_cancel_retry_and_delete(lab):
    path = f"/v1/sweeps/{lab.submit(NOWHERE)}"
    cancelled = lab.http.post(f"{path}/cancel").json()
    assert (cancelled["state"], cancelled["counts"]["cancelled"]) == ("cancelled", 3)
    retried = lab.http.post(f"{path}/retry").json()
    assert (retried["state"], retried["finished_at"]) == ("pending", None)
    assert lab.http.delete(path).status_code == 204
    for rest in ("", "/runs", "/runs.csv", "/events", "/summaries/cost"):
        assert lab.http.get(path + rest).status_code == 404


def test_events_follow_a_sweep_to_its_end(lab):
    path = f"/v1/sweeps/{lab.submit(NOWHERE)}"
    states = []
    with lab.http.stream("GET", f"{path}/events") as stream:
        for line in filter(lambda line: line.startswith("data:"), stream.iter_lines()):
            states.append(json.loads(line.removeprefix("data:"))["state"])
            lab.http.post(f"{path}/cancel")
    assert states == ["pending", "cancelled"]
    last_id = lab.http.get(f"{path}/events").text.partition("id: ")[2].strip()
    assert lab.http.get(f"{path}/events", headers={"Last-Event-ID": last_id}).status_code == 204


def test_a_small_sweep_overtakes_a_large_one(lab):
    large = lab.submit(SMALL | {"seed": {"min": 1, "max": 50_000}, "reuse": False})
    until(lambda: lab.get(f"/v1/sweeps/{large}")["counts"]["done"])
    lab.run(SMALL | {"seed": {"min": 1, "max": 20}, "reuse": False})
    assert lab.http.post(f"/v1/sweeps/{large}/cancel").json()["counts"]["cancelled"] > 25_000
    lab.http.delete(f"/v1/sweeps/{large}")


def test_sweeps_are_paged_newest_first(lab):
    ids = [lab.submit(SMALL) for _ in range(3)]
    first = lab.get("/v1/sweeps", limit=2)
    second = lab.get("/v1/sweeps", limit=1, cursor=first["next"])
    assert [sweep["id"] for sweep in first["items"] + second["items"]] == ids[::-1]
