"""The page in headless Chromium: it draws, answers pointer and keyboard, logs nothing and needs no network."""

import shutil
from contextlib import contextmanager
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect, sync_playwright

import fedsim
from tests.network.test_reports import add_timed
from tests.report.folders import AWKWARD_LABELS, add_run

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
expect.set_options(timeout=30_000)
LINES = ".lines_marks path"
FAST = [1, 0.1, 1e-4]
WIDTHS = pytest.mark.parametrize("width", [1280, 375], ids=["desktop", "phone"])


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@contextmanager
def opened(browser, report, width=1280, **settings):
    address = report.as_uri()
    page, noise = browser.new_page(offline=True, viewport={"width": width, "height": 800}, **settings), []
    page.set_default_timeout(120_000)
    for event in ("console", "pageerror", "dialog"):
        page.on(event, noise.append)
    page.on("request", lambda request: request.url == address or noise.append(request.url))
    page.goto(address)
    page.wait_for_selector("body[data-drawn]")
    yield page
    page.close()
    assert noise == []


def report(folders, **options):
    return fedsim.write_report(folders, figures=(), **options)


def first_chart(page):
    figure = page.locator("figure").first
    figure.scroll_into_view_if_needed()
    return figure


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    """Five seeds end at rounds 60 to 75, as `w2a_record`'s do. Ranks, names and ranges each give another order."""
    folder = tmp_path_factory.mktemp("seeded")
    for seed, end in enumerate([60, 64, 67, 71, 75]):
        add_run(folder, f"Top-$k$,seed={seed}", FAST, rounds=[0, 30, end], up=10, seed=seed, method="ef21")
        add_run(folder, f"wide,seed={seed}", FAST, rounds=[0, 1, 2 + 30 * seed], up=30, seed=seed)
    add_run(folder, "plain", [1, 0.0123, 1e-4], up=900, uplink="float32", method="gd", settings={"step": 0.25})
    return report(folder)


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """Two folders of 24 runs each."""
    folders = [tmp_path_factory.mktemp("many") / name for name in ("before", "after")]
    for dearer, folder in zip((100, 0), folders, strict=True):
        for method in ("diana", "rand_diana"):
            for levels in (2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32):
                up = dearer + len(method) + abs(levels - 8)
                add_run(folder, f"{method},uplink.levels={levels}", FAST, up=up, method=method)
    return report(folders)


@WIDTHS
def test_a_budget_is_shown_and_each_run_kept_or_broke_it(browser, tmp_path, width):
    for label, cost in (("safe", 9), ("rash", 40)):
        columns = {"return": [0, cost], "cost": [80, cost], "worst_cost": [90, 2 * cost]}
        columns["constraint"] = [80 - 12.5, cost - 12.5]
        problem = {"name": "cartpole", "budget": 12.5}
        add_run(tmp_path, label, [1, 0.5], status="finished", stop={}, columns=columns, problem=problem)
    with opened(browser, report(tmp_path), width) as page:
        expect(page.locator("th.budget")).to_have_text("budget 12.5")
        expect(page.locator("td.budget")).to_have_text(["kept", "broke"])
        cost, worst = page.locator("figure").nth(1), page.locator("figure").nth(2)
        expect(cost.locator(".chart")).to_contain_text("budget 12.5")
        expect(worst.locator(".chart")).to_contain_text("the mean's budget 12.5")
        expect(worst.locator("figcaption")).to_contain_text("One worker may end above it.")


