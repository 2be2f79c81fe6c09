"""Specs that name local files, and `optsweep datasets`."""

import uuid
from pathlib import Path

import numpy as np
import pytest

TABLE = "x;z;kind;y\n1;5;a;2,5\n2;3;b;4\n3;;a;6\n4;1;b;8,5\n5;8;a;9\n6;2;b;12\n"


@pytest.fixture
def name(remote):
    """The stem of a data file in a folder that is not the working one."""
    stem = f"mé {uuid.uuid4().hex[:8]}"
    Path("project").mkdir()
    Path(f"project/{stem}.csv").write_text(TABLE)
    return stem


def write_spec(dataset):
    Path("project/spec.yaml").write_text(f"dataset: {dataset}\noptimizer: newton\nsteps: 2\n")
    return "project/spec.yaml"


@pytest.mark.parametrize(
    ("dataset", "flags"),
    [
        ("{file: NAME.csv, target: y, exclude: [kind]}", []),
        ("[{file: NAME.csv, target: x, features: [x, z]}]", ["--target", "y"]),
        ("NAME.csv", ["--target", "y", "--read", "exclude=kind"]),
    ],
)
def test_a_file_beside_the_spec_is_uploaded_and_solved(remote, client, name, dataset, flags):
    spec = write_spec(dataset.replace("NAME", name))
    assert remote("plan", spec, *flags, "--json").json["total"] == 1
    outcome = remote("submit", spec, *flags, "--wait")
    assert "1 row left out: line 4" in outcome.err
    (run,) = client.first_runs(int(outcome.out), 1)
    assert run.dataset == name

    x = np.array([[1, 5, 1], [2, 3, 1], [4, 1, 1], [5, 8, 1], [6, 2, 1]])
    y = np.array([2.5, 4, 8.5, 9, 12])
    assert run.final_loss == pytest.approx(np.linalg.lstsq(x, y)[1][0] / 5)
    remote("rows", run.id, "rows.npz")
    assert np.array_equal(np.load("rows.npz")["X"], x)
    assert np.array_equal(np.load("rows.npz")["y"], y)


def test_an_edited_file_never_gives_the_old_results(remote, client, name):
    spec = write_spec(f"{{file: {name}.csv, target: y}}")
    before = int(remote("submit", spec, "--wait").out)
    Path(f"project/{name}.csv").write_text(TABLE.replace(";12", ";120"))
    after = int(remote("submit", spec, "--wait").out)
    assert client.runs(after)["final_loss"][0] > 10 * client.runs(before)["final_loss"][0]


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        ("absent.csv", "there is no file 'absent.csv'"),
        ("{file: absent, target: y}", "there is no file 'absent'"),
        ("{target: y}", "names no file"),
        ("{file: NAME.csv, traget: y}", "'target'"),
        ("{file: NAME.csv, 7: y}", "no such option"),
        ("NAME.csv", "target"),
    ],
)
def test_a_faulty_data_entry_names_its_cause(remote, name, dataset, message):
    assert message in remote("submit", write_spec(dataset.replace("NAME", name)), status=2).err


def test_data_sets_are_uploaded_listed_shown_and_deleted(remote, name):
    uploaded = remote("datasets", "upload", f"project/{name}.csv", "--target", "y").out
    assert "5 samples × 3 features" in uploaded
    assert "Column 'kind' (feature)" in uploaded
    assert remote("datasets", "show", name).out == uploaded
    assert name in remote("datasets").out
    sweep = int(remote("submit", write_spec(name)).out)
    remote("datasets", "delete", name, status=5)
    remote("delete", sweep)
    remote("datasets", "delete", name)
    assert name not in [item["name"] for item in remote("datasets", "--json").json]
