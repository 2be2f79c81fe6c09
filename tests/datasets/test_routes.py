import io
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import quote

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from optsweep_core.settings import Settings
from optsweep_core.storage import tokens
from optsweep_core.storage.database import Database
from tests.datasets.calls import post, upload
from tests.support.lab import Lab

LINE = "x,y\n1,2\n2,4\n3,7\n"


@pytest.fixture
def name():
    return f"set {secrets.token_hex(4)}"


def test_the_table_comes_back_whole_with_its_measures(lab):
    table = np.random.default_rng(0).normal(size=(60_000, 10))
    content = io.BytesIO()
    np.savez(content, X=table[:, :-1], y=table[:, -1])
    reply = post(lab, content.getvalue(), target="y")
    dataset = reply.json()
    assert lab.get(reply.headers["location"]) == dataset
    stored = lab.http.get(f"/v1/datasets/{dataset['id']}/table.npy").content
    assert np.array_equal(np.load(io.BytesIO(stored)), table)
    design = np.column_stack([table[:, :-1], np.ones(len(table))])
    low, *_, high = np.linalg.eigvalsh(2 * design.T @ design / len(table))
    measured = dataset["rank"], dataset["smoothness"], dataset["measured_condition_number"]
    assert measured == pytest.approx((10, high, high / low))


def test_two_classes_of_text_serve_logistic(lab):
    random = np.random.default_rng(0)
    x = random.normal(size=200)
    y = np.where(x + random.normal(size=200) > 0, "spam", "ham")
    dataset = upload(
        lab, "x,y\n" + "".join(f"{a},{b}\n" for a, b in zip(x, y, strict=True)), target="y"
    )
    [run] = lab.runs(
        lab.run({"dataset": dataset["id"], "model": "logistic", "optimizer": "newton"})
    )
    fit = LogisticRegression(alpha=0, tol=1e-10).fit(x[:, None], y)
    assert run["final_loss"] == pytest.approx(log_loss(y, fit.predict_proba(x[:, None])))


def test_a_repeated_upload_gives_the_same_data_set_even_at_once(lab, name):
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: upload(lab, LINE, f"{name}.csv", target="y"), range(4))
    assert first["name"] == name
    assert others == [first] * 3


def test_other_data_under_a_name_gets_a_suffix_or_a_refusal(lab, name):
    upload(lab, LINE, name=name, target="y")
    other = upload(lab, LINE, f"{name}.csv", target="x")
    assert other["name"].startswith(f"{name}-")
    assert upload(lab, LINE, f"{name}.csv", target="x") == other
    reply = post(lab, LINE, name=name, target="x")
    assert (reply.status_code, reply.json()["field"]) == (409, "name")


@pytest.mark.parametrize(
    ("filename", "start"),
    [
        ("../../up.csv", "up"),
        ("C:\\Users\\me\\win.csv", "win"),
        ("ds_12.csv", "data"),
        ("*?#%.csv", "*?#%"),
    ],
)
def test_a_file_name_is_only_a_label(lab, filename, start):
    dataset = upload(lab, LINE, filename, target="y", name="", decimal="")
    assert dataset["name"].startswith(start)
    assert lab.get(f"/v1/datasets/{quote(dataset['name'])}") == dataset


@pytest.mark.parametrize(
    ("options", "field", "words"),
    [
        ({"name": "ds_1f"}, "name", "looks like"),
        ({"name": "a/b"}, "name", "no slash"),
        ({"taget": "y"}, "taget", "'target'"),
        ({"target": ["x", "y"]}, "target", "twice"),
        ({"decimal": ","}, "decimal", "'point' or 'comma'"),
        ({"features": ["x", "z"]}, "features", "no column 'z'"),
    ],
)
def test_a_bad_option_is_named(lab, options, field, words):
    problem = post(lab, LINE, **{"target": "y", **options}).json()
    assert (problem["status"], problem["field"]) == (422, field)
    assert words in problem["detail"]


def test_a_path_is_no_upload(lab, tmp_path):
    (path := tmp_path / "line.csv").write_text(LINE)
    for body in ("data", "json"):
        reply = lab.http.post("/v1/datasets", **{body: {"file": str(path), "target": "y"}})
        assert (reply.status_code, reply.json()["field"]) == (422, "file")