@WIDTHS
def test_it_says_what_runs_and_words_are_and_nothing_is_out_of_sight(browser, seeded, width):
    with opened(browser, seeded, width) as page:
        expect(page.locator("td.run small").first).to_have_text("ef21: uplink top_k(k=1), downlink float32")
        page.get_by_text("Steps and other settings").click()
        expect(page.locator("dd").last).to_have_text("step 0.25")
        expect(page.locator(".bars figcaption")).to_contain_text(["Scalars are single numbers", "for a quantiser"])
        expect(page.locator("figure svg.marks")).to_have_count(7)
        beyond = """nodes => nodes.filter((node) => {
            const [box, frame] = [node, node.closest("svg.marks, .scroll, .runs") ?? document.body].map(
                (each) => each.getBoundingClientRect());
            return box.width && Math.max(frame.left - box.left, box.right - frame.right, box.bottom - frame.bottom) > 1;
        }).map((node) => node.textContent)"""
        assert page.locator("td, th, .runs button, .role-legend text, select").evaluate_all(beyond) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        clipped = """selects => selects.filter((select) => {
            const [width, copy] = [select.offsetWidth, document.body.appendChild(select.cloneNode(true))];
            copy.style.cssText = `font: ${getComputedStyle(select).font}; position: fixed`;
            return copy.offsetWidth > width + 2;
        }).length"""
        assert page.locator("select").evaluate_all(clipped) == 0


@WIDTHS
def test_pointer_legend_axes_and_saving(browser, seeded, width):
    with opened(browser, seeded, width) as page:
        first, legend = first_chart(page), page.locator(".runs")
        expect(first.locator(LINES)).to_have_count(3)
        legend.get_by_role("button", name="wide").click()
        expect(first.locator(LINES)).to_have_count(2)
        swatch = legend.get_by_role("button", name="plain").locator("svg").bounding_box()
        page.mouse.dblclick(swatch["x"] + 13, swatch["y"] + 6, delay=30)
        expect(first.locator(LINES)).to_have_count(1)
        # Beside the middle one of the three points, and on the line, the values are still that point's.
        point = first_chart(page).locator(".markers_marks path").nth(1).bounding_box()
        page.mouse.move(point["x"] + 20, point["y"] + 12)
        expect(page.locator("#tooltip")).to_have_text("plaingap f(x) − f*: 0.0123bytes, up + down: 10,000rounds: 10")
        first.get_by_label("log x").check()
        first.get_by_label("Horizontal axis").select_option("time_mobile")
        expect(first.locator(".chart")).to_contain_text("seconds on mobile (model)")
        expect(first.get_by_label("log x")).to_be_checked()
        legend.get_by_role("button", name="plain").click()
        expect(first.locator(".chart")).to_contain_text("No run is shown.")
        expect(first.get_by_role("button", name="SVG")).to_be_disabled()
        legend.get_by_role("button", name="Top-k").click()
        with page.expect_download() as download:
            first.get_by_role("button", name="SVG").click()
        assert {"Top-k", "plain"} & set(ElementTree.parse(download.value.path()).getroot().itertext()) == {"Top-k"}
        page.get_by_role("button", name="range over seeds").click()
        expect(page.locator("table.ranking td.run span")).to_have_text(["wide", "Top-k", "plain"])


@WIDTHS
def test_by_keyboard(browser, seeded, width):
    def tab_to(text):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent").startswith(text):
                return
        pytest.fail(f"Tab never reaches {text}")

    with opened(browser, seeded, width) as page:
        tab_to("rounds")
        page.keyboard.press("Enter")
        expect(page.locator("table.ranking td.run span")).to_have_text(["plain", "wide", "Top-k"])
        tab_to("Top-k")
        page.keyboard.press("Shift+Enter")
        expect(page.locator(".runs [aria-pressed=true]")).to_have_text(["Top-k"])
        tab_to("Chart")
        tab_to("Chart")
        expect(page.locator("figure").nth(1).locator(LINES)).to_have_count(1)
        for _ in range(5):
            page.keyboard.press("ArrowRight")
        # The median's last point has the range at its own round, and says that seeds went on.
        expect(page.locator("#tooltip")).to_have_text(
            "Top-kgap f(x) − f*, median: 1.000e-4range over seeds: 1.000e-4 to 3.415e-4"
            "rounds: 67the seeds end at: 60 to 75"
        )
        page.keyboard.press("End")
        expect(page.locator("#tooltip")).to_contain_text("seed 4 ends: reachedgap f(x) − f*: 1.000e-4rounds: 75")
        tab_to("As a table")
        uncovered = """async () => {
            for (const frame of [1, 2]) await new Promise(requestAnimationFrame);
            const { left, top } = document.activeElement.getBoundingClientRect();
            const over = document.elementFromPoint(left + 5, top + 5)?.closest(".legend");
            return !over || over.contains(document.activeElement);
        }"""
        for _ in range(32):
            page.keyboard.press("Shift+Tab")
            assert page.evaluate(uncovered)


