"""Journeys in headless Chromium. Each also fails on any console error or outside request."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from optsweep_core.storage import attempts
from tests.dashboard.browsing import PHONE, SPEC, delete, figure, sign_in
from tests.support import stored
from tests.support.lab import SMALL

HOSTILE = """<img src=x onerror=alert(1)>"'{{7*7}}&amp;"""


def press(page, name):
    """Tab to the control with this name, and use it."""
    for _ in range(100):
        page.keyboard.press("Tab")
        label, kind = page.evaluate(
            "[(document.activeElement.labels?.[0] ?? document.activeElement).innerText.trim(),"
            " document.activeElement.type]"
        )
        if label == name:
            return page.keyboard.press("Space" if kind == "checkbox" else "Enter")
    raise AssertionError(f"the Tab key never reaches {name}")


def test_a_sweep_is_started_watched_regrouped_and_a_run_opened(page, lab):
    page.goto("/")
    page.get_by_role("link", name="New sweep").click()
    expect(page.locator("#plan")).to_contain_text("κ is tied to scale")
    page.get_by_label("Spec").fill(SPEC.replace("lr:", "learning_rate:"))
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'lr'")
    page.get_by_label("Spec").fill(SPEC)
    page.get_by_role("button", name="Start 8 runs").dblclick()

    expect(page.get_by_role("status")).to_have_text("done")
    assert [sweep["name"] for sweep in lab.get("/v1/sweeps")["items"]].count("journey") == 1
    figure(page, "/summaries/divergence.svg")
    page.get_by_label("Group by").select_option("lr")
    figure(page, "by=lr")
    page.get_by_label("Then by").select_option("optimizer")
    figure(page, "by=lr,optimizer")
    page.get_by_role("link", name="Final loss").click()
    figure(page, "final-loss.svg?by=lr,optimizer")
    page.get_by_label("adam").check()
    figure(page, "optimizer=adam")
    page.get_by_label("Divergence rule").select_option("threshold")
    figure(page, "rule=threshold")
    assert parse_qs(urlsplit(page.url).query) == {
        "summary": ["final-loss"],
        "by": ["lr", "optimizer"],
        "optimizer": ["adam"],
        "rule": ["threshold"],
    }
    page.go_back()
    expect(page.get_by_label("Divergence rule")).to_have_value("")
    page.reload()
    expect(page.get_by_label("adam")).to_be_checked()
    expect(page.get_by_label("Then by").first).to_have_value("optimizer")

    page.get_by_role("link", name="Runs", exact=True).click()
    expect(page.locator("tbody tr")).to_have_count(4)
    page.locator("tbody a").first.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("adam")
    figure(page, "/trace.svg")


def test_an_open_page_follows_a_sweep_to_its_end(page, guarded):
    db = guarded.db
    sweep_id = stored.accept(db, owner="owner", seed=[0, 1, 2])
    claim = stored.claimer(db, sweep_id)
    sign_in(page, guarded, "owner", f"/sweeps/{sweep_id}?by=seed")
    expect(page.locator("#blocked")).to_contain_text("worker")
    page.get_by_role("button", name="Delete", exact=True).click()

    attempts.finish(db, [attempts.Ending(claim(), stored.record(final_loss=1.0))])
    attempts.fail(db, claim(), f"Traceback:\nValueError: {HOSTILE}")
    expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "2")
    expect(page.locator("#failures")).to_contain_text(f"ValueError: {HOSTILE}")
    # The question stays open, and keeps the keyboard, while the page changes around it.
    expect(page.get_by_role("button", name="Keep it")).to_be_focused()
    page.keyboard.press("Enter")
    figure(page, "revision=2")

    attempts.finish(db, [attempts.Ending(claim(), stored.record(final_loss=1.0))])
    expect(page.get_by_role("status")).to_have_text("failed")
    figure(page, "revision=3")
    page.get_by_role("button", name="Retry 1 run").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("status")).to_have_text("cancelled")
    assert page.url.endswith("?by=seed")
    delete(page, "sweep")
    expect(page).to_have_url(f"{guarded.url}/")
    expect(page.locator(f"#sweep-{sweep_id}")).to_have_count(0)

    newer = stored.accept(db)
    expect(page.locator(f"#sweep-{newer}")).to_contain_text("0 of 1 run done")
    assert page.evaluate("document.cookie") == ""
    page.get_by_role("button", name="Sign out").click()
    page.goto(f"{guarded.url}/workers")
    expect(page.get_by_role("heading")).to_have_text("Sign in")