def test_the_documented_example_works(lab):
    operation = lab.get("/openapi.json")["paths"]["/v1/datasets"]["post"]
    example = operation["requestBody"]["content"]["multipart/form-data"]["example"]
    assert upload(lab, example.pop("file"), **example)["n_samples"] == 3


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def guarded(request, tmp_path_factory):
    """A server with tokens and a small limit on uploads, and each user's headers."""
    folder = tmp_path_factory.mktemp("guarded")
    on_postgres = request.param == "postgresql"
    url = request.getfixturevalue("postgres").new_database() if on_postgres else None
    with (
        Lab(folder, workers=1, database_url=url, max_upload_bytes=1000) as lab,
        closing(Database(Settings(data_dir=folder, database_url=url))) as db,
    ):
        made = {who: tokens.create(db, who, admin=who == "root") for who in ("ana", "bo", "root")}
        users = {who: {"Authorization": f"Bearer {token}"} for who, token in made.items()}
        lab.http.headers.update(users["ana"])
        yield lab, users


def test_only_its_owner_or_an_admin_deletes_a_data_set_and_never_under_a_sweep(guarded, name):
    lab, users = guarded
    dataset = upload(lab, LINE, name=name, target="y")
    path = f"/v1/datasets/{name}"
    sweep = lab.run({"dataset": name, "optimizer": "newton"})
    assert lab.runs(sweep)[0]["final_loss"] == pytest.approx(1 / 18)
    assert lab.http.get(path, headers=users["bo"]).json()["owner"] == "ana"
    assert lab.http.delete(path, headers=users["bo"]).status_code == 403
    refused = lab.http.delete(path, headers=users["root"])
    assert refused.status_code == 409
    assert f"sweep {sweep}" in refused.text
    lab.http.delete(f"/v1/sweeps/{sweep}")
    assert lab.http.delete(path).status_code == 204
    for gone in (path, f"{path}/table.npy", f"/v1/datasets/{dataset['id']}"):
        assert lab.http.get(gone).status_code == 404
    assert upload(lab, LINE, name=name, target="x")["id"] != dataset["id"]
    assert lab.http.delete(path, headers=users["root"]).status_code == 204


@pytest.mark.parametrize("named", [False, True])
def test_owners_who_upload_one_file_each_keep_their_own(guarded, name, named):
    lab, users = guarded

    def upload_as(user):
        options = {"name": name} if named else {}
        return upload(lab, LINE, f"{name}.csv", headers=users[user], target="y", **options)

    first, second, third = map(upload_as, users)
    assert [dataset["owner"] for dataset in (first, second, third)] == list(users)
    assert (upload_as("bo"), upload_as("root")) == (second, third)
    assert lab.http.delete(f"/v1/datasets/{first['id']}").status_code == 204

    assert lab.get(f"/v1/datasets/{second['id']}") == second
    assert named or upload_as("bo") == second
    (run,) = lab.runs(lab.run({"dataset": second["name"], "optimizer": "newton", "reuse": False}))
    assert run["final_loss"] == pytest.approx(1 / 18)
    for path in (f"sweeps/{run['sweep_id']}", *(f"datasets/{d['id']}" for d in (second, third))):
        assert lab.http.delete(f"/v1/{path}", headers=users["root"]).status_code == 204


def test_paging_goes_on_past_a_deleted_data_set(guarded, name):
    lab, _ = guarded
    ids = [upload(lab, LINE, name=f"{name} {n}", target="y")["id"] for n in range(3)]
    first = lab.get("/v1/datasets", limit=2)
    lab.http.delete(f"/v1/datasets/{ids[1]}")
    second = lab.get("/v1/datasets", limit=2, cursor=first["next"])
    assert [item["id"] for item in first["items"] + second["items"]] == ids[::-1]
    assert second["next"] is None
    assert lab.http.get("/v1/datasets?cursor=nan").status_code == 422


def test_an_upload_needs_a_token_and_must_fit_the_limit(guarded):
    lab, _ = guarded
    assert post(lab, LINE, headers={"Authorization": "Bearer no"}, target="y").status_code == 401
    start = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    kind = {"Content-Type": "multipart/form-data; boundary=b"}
    of_unknown_length = iter([start, b"1,2\n" * 20_000])
    assert lab.http.post("/v1/datasets", content=of_unknown_length, headers=kind).status_code == 413
