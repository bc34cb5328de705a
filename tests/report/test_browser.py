"""The page in headless Chromium: it draws, answers the pointer, logs nothing and asks the network for nothing."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

import fedsim
from tests.report.folders import AWKWARD_LABELS, add_run

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
expect.set_options(timeout=120_000)
LINES = ".mark-line path"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@contextmanager
def opened(browser, folder):
    address = fedsim.write_report(folder, figures=()).as_uri()
    page, noise = browser.new_page(offline=True, viewport={"width": 1240, "height": 1400}), []
    page.set_default_timeout(120_000)
    for event in ("console", "pageerror", "dialog"):
        page.on(event, noise.append)
    page.on("request", lambda request: request.url == address or noise.append(request.url))
    page.goto(address)
    page.wait_for_selector("body[data-drawn]")
    yield page
    page.close()
    assert noise == []


def test_hover_legend_axes_and_saving(browser, tmp_path):
    add_run(tmp_path, "plain", [1, 0.0123, 1e-4], uplink="float32")
    add_run(tmp_path, "light", [1, 0.5, 0.1, 2e-4], up=20, down=20)
    with opened(browser, tmp_path) as page:
        expect(page.locator("figure svg.marks")).to_have_count(7)
        first = page.locator("figure").first
        expect(first.locator(LINES)).to_have_count(2)
        page.get_by_role("button", name="light").click()
        expect(first.locator(LINES)).to_have_count(1)
        # Beside the middle one of the three points, and on the line, the values are still that point's.
        point = first.locator(".role-mark.mark-symbol path").nth(1).bounding_box()
        page.mouse.move(point["x"] + 20, point["y"] + 12)
        expect(page.locator("#tooltip")).to_have_text("plaingap f(x) − f*: 0.0123bytes, up + down: 2,000rounds: 10")
        first.get_by_label("Horizontal axis").select_option("time_mobile")
        first.get_by_role("checkbox").check()
        expect(first.locator(".chart")).to_contain_text("seconds on mobile (model)")
        with page.expect_download() as download:
            first.get_by_role("button", name="SVG").click()
        saved = download.value.path().read_text("utf-8")
        assert (">plain<" in saved, ">light<" in saved) == (True, False)
        page.locator("table.ranking th.rounds").click()
        expect(page.locator("table.ranking td.run")).to_have_text(["plain", "light"])


def test_labels_stay_text(browser, tmp_path):
    for up, label in enumerate(AWKWARD_LABELS):
        add_run(tmp_path, label, [1, 1e-4], up=1 + up, problem={"name": "<i>p</i>"})
    with opened(browser, tmp_path) as page:
        expect(page.locator("table.ranking td.run")).to_have_text(AWKWARD_LABELS)
        expect(page.locator(".legend .runs button")).to_have_text(AWKWARD_LABELS)
        page.locator(".bars .mark-rect.role-mark path").first.hover()
        expect(page.locator("#vg-tooltip-element")).to_contain_text(AWKWARD_LABELS[0])
        expect(page.locator("img, i")).to_have_count(0)


def test_two_hundred_runs_can_be_filtered(browser, tmp_path):
    for run in range(200):
        label = f"m{run % 4},k={1 + run // 4 % 10},step={1 + run // 40}"
        add_run(tmp_path, label, [1, 0.1, 1e-4], up=1 + run, status="diverged" if run % 9 == 8 else "reached")
    with opened(browser, tmp_path) as page:
        section = page.locator("details.section").first
        first = section.locator("figure").first
        expect(first.locator("figcaption")).to_contain_text("Grey: 192 other runs.")
        section.get_by_label("Filter runs").fill("m2 k=10")
        expect(first.locator(LINES)).to_have_count(5)
        assert len({line.get_attribute("stroke") for line in first.locator(LINES).all()}) == 5
        sweep = page.locator("details.section", has_text="Sweep over k").locator("figure").first
        sweep.scroll_into_view_if_needed()
        expect(sweep.locator(LINES)).to_have_count(4)
