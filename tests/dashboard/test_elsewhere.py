"""The pages on a lab's real stack, and under HTTPS."""

from playwright.sync_api import expect

from tests.dashboard.browsing import SPEC, delete
from tests.support.lab import Lab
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