def test_a_signed_in_browser_uploads_and_downloads_with_no_token(page, guarded):
    sweep_id = stored.accept(guarded.db, seed=[0, 1])
    claim = stored.claimer(guarded.db, sweep_id)()
    attempts.finish(guarded.db, [attempts.Ending(claim, stored.record(final_loss=1.0))])

    def downloaded(label):
        with page.expect_download() as download:
            page.get_by_role("link", name=label, exact=True).click()
        assert download.value.failure() is None
        return download.value.suggested_filename

    sign_in(page, guarded, "other", f"/sweeps/{sweep_id}?seed=0&rule=threshold")
    assert downloaded("PDF") == f"sweep-{sweep_id}-divergence-rule=threshold-seed=0.pdf"
    page.get_by_role("link", name="Runs", exact=True).click()
    assert downloaded("CSV") == f"sweep-{sweep_id}-runs-seed=0-rule=threshold.csv"
    page.locator("tbody a").first.click()
    figure(page, "/trace.svg")
    assert downloaded("JSON") == f"run-{claim.run_id}.json"

    page.goto(f"{guarded.url}/datasets")
    file = {"name": "a.csv", "mimeType": "", "buffer": b"x,y\n1,2\n2,4\n3,7\n"}
    page.get_by_label("File", exact=True).set_input_files(file)
    page.get_by_label("Target").select_option("y")
    page.get_by_role("button", name="Upload").click()
    assert downloaded("Download").endswith(".npy")


def test_an_upload_keeps_its_file_when_refused_and_hostile_names_stay_text(page, errors):
    column = "<b>x</b>"
    content = f"{column},y\n1,2.1\n2,3.9\n,5\n3,6.2\n4,7.9\n".encode()
    page.goto("/datasets")
    page.get_by_label("File", exact=True).set_input_files(
        {"name": "a.csv", "mimeType": "", "buffer": content}
    )
    page.get_by_label("Name").fill(HOSTILE)
    expect(page.locator("#preview")).to_contain_text("2.1")
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("alert")).to_contain_text("Target: it is missing")
    expect(page.get_by_label("Target")).to_be_focused()
    assert "422" in errors.pop()
    page.get_by_label("Target").select_option("y")
    page.get_by_role("button", name="Upload").click()

    def stays_text(*texts):
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("main img[src=x], main th b")).to_have_count(0)

    stays_text("1 row left out", HOSTILE, column)
    report = page.url
    page.get_by_role("link", name="Run a sweep on it").click()
    page.get_by_role("button", name="Start 8 runs").click()
    expect(page.get_by_role("status")).to_have_text("done")
    stays_text(HOSTILE)
    assert page.title() == f"{HOSTILE} · optsweep"
    figure(page, "divergence.svg")
    page.get_by_role("link", name="Runs", exact=True).click()
    page.locator("tbody a").first.click()
    stays_text("Trace", HOSTILE)
    for path in ("/", "/datasets"):
        page.goto(path)
        stays_text(HOSTILE)

    page.goto(report)
    delete(page, "data set")
    stays_text("cannot be deleted while")
    expect(page.get_by_role("alert").get_by_role("link")).to_contain_text(HOSTILE)
    assert "409" in errors.pop()