def test_the_dark_theme(browser, seeded):
    with opened(browser, seeded, color_scheme="dark") as page:
        expect(page.locator("body")).to_have_css("background-color", "rgb(22, 25, 28)")
        title = first_chart(page).locator(".role-axis-title text").first
        expect(title).to_have_attribute("fill", "#E3E6E9")
        page.emulate_media(color_scheme="light")
        expect(title).to_have_attribute("fill", "#222222")


@WIDTHS
def test_several_folders_and_many_runs_can_be_filtered(browser, many, width):
    with opened(browser, many, width) as page:
        section = page.locator("details.section").first
        listed, words = section.locator(".runs button:visible"), section.get_by_label("Filter runs")
        expect(first_chart(page).locator("figcaption")).to_contain_text("Grey: 40 other runs.")
        words.fill("diana levels=2")
        expect(listed).to_have_text([f"{folder}: diana,uplink.levels=2" for folder in ("after", "before")])
        lines = first_chart(page).locator(LINES)
        expect(lines).to_have_count(2)
        assert len({line.get_attribute("stroke") for line in lines.all()}) == 2
        words.fill("after rand")
        expect(listed).to_have_count(12)
        section.get_by_role("button", name="Show all").click()
        expect(words).to_have_value("")
        expect(listed).to_have_count(48)
        page.locator("nav").get_by_role("link", name="Sweep over uplink.levels").click()
        sweep = page.locator("details.section").last
        expect(sweep.locator(".answer")).to_contain_text(
            "after: diana,uplink.levels=8 is the cheapest setting: 2.10 kB"
        )
        expect(sweep.locator(".answer")).to_be_in_viewport()
        expect(sweep.locator("figure").first.locator(LINES)).to_have_count(4)


def test_sentences_on_budgets_and_baselines(browser, tmp_path):
    add_run(tmp_path, "spender", FAST, stop={"bytes": 4000})
    add_run(tmp_path, "seeker", FAST)
    with opened(browser, report(tmp_path, per_worker=True)) as page:
        expect(page.locator(".answer")).to_contain_text(["a budget of 2.00 kB per worker", "No run is uncompressed"])


def test_labels_stay_text(browser, tmp_path):
    for up, label in enumerate(AWKWARD_LABELS):
        add_run(tmp_path, label, [1, 1e-4], up=1 + up, problem={"name": "<i>p</i>"})
    shown = [label.replace("$x_1^2$", "x₁²") for label in AWKWARD_LABELS]
    with opened(browser, report(tmp_path)) as page:
        expect(page.locator("table.ranking td.run span")).to_have_text(shown)
        expect(page.locator(".legend .runs button")).to_have_text(shown)
        page.locator(".bars .mark-rect.role-mark path").first.hover()
        expect(page.locator("#vg-tooltip-element")).to_contain_text(AWKWARD_LABELS[0])
        expect(page.locator("img, i")).to_have_count(0)


def test_degenerate_histories_are_drawn(browser, tmp_path):
    nan, inf = float("nan"), float("inf")
    for run, gaps in enumerate([[0.0], [1, nan], [inf], [1e-320, 1e300], [1, -1e-17]]):
        for seed in range(2):
            status = "reached" if gaps[-1] < inf else "diverged"
            add_run(tmp_path, f"m{run},seed={seed}", gaps, status=status, columns={"constraint": gaps})
    with opened(browser, report(tmp_path)) as page:
        expect(page.locator("figure svg.marks")).to_have_count(7)
        assert "NaN" not in page.locator(".lines").inner_html()


def test_where_simulated_time_went_is_drawn_in_its_own_section(browser, tmp_path):
    add_timed(tmp_path, "quick", FAST, [0, 2, 4])
    with opened(browser, fedsim.write_report(tmp_path, figures=())) as page:
        expect(page.locator(".timing")).to_contain_text("waiting")
        expect(page.locator(".lines svg").first).to_contain_text("simulated seconds")
