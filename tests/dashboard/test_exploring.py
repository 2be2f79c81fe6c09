"""From a number to its runs, and what a page does when the reader or the network is unruly."""

import os
import re

from playwright.sync_api import expect

from optsweep_core.storage import control
from tests.dashboard.browsing import PHONE, SPEC, delete, figure, forgive, sign_in
from tests.support import stored
from tests.support.lab import SMALL


def test_a_count_leads_to_its_runs_and_on_to_an_overlay(page, lab, finished):
    query = {"by": "optimizer", "optimizer": "sgd"}
    (row,) = lab.get(f"/v1{finished}/summaries/divergence", **query)["rows"]
    page.goto(f"{finished}?by=optimizer&optimizer=sgd")
    page.locator("tbody a[href*=diverged]").click()
    expect(page.locator("tbody .badge.diverged")).to_have_count(row["diverged"])
    expect(page.locator("tbody tr")).to_have_count(row["diverged"])

    listing = page.url
    page.locator("tbody a").first.click()
    expect(page.locator("#account")).to_contain_text("By the growth rule, this run diverged")
    expect(page.locator("#account")).to_contain_text("Theory expected divergence")
    page.get_by_label("Choose run").check()
    page.get_by_role("link", name="Runs", exact=True).click()
    assert page.url.startswith(f"{listing}#run-")

    page.goto(f"/sweeps/{lab.run(SMALL | {'optimizer': 'adam'})}/runs")
    page.locator("tbody input").check()
    page.get_by_role("link", name="Overlay 2 runs").click()
    figure(page, "/overlay.svg")
    expect(page.locator("td.prose")).to_contain_text(["sgd", "adam"])
    page.get_by_text("Figure for a paper").click()
    page.get_by_label("Figure width").fill("column")
    page.keyboard.press("Enter")
    figure(page, "figure_width=column")


def test_the_next_page_of_runs_is_shown_from_its_top(page, finished):
    page.goto(f"{finished}/runs")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".pager")).to_contain_text("51 to 72")
    expect(page.locator("tbody tr").first).to_be_in_viewport()


def test_a_draft_survives_and_stands_beside_its_own_plan(page):
    def is_kept():
        expect(page.get_by_label("Spec")).to_have_value(SPEC)
        expect(page.get_by_role("button", name="Start 8 runs")).to_be_visible()

    page.goto("/new")
    page.get_by_label("Spec").fill(SPEC.replace("lr:", "  lr:"))
    expect(page.locator("#lines .faulty")).to_have_text("6")
    expect(page.get_by_role("alert")).to_contain_text("Remove the spaces before it")
    page.get_by_label("Spec").fill(SPEC)
    page.reload()
    is_kept()
    page.get_by_role("link", name="nonconvex").click()
    expect(page.locator("#plan h2")).to_contain_text("nonconvex")
    page.go_back()
    is_kept()
    page.get_by_role("link", name="Workers").click()
    page.get_by_role("link", name="New sweep").click()
    is_kept()
    page.get_by_role("button", name="Discard it").click()
    expect(page.get_by_role("button", name="Start 324 runs")).to_be_visible()


def test_a_draft_outlasts_a_lost_sign_in_and_its_plan_misses_a_gpu(page, guarded):
    sign_in(page, guarded, "owner", "/new")
    page.context.clear_cookies()
    page.get_by_label("Spec").fill(SPEC + "device: cuda\n")
    page.get_by_label("Token").fill(guarded.secrets["owner"])
    page.keyboard.press("Enter")
    expect(page.get_by_label("Spec")).to_have_value(SPEC + "device: cuda\n")
    expect(page.locator("#plan")).to_contain_text("cuda")


def test_what_is_typed_before_the_script_arrives_is_a_draft_too(page):
    held = []
    page.route("**/editor.js", lambda route: held.append(route), times=1)
    with page.expect_request("**/editor.js"):
        page.goto("/new", wait_until="commit")
    page.get_by_label("Spec").fill(SPEC)
    held.pop().continue_()
    expect(page.get_by_role("button", name="Start 8 runs")).to_be_visible()
    page.reload()
    expect(page.get_by_label("Spec")).to_have_value(SPEC)


