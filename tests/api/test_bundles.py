"""A sweep goes to another server whole, and a bundle that is not whole goes nowhere."""

import io
import json
from zipfile import ZipFile

import numpy as np
import pytest

from tests.support.bundles import in_file, in_last_run, in_manifest, repacked
from tests.support.lab import SMALL, Lab

DRAW = np.random.default_rng(0)
DENSE = "a,b,y\n" + "\n".join(",".join(map(str, row)) for row in DRAW.normal(size=(30, 3)))
SPARSE = "\n".join(f"{k % 2} {k + 1}:1.5 {k + 40}:{k + 1}" for k in range(21))
OWN = ("id", "sweep_id", "worker", "task_id", "finished_at", "dataset")


def upload(lab, name, content, **options):
    reply = lab.http.post("/v1/datasets", files={"file": (name, content)}, data=options)
    return reply.raise_for_status().json()


def exported(lab, sweep):
    return lab.http.get(f"/v1/sweeps/{sweep}/bundle.zip").raise_for_status().content


def send(lab, content, **request):
    return lab.http.post("/v1/sweeps/import", files={"file": ("a.zip", content)}, **request)


def details(lab, sweep):
    runs = (lab.get(f"/v1/runs/{run['id']}") for run in lab.runs(sweep))
    return [{key: value for key, value in run.items() if key not in OWN} for run in runs]


@pytest.fixture(scope="module")
def original(lab):
    dense = upload(lab, "bundled.csv", DENSE, target="y")["name"]
    sparse = upload(lab, "thin.svm", SPARSE, storage="sparse")["id"]
    optimizers = ["sgd", {"name": "momentum", "momentum": [0.5, 0.9]}]
    spec = {"dataset": [dense, sparse], "optimizer": optimizers, "lr": [0.001, 1e6], "steps": 60}
    sweep = lab.run(spec | {"record": "weight_norm"})
    return sweep, exported(lab, sweep)


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def other(request, tmp_path_factory):
    url = request.param == "postgresql" and request.getfixturevalue("postgres").new_database()
    limits = {"max_bundle_bytes": 2**22, "max_runs": 500}
    with Lab(tmp_path_factory.mktemp("other"), 0, database_url=url or None, **limits) as running:
        yield running


def flipped(content):
    return content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]


def stored(lab):
    return [lab.sql(f"SELECT count(*) FROM {name}") for name in ("sweeps", "runs", "datasets")]


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        (in_manifest(format_version=2), 422, "Upgrade"),
        (in_manifest(format="other"), 422, "not a bundle"),
        (in_manifest(total=501), 413, "OPTSWEEP_MAX_RUNS"),
        (in_manifest(total=13), 422, "12 of its 13 runs"),
        (in_manifest(total=11), 422, "more runs"),
        (in_manifest(datasets=[]), 422, "data set"),
        (in_manifest(spec={"tolerance": "x"}), 422, "its spec"),
        (in_manifest(spec={"name": float("nan")}), 422, "manifest.json"),
        (lambda files: files.update(padding=bytes(2**22)), 413, "OPTSWEEP_MAX_BUNDLE_BYTES"),
        (lambda files: files.pop("traces.npy"), 422, "no traces.npy"),
        (in_file("traces.npy", lambda data: data[:-8]), 422, "run 12"),
        (in_file("datasets/1.npy", flipped), 422, "not those that were exported"),
        (
            in_file("datasets/2.indices.npy", lambda data: data[:-4] + b"\xff\xff\xff\x7f"),
            422,
            "sparse",
        ),
        (in_last_run(state="pending"), 422, "state"),
        (in_last_run(outcome=None), 422, "has a result"),
        (in_last_run(seed=2**70), 422, "seed"),
        (in_last_run(note="a\0b"), 422, "NUL"),
        (in_last_run(metrics={"^.*$": 1}), 422, "no metric"),
        (in_last_run(result_key="00"), 422, "result_key"),
    ],
)
def test_a_bad_bundle_is_refused_with_nothing_stored(other, original, change, status, words):
    before = stored(other)
    reply = send(other, repacked(original[1], change))
    assert (reply.status_code, words in reply.json()["detail"]) == (status, True), reply.text
    assert stored(other) == before