def test_the_keyboard_alone_filters_sorts_and_opens_a_run(page, lab, finished):
    page.goto(finished)
    press(page, "Cost and divergence")
    figure(page, "cost.svg")
    press(page, "sgd")
    figure(page, "optimizer=sgd")
    expect(page.get_by_label("sgd")).to_be_focused()
    page.reload()
    press(page, "Runs")
    page.wait_for_url("**/runs?*")
    press(page, "Final loss")
    expect(page.locator("[aria-sort=ascending]")).to_have_text("Final loss")
    page.keyboard.press("Enter")
    expect(page.locator("[aria-sort=descending]")).to_have_text("Final loss")
    worst = lab.get(f"/v1{finished}/runs", optimizer="sgd", sort="-final_loss")["items"][0]
    press(page, str(worst["id"]))
    expect(page).to_have_url(re.compile(rf"/runs/{worst['id']}\?"))


def test_no_page_is_wider_than_a_phone(page, lab):
    sweep_id = lab.run(SMALL | {"name": "w" * 200, "lr": [0.001, 0.01]})
    sweep, run = f"/sweeps/{sweep_id}", f"/runs/{lab.runs(sweep_id)[0]['id']}"
    page.set_viewport_size(PHONE)
    lists = ("/", "/new", "/workers", "/datasets", f"/overlay?run={run.rpartition('/')[2]}")
    for path in (*lists, f"{sweep}?summary=cost", f"{sweep}/runs", f"{sweep}/spec", run):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, path
    assert "figure_width=column" in page.locator(".figure img").evaluate(
        "image => image.currentSrc"
    )


@pytest.mark.slow
def test_the_api_reference_runs_its_examples_as_they_stand(page):
    def call(method, path):
        block = page.locator(f".opblock-{method}:has([data-path='{path}'])")
        block.locator(".opblock-summary-control").click()
        return block

    def reply(block):
        block.locator(".execute").click()
        return block.locator(".live-responses-table")

    page.goto("/docs")
    plan = call("post", "/v1/sweeps/plan")
    expect(plan.locator("textarea")).to_have_value(re.compile("condition_number"))
    expect(reply(plan)).to_contain_text('"warnings"')
    preset = call("get", "/v1/presets/{name}")
    expect(preset.locator("input")).to_have_value("paper")
    expect(reply(preset)).to_contain_text('"divergence_threshold"')
    deleting = call("delete", "/v1/sweeps/{sweep_id}")
    expect(deleting.locator("input")).to_have_value("")
    expect(deleting.locator(".responses-table")).to_contain_text("403")
    upload = call("post", "/v1/datasets")
    file = {"name": "a.csv", "mimeType": "text/csv", "buffer": b"x,y\n1,2.1\n2,3.9\n3,6.2\n"}
    upload.locator("[type=file]").set_input_files(file)
    expect(reply(upload)).to_contain_text('"n_samples": 3')


def test_a_search_is_read_exported_imported_and_summarized_with_another(page, lab, tmp_path):
    rates = {"lr": {"min": 1e-3, "max": 0.1, "scale": "log"}, "seed": [0, 1, 2]}
    keys = {"name": HOSTILE, "optimizer": ["sgd", "adam"], "search": {"kind": "tune", "trials": 4}}
    page.goto(f"/sweeps/{(sweep := lab.run(SMALL | rates | keys))}")
    figure(page, "tuning.svg")
    page.get_by_role("link", name="Paired comparison").click()
    page.get_by_label("Baseline").select_option("adam")
    expect(page.locator(".finding")).to_contain_text("with adam as the baseline, sgd is")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    download.value.save_as(tmp_path / "sweep.zip")

    page.goto("/")
    page.get_by_label("Import a bundle").set_input_files(tmp_path / "sweep.zip")
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.locator("h1")).to_contain_text("imported")
    copy = urlsplit(page.url).path.split("/")[-1]

    page.goto("/")
    for number in (sweep, copy):
        page.get_by_label(f"Choose sweep {number}", exact=True).check()
    page.get_by_role("button", name="Summarize the ticked sweeps").click()
    page.get_by_role("link", name="Cost and divergence").click()
    figure(page, f"cost.svg?sweep={copy},{sweep}")
    expect(page.locator(".notes")).to_contain_text("copies of another sweep's: 6 runs")