def test_a_page_catches_up_after_a_lost_connection(page, errors, finished):
    page.goto(finished)
    figure(page, "divergence.svg")
    page.context.set_offline(True)
    page.get_by_label("adam").check()
    expect(page.locator("#offline")).to_be_visible()
    expect(page.locator("#finding")).not_to_have_css("opacity", "1")

    page.context.set_offline(False)
    figure(page, "optimizer=adam")
    expect(page.locator("#offline")).to_be_hidden()
    expect(page.locator("#finding")).to_have_css("opacity", "1")
    forgive(errors, "ERR_INTERNET_DISCONNECTED")


def test_two_changes_both_hold_when_replies_are_slow(page, finished):
    page.goto(finished)
    held = []
    page.route(re.compile(f"{finished}\\?"), lambda route: held.append(route), times=1)
    page.get_by_label("adam").check()
    page.get_by_role("link", name="Final loss").click()
    figure(page, "final-loss.svg?optimizer=adam")
    expect(page.get_by_label("adam")).to_be_checked()
    assert len(held) == 1


def test_an_ended_sweep_follows_what_another_tab_does(page, errors, guarded):
    sweep = stored.accept(guarded.db, owner="owner")
    control.cancel(guarded.db, sweep)
    sign_in(page, guarded, "owner", f"/sweeps/{sweep}")
    with page.context.new_page() as other:
        other.goto(page.url)
        other.get_by_role("button", name="Retry 1 run").click()
        expect(page.get_by_role("button", name="Cancel")).to_be_visible()
        other.get_by_role("button", name="Delete", exact=True).click()
        other.get_by_role("button", name="Delete sweep").dblclick()
        expect(other).to_have_url(f"{guarded.url}/")
    expect(page.locator("main")).to_contain_text(f"no sweep {sweep}")
    forgive(errors, "404")


def test_a_live_list_keeps_the_keyboard_and_finds_by_name(page, guarded):
    first = stored.accept(guarded.db, name="Needle")
    sign_in(page, guarded, "other", "/")
    page.locator(f"#open-{first}").focus()
    second = stored.accept(guarded.db)
    expect(page.locator(f"#sweep-{second}")).to_be_visible()
    expect(page.locator(f"#open-{first}")).to_be_focused()
    page.get_by_label("Name").fill("needle")
    page.keyboard.press("Enter")
    expect(page.locator("#sweeps .pager")).to_contain_text("1 to 1 of 1 sweep")


def test_on_a_phone_errors_are_in_view_and_a_mended_file_is_asked_for_again(page, errors, tmp_path):
    page.set_viewport_size(PHONE)
    page.goto("/new")
    page.get_by_label("Spec").fill(SPEC + "seed: 0-2\n")
    expect(page.get_by_role("alert")).to_contain_text("{min: 0, max: 2}")
    expect(page.get_by_role("alert")).to_be_in_viewport()

    (file := tmp_path / "a.csv").write_text("x,y\n1,2\n2,4\n3,7\n")
    os.utime(file, (1e9, 1e9))  # Chromium notices a change only by the second of its date.
    page.goto("/datasets")
    page.get_by_label("File", exact=True).set_input_files(file)
    page.get_by_label("Target").select_option("y")
    page.get_by_text("More options").click()
    page.get_by_label("Exclude").fill("z")
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("alert")).to_contain_text("Exclude: ")
    expect(page.get_by_role("alert")).to_be_in_viewport()

    file.write_text("x,z,y\n1,0,2\n2,0,4\n3,0,7\n")
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("alert")).to_contain_text("Choose the file again")
    forgive(errors, "Failed to load resource")


def test_a_figures_link_leads_through_the_sign_in(page, guarded):
    sweep = stored.accept(guarded.db, owner="owner")
    page.goto(f"{guarded.url}/v1/sweeps/{sweep}/summaries/divergence.svg")
    page.get_by_label("Token").fill(guarded.secrets["owner"])
    page.keyboard.press("Enter")
    expect(page.locator("svg").first).to_contain_text("Partial")
    page.goto(f"{guarded.url}/sweeps/{sweep}")
    delete(page, "sweep")
    expect(page).to_have_url(f"{guarded.url}/")
