"""The main paths in Debian's Firefox. Playwright cannot drive it, so Mozilla's own client does."""

import shutil
import subprocess
from contextlib import suppress

import pytest
from marionette_driver.errors import MarionetteException
from marionette_driver.marionette import Marionette

from tests.dashboard.browsing import SPEC
from tests.support.lab import kill_tree
from tests.support.programs import free_port, until
from tests.support.required import require


@pytest.fixture
def firefox(tmp_path):
    require(program := shutil.which("firefox-esr"), "Firefox is not installed")
    (profile := tmp_path / "profile").mkdir()
    (profile / "user.js").write_text(f'user_pref("marionette.port", {(port := free_port())});')
    process = subprocess.Popen([program, "--headless", "--marionette", "--profile", profile])
    try:
        client = Marionette("127.0.0.1", port)
        client.start_session(timeout=120)
        client.set_window_rect(width=1280, height=1400)
        yield client
        client.delete_session()
    finally:
        kill_tree(process)


def test_an_upload_is_swept_regrouped_overlaid_and_deleted(firefox, lab, tmp_path):
    def shown(selector, text=""):
        """Wait for an element with this text."""

        def look():
            with suppress(MarionetteException):  # The page may be changing.
                if firefox.execute_script("return document.readyState") != "complete":
                    return None
                found = firefox.find_elements("css selector", selector)
                return [one for one in found if one.is_displayed() and text in one.text]

        return until(look, what=f"{selector} with {text!r}")[0]

    def is_drawn(address):
        image = shown(f".figure img[src*='{address}']")
        return until(lambda: image.get_property("naturalWidth")) > 100

    (file := tmp_path / "fox.csv").write_text("x,y\n1,2\n2,5\n3,7\n4,8.5\n")
    firefox.navigate(f"{lab.url}/datasets")
    shown("#file").send_keys(str(file))
    shown("#preview", "8.5")
    shown("#target option[value=y]").click()
    shown("button", "Upload").click()
    shown("a", "Run a sweep on it").click()

    shown("#lines li", "2")
    shown("#spec").clear()
    shown("#spec").send_keys(SPEC.replace("journey", "fox").replace("[sgd, adam]", "sgd"))
    shown("#plan:not([aria-busy]) button", "Start 4 runs").click()
    shown("[role=status]", "done")
    shown("select[name=by] option[value=lr]").click()
    assert is_drawn("by=lr")

    shown("tbody a").click()
    for row in (1, 2):
        shown(f"#runs tbody tr:nth-child({row}) input").click()
    shown("#basket a", "Overlay 2 runs").click()
    assert is_drawn("/overlay.svg")

    shown("td a").click()
    shown("#delete").click()
    shown("#confirm button", "Delete sweep").click()
    shown("h1", "Sweeps")
    assert lab.get("/v1/sweeps", name="fox")["total"] == 0