def test_no_damage_to_the_file_passes_unseen(other, original, lab):
    sweep, content = original
    cuts = [b"", b"not a zip", content[: len(content) // 2]]
    assert {send(other, cut).status_code for cut in cuts} == {422}
    for place in np.random.default_rng(1).integers(len(content), size=40):
        reply = send(other, content[:place] + bytes([content[place] ^ 255]) + content[place + 1 :])
        # A byte such as a file's date harms nothing.
        if reply.status_code == 201:
            assert details(other, reply.json()["id"]) == details(lab, sweep)
        else:
            assert reply.status_code in (413, 422), reply.text


def test_an_imported_sweep_is_the_same_sweep(other, original, lab):
    sweep, content = original
    key = {"Idempotency-Key": "once"}
    imported = send(other, content, headers=key).json()
    copy = imported["id"]
    assert send(other, content, headers=key).json()["id"] == copy
    assert (imported["imported"], imported["state"], imported["total"]) == (True, "done", 12)
    assert details(other, copy) == details(lab, sweep)
    for name in ("cost", "convergence", "best-lr"):
        here, there = (
            server.get(f"/v1/sweeps/{number}/summaries/{name}", dataset="bundled")
            for server, number in [(lab, sweep), (other, copy)]
        )
        assert here == there
    assert imported["spec"]["dataset"] == ["bundled", "thin"]
    assert other.get("/v1/datasets/thin")["digest"] == lab.get("/v1/datasets/thin")["digest"]
    assert other.http.post(f"/v1/sweeps/{copy}/retry").status_code == 409
    assert other.sql("SELECT count(result_key) FROM runs") == [(0,)]

    def in_a_folder(files):
        for name in list(files):
            files[f"sweep/{name}"] = files.pop(name)

    again = other.http.post(
        "/v1/sweeps/import", content=repacked(exported(other, copy), in_a_folder)
    )
    assert details(other, again.json()["id"]) == details(lab, sweep)


def test_a_data_set_never_takes_the_place_of_another_of_its_name(lab, original):
    def renamed(files):
        manifest = json.loads(files["manifest.json"])
        manifest["datasets"][0]["name"] = "taken"
        files["manifest.json"] = json.dumps(manifest)

    taken = upload(lab, "taken.csv", "a,y\n1,2\n2,5\n3,5", target="y")
    name = send(lab, repacked(original[1], renamed)).json()["spec"]["dataset"][0]
    assert lab.get(f"/v1/datasets/{name}")["digest"] == lab.get("/v1/datasets/bundled")["digest"]
    assert lab.get("/v1/datasets/taken") == taken


def test_a_bundle_opens_without_optsweep_and_names_no_host(lab, original):
    sweep, content = original
    first = lab.get(f"/v1/runs/{lab.runs(sweep)[0]['id']}")
    with ZipFile(io.BytesIO(content)) as bundle:
        run = json.loads(bundle.read("runs.jsonl").splitlines()[0])
        names, count = run["trace"]["columns"], run["trace"]["points"]
        points = np.load(bundle.open("traces.npy"))[: count * len(names)].reshape(count, -1)
        assert points[:, names.index("loss")].tolist() == first["trace"]["loss"]
        assert np.load(bundle.open("datasets/1.npy")).shape == (30, 3)
        assert not any(first["worker"].encode() in bundle.read(name) for name in bundle.namelist())


def test_a_search_keeps_its_answer_and_an_unfinished_sweep_has_no_bundle(lab, other):
    space = {"name": "adam", "lr": {"min": 0.01, "max": 1}, "beta2": [0.9, 0.99]}
    sweep = lab.run(SMALL | {"optimizer": space, "search": {"kind": "tune", "trials": 5}})
    copy = send(other, exported(lab, sweep)).json()["id"]
    path = "/v1/sweeps/{}/summaries/tuning"
    assert other.get(path.format(copy)) == lab.get(path.format(sweep))

    waiting = other.submit(SMALL | {"search": "critical_lr"})
    assert other.http.get(f"/v1/sweeps/{waiting}/bundle.zip").status_code == 409
    other.http.post(f"/v1/sweeps/{waiting}/cancel")
    assert send(lab, exported(other, waiting)).json()["state"] == "cancelled"
