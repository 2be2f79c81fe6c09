"""Public data sets, from the upload to the optimum that others have certified or computed."""

import io

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file

from tests.datasets.calls import upload

BILL_AND_FLIPPER = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]


def newton(lab, dataset, **spec):
    return lab.runs(lab.run({"dataset": dataset["id"], "optimizer": "newton", **spec}))


@pytest.mark.parametrize(
    ("file", "options", "shape", "optimum"),
    [
        ("nist/Norris.csv", {}, (36, 1), 26.6173985294224 / 36),
        ("nist/Pontius.csv", {}, (40, 2), 1.55761768796992e-6 / 40),
        ("nist/Longley.csv", {}, (16, 6), 836424.055505915 / 16),
        ("nist/Wampler3.csv", {}, (21, 5), 83554268 / 21),
        ("nist/Filip.csv", {}, (82, 10), 7.95851382172941e-4 / 82),
        ("winequality-red.csv", {"target": "quality"}, (1599, 11), 0.416767167221),
        (
            "penguins.csv",
            {"target": "body_mass_g", "features": BILL_AND_FLIPPER},
            (342, 3),
            152957.189709,
        ),
    ],
)
def test_least_squares_meets_the_optimum(lab, shared_data, file, options, shape, optimum):
    dataset = upload(lab, (shared_data / file).read_bytes(), file, **{"target": "y", **options})
    assert (dataset["n_samples"], dataset["n_features"]) == shape
    assert dataset["rank"] == shape[1] + 1
    for run in newton(lab, dataset, standardize=[False, True]):
        assert run["outcome"] == "converged"
        assert run["optimal_loss"] == pytest.approx(optimum, rel=5e-8, abs=0)
        assert run["final_loss"] == pytest.approx(optimum, rel=5e-8, abs=0)


def test_logistic_meets_the_optimum_from_libsvm_and_from_csv(lab, shared_data):
    sparse = upload(lab, (shared_data / "heart_scale").read_bytes(), "heart_scale")
    X, y = load_svmlight_file(shared_data / "heart_scale")
    text = io.BytesIO()
    np.savetxt(text, np.column_stack([X.toarray(), y]), delimiter=",")
    dense = upload(lab, text.getvalue(), "heart.csv", target="column_14")
    assert (sparse["n_samples"], sparse["n_features"]) == (270, 13)
    for dataset in (sparse, dense):
        runs = newton(lab, dataset, model="logistic", intercept=False, l2=[1 / 270, 0], reuse=False)
        losses = {run["l2"] > 0: run["optimal_loss"] for run in runs}
        assert losses == pytest.approx({True: 0.363802961141, False: 0.352156207008}, rel=1e-10)
    assert sparse["digest"] == dense["digest"]


def test_every_column_and_row_of_penguins_is_accounted_for(lab, shared_data):
    content = (shared_data / "penguins.csv").read_text()
    dataset = upload(lab, content, "penguins.csv", target="Body Mass G")
    header, *rows = content.splitlines()
    report = dataset["report"]
    assert [column["name"] for column in report["columns"]] == header.split(",")
    assert [c["name"] for c in report["columns"] if c["note"]] == ["species", "island", "sex"]
    gaps = [line for line, row in enumerate(rows, 2) if "NA" in row]
    assert [row["line"] for row in report["rows"]] == gaps
    assert (dataset["n_samples"], report["rows_left_out"], dataset["n_features"]) == (333, 11, 9)


def test_standardizing_steadies_a_rate_that_diverges_on_raw_columns(lab, shared_data):
    wine = upload(lab, (shared_data / "winequality-red.csv").read_bytes(), target="quality")
    spec = {"dataset": wine["name"], "optimizer": "sgd", "lr": 0.01, "standardize": [False, True]}
    raw, scaled = sorted(lab.runs(lab.run(spec)), key=lambda run: run["standardize"])
    assert (raw["outcome"], scaled["outcome"]) == ("diverged", "improving")
    assert raw["seconds_basis"] == "projected"
    for measure in ("smoothness", "measured_condition_number"):
        assert raw[measure] == pytest.approx(wine[measure])


@pytest.mark.parametrize(
    ("file", "target", "shape", "optimum"),
    [
        ("iris.csv", "column_5", (150, 4, 3), 0.224429841),
        ("digits.csv.gz", "column_65", (1797, 64, 10), 0.0536682693),
    ],
)
def test_softmax_meets_the_optimum(lab, shared_data, file, target, shape, optimum):
    dataset = upload(lab, (shared_data / file).read_bytes(), file, target=target)
    assert (dataset["n_samples"], dataset["n_features"], dataset["n_classes"]) == shape
    assert dataset["name"].startswith(file.partition(".")[0])
    assert "." not in dataset["name"]
    solver = {"name": "newton", "line_search": True}
    keys = {"optimizer": solver, "tolerance": 1e-10, "stop_at_tolerance": True}
    (run,) = newton(lab, dataset, model="logistic", l2=0.01, **keys)
    assert run["optimal_loss"] == pytest.approx(optimum, rel=1e-8)
    assert run["final_loss"] == pytest.approx(optimum, rel=1e-8)


@pytest.mark.parametrize(
    ("file", "options", "shape", "optimum"),
    [
        ("auto-mpg.data", {"target": "column_1"}, (392, 7), 10.84748095),
        ("SAheart.txt", {"target": "chd"}, (462, 9), 0.1729529525),
        ("cpu.arff", {"target": "class"}, (209, 35), 1686.908363),
        ("ENB2012_data.xlsx", {"target": "Y1", "exclude": "Y2"}, (768, 8), 8.520534386),
    ],
)
def test_a_file_as_it_is_published_meets_its_optimum(
    lab, shared_data, file, options, shape, optimum
):
    dataset = upload(lab, (shared_data / file).read_bytes(), file, **options)
    assert (dataset["n_samples"], dataset["n_features"]) == shape
    assert newton(lab, dataset)[0]["optimal_loss"] == pytest.approx(optimum, rel=1e-8)


def test_the_same_file_with_another_target_says_that_it_has_another_name(lab):
    content = "a,b,y\n1,2,3\n4,5,7\n2,9,1\n"
    first, second = (upload(lab, content, "twice.csv", target=target) for target in "ya")
    assert (first["name"], second["name"][:6]) == ("twice", "twice-")
    assert "'twice' is taken" in second["report"]["notes"][0]
    assert upload(lab, content, "twice.csv", target="a") == second
