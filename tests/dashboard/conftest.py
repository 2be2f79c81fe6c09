import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from optsweep_core.settings import Settings
from optsweep_core.storage import tokens
from optsweep_core.storage.database import Database
from tests.support.lab import SMALL, Lab
from tests.support.required import require

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    # With no card, an emulated one costs far more than drawing in software.
    "--disable-gpu",
    "--disable-software-rasterizer",
]


@pytest.fixture(scope="module")
def window(lab):
    """Playwright keeps an event loop running, which must not outlast the tests that use it."""
    require(program := shutil.which("chromium"), "Chromium is not installed")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        context = browser.new_context(
            base_url=lab.url, viewport={"width": 1280, "height": 720}, ignore_https_errors=True
        )
        context.set_default_timeout(60_000)
        # A window closes with its last tab, and opening another takes seconds.
        context.new_page()
        yield context


@pytest.fixture
def errors():
    """What the browser complained of. A test that provokes a complaint must take it out."""
    found = []
    yield found
    assert found == []


@pytest.fixture
def page(window, errors):
    def on_request(request):
        if not request.url.startswith(
            ("http://127.0.0.1:", "https://127.0.0.1:", "data:", "blob:")
        ):
            errors.append(f"a request to {request.url}")

    window.clear_cookies()
    with window.new_page() as page:
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", on_request)
        yield page
        window.set_offline(False)
        if page.url.startswith("http"):
            page.evaluate("localStorage.clear()")


@pytest.fixture(scope="session")
def finished(lab):
    """The path of a sweep of 72 runs, of which some diverge."""
    grid = {
        "name": "finished",
        "condition_number": [10, 100, 1000],
        "optimizer": ["sgd", {"name": "momentum", "momentum": [0.5, 0.9]}, "adam"],
        "lr": [0.001, 0.1, "auto"],
        "seed": [0, 1],
    }
    return f"/sweeps/{lab.run(SMALL | grid)}"


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    """A server with tokens and no workers. `secrets` has each user's; `db` is its database."""
    with (
        Lab(tmp_path_factory.mktemp("guarded"), 0) as lab,
        closing(Database(Settings(data_dir=lab.folder, database_url=None))) as lab.db,
    ):
        names = ("owner", "other", "root")
        lab.secrets = {name: tokens.create(lab.db, name, admin=name == "root") for name in names}
        yield lab
