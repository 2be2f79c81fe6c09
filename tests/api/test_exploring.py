"""Filters by rule, overlays, the search for a sweep, figure options and the spec's schema."""

import csv
import html
import io
import re
from xml.etree import ElementTree

import jsonschema
import pytest

from optsweep_core.domain.limits import Limits
from optsweep_core.domain.presets import preset_names, preset_text
from optsweep_core.domain.specs.documents import load_document
from tests.support.lab import SMALL

# Slow Adam stays above the threshold without growing, so the rules disagree on it.
GRID = SMALL | {
    "name": "Two rules 100%",
    "condition_number": [10, 1e4],
    "optimizer": ["sgd", "adam", {"name": "momentum", "momentum": [0.5, 0.9]}],
    "lr": [1e-5, 0.01, 1, "auto"],
    "seed": [0, 1],
    "steps": 200,
    "divergence_threshold": 100,
}


@pytest.fixture(scope="module")
def sweep(lab):
    return lab.run(GRID)


def drawn(lab, path, **query):
    """A figure's width in inches, and its words."""
    svg = ElementTree.fromstring(lab.http.get(path, params=query).raise_for_status().content)
    return float(svg.get("width")[:-2]) / 72, " ".join(" ".join(svg.itertext()).split())


def test_divergence_is_a_filter_under_either_rule(lab, sweep):
    def ids(**query):
        return {run["id"] for run in lab.runs(sweep, **query)}

    runs = lab.runs(sweep)
    grown = {run["id"] for run in runs if run["outcome"] == "diverged"}
    over = {run["id"] for run in runs if run["final_loss"] is None or run["final_loss"] > 100}
    assert grown != over
    assert ids(diverged="true") == over
    assert ids(diverged="true", rule="growth") == grown
    assert ids(diverged="false", rule="growth") == ids() - grown
    assert ids(disputed="true") == grown ^ over


@pytest.mark.parametrize(
    "query",
    [
        "summary=divergence",
        "summary=divergence&rule=growth&by=lr",
        "summary=outcomes",
        "summary=stability-map",
        "summary=final-loss&rates=best",
        "summary=cost&settings=best",
    ],
)
def test_each_count_of_a_summary_links_to_that_many_runs(lab, sweep, query):
    page = lab.http.get(f"/sweeps/{sweep}?{query}").text.partition("<tbody>")[2]
    links = re.findall(r'<a href="([^"]+)">(\d+)</a>', page)
    assert links
    for address, count in links[:: len(links) // 12 | 1]:
        found = lab.http.get("/v1" + html.unescape(address)).raise_for_status().json()
        assert len(found["items"]) == int(count), address


def test_an_overflow_sorts_as_the_largest_loss_in_a_list_and_a_download(lab, sweep):
    runs = lab.get(f"/v1/sweeps/{sweep}/runs", sort="-final_loss")["items"]
    losses = [float("inf") if run["final_loss"] is None else run["final_loss"] for run in runs]
    assert losses == sorted(losses, reverse=True)
    assert losses[0] == float("inf")
    text = lab.http.get(f"/v1/sweeps/{sweep}/runs.csv?sort=-final_loss").text
    assert [int(row["id"]) for row in csv.DictReader(io.StringIO(text))] == [r["id"] for r in runs]


def test_an_overlay_has_each_runs_trace_and_names_what_differs(lab, sweep):
    alike = {"condition_number": 10, "seed": 0, "lr": 0.01}
    (one,) = lab.runs(sweep, optimizer="adam", **alike)
    (other,) = lab.runs(lab.run(SMALL | {"lr": 0.02, "steps": 200}))
    query = {"run": f"{one['id']},{other['id']}", "metric": "loss"}

    rows = list(csv.DictReader(io.StringIO(lab.http.get("/v1/overlay.csv", params=query).text)))
    labels = list(dict.fromkeys(row["label"] for row in rows))
    assert labels == ["adam, lr = 0.01", "sgd, lr = 0.02"]
    losses = [float(row["loss"]) for row in rows if row["label"] == labels[0]]
    assert losses == lab.get(f"/v1/runs/{one['id']}")["trace"]["loss"]
    assert all(label in drawn(lab, "/v1/overlay.svg", **query)[1] for label in labels)


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ("run=999999999", 404, "no run"),
        ("run=" + ",".join(map(str, range(1, 26))), 422, "24 runs"),
        ("run={}&metric=los", 422, "'loss'"),
        ("run={}&y_range=5,1", 422, "lower end"),
        ("run={}&figure_width=1000", 422, "inches"),
        ("run={}&widht=3", 422, "no such parameter"),
    ],
)
def test_a_bad_overlay_is_refused_with_the_cause(lab, sweep, query, status, cause):
    reply = lab.http.get("/v1/overlay.svg?" + query.format(lab.runs(sweep)[0]["id"]))
    assert reply.status_code == status
    assert cause in reply.json()["detail"]


def test_a_figure_takes_a_papers_width_and_words(lab, sweep):
    path, query = f"/v1/sweeps/{sweep}/summaries/convergence.svg", {"rates": "best"}
    width, usual = drawn(lab, path, **query)
    paper = {"figure_width": "column", "title": "none", "caption": "none", "y_label": "Gap $x$"}
    narrow, bare = drawn(lab, path, **query, **paper, x_range="0,12")

    assert (width, narrow) == pytest.approx((7, 3.3))
    assert "Convergence" in usual
    assert "Convergence" not in bare
    assert "rule" in usual
    assert "rule" not in bare
    assert "Gap $x$" in bare
    assert " 200 " in usual
    assert " 200 " not in bare
    assert re.search(r"adam.{0,12}lr", bare)


def test_sweeps_are_found_by_name_state_and_optimizer_with_a_total(lab, sweep):
    def found(**query):
        reply = lab.get("/v1/sweeps", **query)
        assert reply["total"] == len(reply["items"])
        return [one["id"] for one in reply["items"]]

    assert found(name="RULES 100%") == [sweep]
    assert found(name="two%100") == []
    assert found(name="two rules", optimizer="momentum", state="done") == [sweep]
    assert found(name="two rules", optimizer="lbfgs") == []
    assert found(name="two rules", state="running") == []
    assert found(name="two rules", owner="nobody") == []


def test_the_schema_takes_every_preset_and_refuses_slips(lab):
    schema = lab.get("/v1/spec.schema.json")
    kind = jsonschema.validators.validator_for(schema)
    kind.check_schema(schema)
    for name in preset_names():
        kind(schema).validate(load_document(preset_text(name).encode(), Limits()))
    kind(schema).validate(GRID)
    for slip in ({"learning_rate": 1}, {"optimizer": {"name": "adam", "betas": 1}}, {"steps": 0}):
        assert not kind(schema).is_valid(GRID | slip), slip
