"""Sparse files and text classes, from the upload to a sweep."""

import io

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from tests.datasets.calls import upload

X = sparse.random_array((300, 50_000), density=1e-3, format="csr", rng=np.random.default_rng(0))
Y = np.arange(300) % 3


@pytest.fixture(scope="module")
def wide(lab):
    dump_svmlight_file(X, Y, file := io.BytesIO(), zero_based=False)
    return upload(lab, file.getvalue(), "wide.svm")


def test_a_wide_file_stays_sparse_and_trains_to_scikit_learns_optimum(lab, wide):
    assert wide["n_entries"] == X.nnz + np.count_nonzero(Y)
    table = sparse.load_npz(io.BytesIO(lab.http.get("/v1/datasets/wide/table.npz").content))
    assert abs(table[:, :-1] - X[:, : wide["n_features"]]).max() < 1e-15
    assert "table.npz" in lab.http.get("/v1/datasets/wide/table.npy").text
    assert "table.npz" in lab.http.get(f"/datasets/{wide['id']}").text

    spec = {"dataset": "wide", "model": "logistic", "l2": 0.01, "optimizer": ["saga", "lbfgs"]}
    fit = LogisticRegression(alpha=3, tol=1e-10).fit(X, Y)
    optimum = log_loss(Y, fit.predict_proba(X)) + 0.005 * (fit.coef_**2).sum()
    for run in lab.runs(lab.run(spec | {"steps": 150})):
        assert run["outcome"] == "converged"
        assert run["optimal_loss"] == pytest.approx(optimum, rel=1e-9)


@pytest.mark.parametrize(
    "keys", [{"model": "mlp_classifier"}, {"optimizer": "newton"}, {"device": "cuda"}]
)
def test_what_needs_dense_rows_is_refused_at_once(lab, wide, keys):
    reply = lab.http.post("/v1/sweeps", json={"dataset": "wide", "optimizer": "sgd"} | keys)
    assert reply.status_code == 422
    assert "storage=dense" in reply.text


def test_storage_chooses_the_form_of_the_same_numbers(read, refusal):
    text = "1 1:2 4:0.5\n0 2:0\n3 3:-1\n"
    assert read(text).sparse is None
    assert read(text, storage="sparse").sparse.toarray().tolist() == read(text).values.tolist()
    assert "LIBSVM" in refusal("x,y\n1,2\n", storage="sparse")
    assert "Line 2" in refusal("1 1:2\n1 2:nan\n", storage="sparse")
    assert "features" in refusal("1 30000:1\n0 1:1\n", 413, storage="dense")


def test_regression_on_classes_is_refused_or_questioned_and_never_advised(lab):
    rows = [(i, "abc"[i % 3], i % 3) for i in range(30)]
    text = "x,word,number\n" + "".join(f"{x},{word},{number}\n" for x, word, number in rows)
    named = upload(lab, text, "named.csv", target="word", features="x")
    assert (named["n_classes"], named["class_names"]) == (3, ["a", "b", "c"])
    refused = lab.http.post("/v1/sweeps", json={"dataset": "named", "optimizer": "sgd"})
    assert (refused.status_code, "model: logistic" in refused.text) == (422, True)
    assert "model: logistic" in lab.http.get("/new", params={"dataset": named["id"]}).text

    upload(lab, text, "numbered.csv", target="number", features="x")
    plan = lab.http.post("/v1/sweeps/plan", json={"dataset": "numbered", "optimizer": "sgd"})
    assert "regression_on_classes" in [warning["code"] for warning in plan.json()["warnings"]]
