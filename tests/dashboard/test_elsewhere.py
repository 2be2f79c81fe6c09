"""The pages on a lab's real stack, under HTTPS, and in a second browser."""

import shutil
from contextlib import closing

from playwright.sync_api import expect

from tests.dashboard.browsing import SPEC, delete, figure
from tests.support.lab import Lab
from tests.support.required import require
from tests.support.tls import https_in_front_of


def test_cancel_retry_and_delete_on_postgresql_with_celery(page, postgres, redis, tmp_path):
    urls = {"database_url": postgres.new_database(), "broker_url": redis.url[:-1] + "9"}
    with Lab(tmp_path, 0, **urls) as lab:
        page.goto(f"{lab.url}/sweeps/{(sweep := lab.submit(SPEC))}")
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_role("status")).to_have_text("cancelled")
        lab.start_worker()
        page.get_by_role("button", name="Retry 8 runs").click()
        expect(page.get_by_role("status")).to_have_text("done")
        assert lab.get(f"/v1/runs/{lab.runs(sweep)[0]['id']}")["task_id"]
        delete(page, "sweep")
        expect(page.get_by_text("No sweeps yet")).to_be_visible()
        page.goto("about:blank")


def test_under_https_the_cookie_is_secure_and_forms_work(page, guarded, tmp_path):
    with https_in_front_of(guarded.port, tmp_path) as url:
        page.goto(f"{url}/new?preset=second-order")
        page.get_by_label("Token").fill(guarded.secrets["owner"])
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Start 150 runs").click()
        delete(page, "sweep")
        expect(page).to_have_url(f"{url}/")
        (cookie,) = page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading")).to_have_text("Sign in")
        assert page.context.cookies() == []
        page.goto("about:blank")


def test_the_main_paths_in_firefox(driver, lab, tmp_path):
    require(program := shutil.which("firefox-esr"), "Firefox is not installed")
    # This channel drives a stock Firefox, over WebDriver BiDi.
    with closing(driver.firefox.launch(channel="moz-firefox", executable_path=program)) as browser:
        # Firefox ESR cannot emulate these preferences.
        media = dict.fromkeys(
            ["color_scheme", "reduced_motion", "forced_colors", "contrast"], "null"
        )
        page, errors = browser.new_page(base_url=lab.url, **media), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))

        (file := tmp_path / "fox.csv").write_text("x,y\n1,2\n2,5\n3,7\n4,8.5\n")
        page.goto("/datasets")
        page.get_by_label("File", exact=True).set_input_files(file)
        page.get_by_label("Target").select_option("y")
        page.get_by_role("button", name="Upload").click()
        page.get_by_role("link", name="Run a sweep on it").click()
        expect(page.locator("#lines li").first).to_be_visible()
        page.get_by_label("Spec").fill(SPEC.replace("journey", "fox").replace("[sgd, adam]", "sgd"))
        page.get_by_role("button", name="Start 4 runs").click()
        expect(page.get_by_role("status")).to_have_text("done")
        page.get_by_label("Group by").select_option("lr")
        figure(page, "by=lr")
        page.locator("tbody a").first.click()
        for box in (0, 1):
            page.locator("tbody input").nth(box).check()
        page.get_by_role("link", name="Overlay 2 runs").click()
        figure(page, "/overlay.svg")
        page.locator("td a").first.click()
        delete(page, "sweep")
        expect(page).to_have_url(f"{lab.url}/")
        assert errors == []
