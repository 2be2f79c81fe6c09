"""Steps that several browser tests take."""

import re

from playwright.sync_api import expect

SPEC = """name: journey
n_samples: 200
n_features: 5
condition_number: [10, 1000]
optimizer: [sgd, adam]
lr: [0.001, 0.1]
"""
PHONE = {"width": 340, "height": 700}


def figure(page, containing):
    """Wait for the figure with this in its address, and see that the browser could draw it."""
    image = page.locator(".figure img")
    expect(image).to_have_attribute("src", re.compile(re.escape(containing)))
    assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") > 100


def sign_in(page, guarded, name, path):
    page.goto(guarded.url + path)
    page.get_by_label("Token").fill(guarded.secrets[name])
    page.keyboard.press("Enter")
    page.wait_for_url(guarded.url + path)


def delete(page, thing):
    page.get_by_role("button", name="Delete", exact=True).click()
    page.get_by_role("button", name=f"Delete {thing}").click()


def forgive(errors, text):
    """Take out the complaints that a test has provoked."""
    errors[:] = [error for error in errors if text not in error]
