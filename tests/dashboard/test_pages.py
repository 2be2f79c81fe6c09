"""What the pages say, read without a browser, and so without their script."""

import html
import re

import pytest

from optsweep_core.domain.limits import Limits
from optsweep_core.domain.specs.documents import load_document
from optsweep_core.domain.text.labels import percent
from tests.support.lab import SMALL

AS_A_PAGE = {"Accept": "text/html"}


def read(lab, path, status=200):
    reply = lab.http.get(path, headers=AS_A_PAGE)
    assert (reply.status_code, reply.headers["content-type"][:9]) == (status, "text/html")
    return reply.text


def rows(page):
    """The text of each cell in the page's table."""
    body = page.partition("<tbody>")[2]
    return [
        [html.unescape(re.sub("<.*?>", " ", cell)).split() for cell in re.split("</t[dh]>", row)]
        for row in re.findall("<tr[^>]*>(.*?)</tr>", body, re.S)
    ]


def form_of(page):
    fields = dict(re.findall(r'type="hidden" name="(\w+)" value="(\w+)"', page))
    text = html.unescape(re.search(r"<textarea.*?>\n(.*)</textarea>", page, re.S)[1])
    return fields | {"spec": text.replace("\n", "\r\n"), "action": "start"}


def test_every_summary_of_the_api_has_a_page_with_its_rows_and_notes(lab, finished):
    together = html.unescape(read(lab, f"{finished}?summary=all"))
    for info in lab.get("/v1/summaries"):
        summary = lab.get(f"/v1{finished}/summaries/{info['name']}")
        page = read(lab, f"{finished}?summary={info['name']}")
        assert len(rows(page)) == min(len(summary["rows"]), 100)
        for sentence in filter(None, [info["description"], summary["verdict"], *summary["notes"]]):
            assert sentence in html.unescape(page)
            assert sentence in together
        assert all(f'<select name="{name}"' in page for name in info["parameters"])


def test_a_curves_axis_offers_all_work_and_names_its_default(lab, finished):
    page = read(lab, f"{finished}?summary=convergence")
    menu = re.search(r'<select name="x".*?</select>', page, re.S)[0]
    assert re.findall(r'value="(\w*)"', menu) == ["", "steps", "seconds"]


def test_the_table_and_the_downloads_answer_the_same_query_as_the_api(lab, finished):
    page = read(lab, f"{finished}?by=lr&by=&rule=threshold&optimizer=sgd&optimizer=adam&seed=")
    query = {"by": "lr", "rule": "threshold", "optimizer": "sgd,adam"}
    summary = lab.get(f"/v1{finished}/summaries/divergence", **query)
    assert [[cell[0] for cell in row[1:4]] for row in rows(page)] == [
        [str(row["runs"]), str(row["diverged"]), percent(row["divergence_rate"])]
        for row in summary["rows"]
    ]
    assert lab.get(html.unescape(re.search(r'href="(\S+\.json\S*)"', page)[1])) == summary
    assert len(rows(read(lab, f"{finished}?by=none"))) == 1


def test_paging_a_sorted_table_shows_each_run_once_with_its_seconds_labelled(lab, finished):
    shown = [row for n in (1, 2) for row in rows(read(lab, f"{finished}/runs?sort=-lr&page={n}"))]
    runs = lab.get(f"/v1{finished}/runs", sort="-lr")["items"]
    assert [int(row[0][0]) for row in shown] == [run["id"] for run in runs]
    assert all("projected" in row[-2] for row in shown)
    assert rows(read(lab, f"{finished}/runs?sort=-lr&page={10**30}")) == shown[50:]
    assert read(lab, f"/runs/{runs[0]['id']}").count(">projected<") >= 2
    assert '<span class="tag">projected' in read(lab, f"{finished}?summary=cost")


@pytest.mark.parametrize("tab", ["", "/runs"])
def test_a_bad_filter_is_explained_beside_the_controls_and_kept(lab, finished, tab):
    page = read(lab, f"{finished}{tab}?lr=%22fast", 422)
    assert "is not allowed" in page
    assert '<input name="lr" value="&#34;fast"' in page


def test_a_filter_on_something_not_varied_still_has_a_control(lab, finished):
    assert 'name="reused" value="false" checked' in read(lab, f"{finished}?reused=false")


def test_a_spec_runs_only_after_its_plan_was_shown_and_only_once(lab, finished):
    form = form_of(read(lab, f"/new?sweep={finished.rpartition('/')[2]}"))
    assert load_document(form["spec"].encode(), Limits()) == lab.get(f"/v1{finished}")["spec"]

    edited = "\r\n# </textarea>\r\n" + form["spec"].replace("finished", "edited")
    planned = lab.http.post("/new", data=form | {"spec": edited})
    assert "nothing was started" in planned.text
    assert "edited" not in [sweep["name"] for sweep in lab.get("/v1/sweeps")["items"]]
    assert form_of(planned.text)["spec"] == edited

    first, again = (lab.http.post("/new", data=form_of(planned.text)) for _ in range(2))
    assert first.headers["location"] == again.headers["location"]
    assert lab.get(f"/v1{first.headers['location']}")["name"] == "edited"


@pytest.mark.parametrize("spec", ["", "optimizer: adma", '{"\\ud800": 1}', "[" * 5000])
def test_a_refused_spec_comes_back_with_the_reason(lab, spec):
    shown = lab.http.post("/new", data=form_of(read(lab, "/new")) | {"spec": spec})
    refused = lab.http.post("/new", data=form_of(shown.text))
    assert refused.status_code == 422
    assert form_of(refused.text)["spec"] == spec
    assert 'role="alert"' in refused.text.partition('id="plan"')[2]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/nowhere", 404, "no page at this address"),
        ("/sweeps/999999", 404, "no sweep 999999"),
        ("/runs/x", 422, "run_id"),
        ("/datasets/<i>", 404, "&lt;i&gt;"),
        ("/new?preset=papr", 404, "Did you mean"),
        ("/?owner=%00", 400, "NUL"),
    ],
)
def test_an_error_is_a_page_for_a_browser_and_a_problem_for_a_program(lab, path, status, words):
    assert words in read(lab, path, status)
    assert lab.http.get(path).json()["status"] == status


def test_an_unused_data_set_is_deleted(lab):
    file = {"file": ("spare.csv", "x,y\n1,2\n2,5\n3,5\n")}
    path = (
        f"/datasets/{lab.http.post('/v1/datasets', files=file, data={'target': 'y'}).json()['id']}"
    )
    assert path in read(lab, "/datasets")
    assert lab.http.post(path).status_code == 303
    assert path not in read(lab, "/datasets")


def test_a_wide_report_folds_its_plain_columns_and_keeps_those_with_gaps(lab):
    lines = [[f"c{column}" for column in range(150)]]
    lines += [[str(row * column % 7) for column in range(150)] for row in range(1, 6)]
    lines[2][140] = ""
    file = {"file": ("wide.csv", "\n".join(map(",".join, lines)))}
    dataset = lab.http.post("/v1/datasets", files=file, data={"target": "c1"}).json()
    page = read(lab, f"/datasets/{dataset['id']}")
    shown = {row[0][0] for row in rows(page)}
    noted = {c["name"] for c in dataset["report"]["columns"] if c["note"] or c["gaps"]}
    assert "c140" in noted <= shown
    folded = {column["name"] for column in dataset["report"]["columns"]} - shown
    assert f"And {len(folded)} more features" in page


def test_the_workers_page_lists_every_slot(lab, finished):
    page = read(lab, "/workers")
    assert all(f"pid {slot['pid']}" in page for slot in lab.slots())
    assert lab.slots()


def test_a_trace_is_drawn_in_every_format_whatever_became_of_the_run(lab):
    overflowed, converged = lab.runs(lab.run(SMALL | {"lr": [1e100, "auto"], "steps": 500}))
    waiting = lab.submit(SMALL | {"hardware": "absent"})

    def drawn(run, ending):
        return lab.http.get(f"/v1/runs/{run['id']}/trace.{ending}").raise_for_status().content

    assert drawn(converged, "png").startswith(b"\x89PNG")
    assert drawn(overflowed, "pdf").startswith(b"%PDF")
    assert b"last finite value" in drawn(overflowed, "svg")
    assert b"Data passes" in drawn(converged, "svg?x=passes")
    assert b"its state is pending" in drawn(lab.runs(waiting)[0], "svg")
    lab.http.delete(f"/v1/sweeps/{waiting}")


def test_a_copy_of_a_range_means_what_was_written_when_its_end_is_edited(lab):
    sweep = lab.run(SMALL | {"seed": {"min": 0, "max": 2}, "steps": 1})
    copy = form_of(read(lab, f"/new?sweep={sweep}"))["spec"]

    assert "seed: {min: 0, max: 2}" in copy
    edited = lab.run(copy.replace("max: 2", "max: 4"))
    assert [run["seed"] for run in lab.runs(edited)] == [0, 1, 2, 3, 4]
