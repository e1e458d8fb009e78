"""The explorer page, in Chromium. All tests share one file and one tab, which each of them finds at its defaults."""

import re
import shutil
from functools import cache
from itertools import product

import numpy as np
import pytest

import lab
from lab.confusion import binary_dependence
from lab.explorer import recording
from lab.explorer.page import T_VALUES
from lab.explorer.pixel import CONSTRAINTS, band, trace_on_band

pytestmark = pytest.mark.slow

STEPS = 4260  # past the swap, and no multiple of the 25 steps between records
SCREENS = {"laptop": {"width": 1366, "height": 768}, "phone": {"width": 375, "height": 667}}
trained = cache(lab.train_toy)

SET = """settings => Object.entries(settings).forEach(([id, value]) => {
    document.getElementById(id).value = value;
    document.getElementById(id).dispatchEvent(new Event("input", {bubbles: true}));
})"""
EVERYTHING_SHOWN = """() => ({
    controls: [...document.querySelectorAll("input, select")].map(control => control.value),
    text: [...document.querySelectorAll(".panel, #history")].map(part => part.textContent),
    pictures: [...document.querySelectorAll("[role=img]")].map(picture => picture.ariaLabel),
    model: [...document.querySelectorAll("canvas")].at(-1).toDataURL(),
})"""
OUT_OF_VIEW = """part => [...document.querySelectorAll(`#${part} .view :is([role=img], input, select, .result)`)]
    .filter(element => {
        const box = element.getBoundingClientRect();
        return box.top < -1 || box.left < 0 || box.bottom > innerHeight + 1 || box.right > innerWidth || !box.height;
    }).map(element => element.id || element.tagName)"""
OVERLAPPING_LABELS = """() => [...document.querySelectorAll("svg")].flatMap(svg => {
    const labels = [...svg.querySelectorAll("text")].map(text => [text.textContent, text.getBoundingClientRect()]);
    const touch = (a, b) => a.left < b.right && b.left < a.right && a.top + 3 < b.bottom && b.top + 3 < a.bottom;
    return labels.flatMap(([one, a], i) => labels.slice(0, i).flatMap(([two, b]) => touch(a, b) ? [[one, two]] : []));
})"""


def run_of(preset, lam, start):
    return trained(preset, lam=lam, start=start, steps=STEPS, seed=11)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recording, "train_toy", trained)  # so that the tests need not train again
        return lab.explore(tmp_path_factory.mktemp("page") / "page.html", lams=[0, 0.55], steps=STEPS, workers=1).path


@pytest.fixture(scope="module")
def tab():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()


@pytest.fixture
def page(tab, file):
    """Fails a test in which the page raises an error, logs anything, or asks for anything but a page."""
    events = []
    listeners = {
        "pageerror": lambda error: events.append(error),
        "console": lambda message: events.append(message),
        "request": lambda request: request.is_navigation_request() or events.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size(SCREENS["laptop"])
    tab.goto(file.as_uri())
    yield settled(tab)
    # Nothing may save the settings again, so the player is stopped, and a pending resize is let through.
    tab.evaluate("pause(), new Promise(requestAnimationFrame).then(() => sessionStorage.clear())")
    tab.goto("about:blank")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert events == []


def settled(page):
    page.wait_for_selector("canvas[aria-busy=false]")
    return page


def choose(page, **settings):
    page.evaluate(SET, settings)
    settled(page)


def text(page, selector):
    return " ".join(page.text_content(selector).split())


def numbers(page, selector):
    cells = " ".join(page.locator(selector).all_text_contents()).replace("−", "-")
    return [float(number.replace(",", "")) for number in re.findall(r"-?\d(?:,?\d)*(?:\.\d+)?", cells)]


def printed(values, places=2):
    return pytest.approx(np.ravel(values), abs=0.501 * 10**-places)


def test_the_page_is_seeded_and_names_no_other_file(tmp_path, cli):
    written = lab.explore(tmp_path / "a.html", lams=[0.3], steps=25, workers=1)
    assert (written.path.name, written.runs) == ("a.html", 9)
    cli("lab", "explore", "--out", tmp_path / "b.html", "--lam=0.3", "--steps=25", "--workers=1")
    page = written.path.read_bytes()
    assert page == (tmp_path / "b.html").read_bytes()
    assert not any(reference in page for reference in (b"http:", b"https:", b" src=", b" href=", b"@import", b"url("))


def test_the_terms_are_defined(page):
    terms = {term.lower() for term in page.locator("dfn").all_text_contents()}
    assert terms >= {"confusion matrix", "trace", "row dominance", "column dominance", "level set", "dice", "hsic"}
    assert terms >= set(page.locator("#preset option, #start option").all_text_contents())


def test_the_scripts_band_is_the_librarys(page):
    s = np.arange(1, 101) / 100
    cases = list(product(T_VALUES, CONSTRAINTS))
    found = page.evaluate("([cases, all]) => cases.map(([t, c]) => all.map(s => band(t, s, c)))", [cases, s.tolist()])
    assert np.allclose(found, [np.transpose(band(t, s, constraint)) for t, constraint in cases])


@pytest.mark.parametrize("t", [0.3, 0.8])
def test_the_level_sets_are_drawn_where_the_trace_has_their_value(page, t):
    choose(page, t=t)
    lines = page.evaluate("""[...document.querySelectorAll("#band polyline.level")].map(line => {
        const { left, right, top, bottom } = bandChart;
        const points = [...line.points].map(p => [(p.x - left) / (right - left), (bottom - p.y) / (bottom - top)]);
        return [+line.dataset.trace, points.slice(1)];
    })""")
    assert len(lines) == 7
    for level, points in lines:
        assert trace_on_band(t, *np.transpose(points)) == pytest.approx(level, abs=1e-3)
    assert {"tr 0.75", "tr 1", "tr 1.25"} <= set(page.locator("#band text").all_text_contents())


def test_the_pixels_matrices_are_the_librarys(page):
    for t, constraint, expected in [
        (0.8, "none", "0.00, at s = 0.20"),
        (0.8, "row", "1.00, at any s"),
        (0.8, "column", "1.30, at s = 1.00"),
        (0.3, "column", "1.20, as s approaches 0"),
    ]:
        choose(page, t=t, constraint=constraint)
        best = lab.pixel_minimum(t, constraint=constraint)
        assert text(page, "#pixel-result") == f"Lowest trace {expected}"
        assert numbers(page, "#lowest-matrix td") == printed(lab.Rates(best.fpr, best.fnr).matrix)

    choose(page, t=0.8, s=0.8, b=0.4)
    assert np.reshape(numbers(page, "#own-matrix td"), (2, 2)) @ [0.2, 0.8] == pytest.approx([0.2, 0.8])
    assert text(page, "#own-result") == "Trace 1.50, a perfect fit"
    choose(page, b=0.8)
    assert text(page, "#own-result") == "Trace 1.00, but breaks column dominance"
    choose(page, s=0.5, b=0)
    assert (text(page, "#own-result"), numbers(page, "#own-matrix td")) == ("No fit: it would need a = −0.600", [])
    page.click("#band", position=page.evaluate("({x: bandChart.x(0.75), y: bandChart.y(0.25)})"))
    assert numbers(page, "#s-value, #b-value") == pytest.approx([0.75, 0.25], abs=0.011)


def test_the_scripts_dependence_is_the_librarys(page):
    cases = list(product([0, 0.1, 0.55, 1], [0, 0.2, 0.45, 1], [0, 0.1, 0.5, 1]))
    for (fpr, fnr, prevalence), found in zip(
        cases, page.evaluate("cases => cases.map(each => dependence(...each))", cases), strict=True
    ):
        expected = binary_dependence(lab.Rates(fpr, fnr), prevalence)
        for name in ("matrix", "covariance", "trace", "hsic"):
            assert np.allclose(found[name], getattr(expected, name))

    assert numbers(page, "#trace-value, #hsic-value, #link-value") == [1.7, 0.1225, 1.7]
    page.click("#swap")
    swapped = binary_dependence(lab.Rates(0.9, 0.8), 0.5)
    assert numbers(page, "#trace-value, #hsic-value, #link-value") == [0.3, 0.1225, 0.3]
    assert numbers(page, "#hsic-matrix td, #covariance td") == printed([swapped.matrix, swapped.covariance], 3)


@pytest.mark.parametrize(
    ("preset", "lam", "start", "record"), [("sloppy", 0.55, "identity", 4), ("blank", 0.0, "warmup", 171)]
)
def test_a_run_is_shown_as_the_library_trained_it(page, preset, lam, start, record):
    run = run_of(preset, lam, start)
    steps, rates = run.model.steps_, run.model.rates_[record]
    choose(page, preset=preset, lam=str(lam), start=start, step=25 * record)
    dice, trace = run.dice_curve[record], run.trace_curve[record]
    assert text(page, "#toy-result") == f"Step {steps[record]:,}: Dice {dice:.3f}, sum of traces {trace:.2f}."
    rows = [
        [*learned, 2 - learned.sum(), true.fpr, true.fnr, np.trace(true.matrix)]
        for learned, true in zip(rates, run.scene.annotators, strict=True)
    ]
    assert numbers(page, "#rates td") == printed([*np.ravel(rows), *np.sum(rows, 0)[[2, 5]]])

    masks = [run.scene.truth, *run.scene.labels, run.scene.majority, run.scene.weighted_vote]
    masks.append(run.model.probabilities_[record] > 0.5)
    for canvas, mask in zip(page.locator("canvas").all(), masks, strict=True):
        pixels = canvas.evaluate("canvas => canvas.getContext('2d').getImageData(0, 0, 48, 48).data.join()")
        red, _, blue, _ = np.array(pixels.split(","), int).reshape(-1, 4).T
        assert np.array_equal(abs(red - blue) > 30, mask)  # blue or orange
        assert canvas.get_attribute("aria-label").endswith(f"Dice {run.scene.dice(mask):.3f}.")

    listed = (steps % 250 == 0) | (steps == STEPS)
    history = np.reshape(numbers(page, "#history :is(th, td)"), (-1, 6))
    assert history[:, :2].ravel() == printed(np.c_[steps, run.dice_curve][listed], 3)
    assert history[:, 2:].ravel() == printed(np.c_[run.trace_curve, 2 - run.model.rates_.sum(2)][listed])
    endings = [run_of(preset, *each) for each in product([0.0, 0.55], ["warmup", "identity", "uniform"])]
    assert numbers(page, f"#endings-{preset} td:nth-child(4)") == printed([end.summary.dice for end in endings], 3)


def test_each_thing_to_try_shows_what_it_says(page):
    lessons = {  # what the lesson claims, and what the panel shows once its button is pressed
        "fits": ("with a trace of 2", "Trace 2.00, a perfect fit"),
        "none": ("falls to 0.00, at s = 0.20", "Trace 0.00, a perfect fit"),
        "row": ("the lowest trace, 1.00", "Lowest trace 1.00, at any s"),
        "column": ("a trace of 1.30", "Trace 1.30, a perfect fit"),
        "minority": ("tends to 1.20", "Lowest trace 1.20, as s approaches 0"),
        "play": ("the first mask is noise", "Step 0: Dice 0.309"),
        "no-penalty": ("Dice of 0.786. .* the careful one misses 48%", "Dice 0.786, sum of traces 5.52"),
        "blank": ("Dice of 0.572, and the majority scores 0.959", "Step 4,260: Dice 0.572"),
        "peak": ("0.965 at step 2,300, and holds until step 3,775", "Step 2,300: Dice 0.965, sum of traces 2.99"),
        "swap": ("under 0.1 from step 4,000 on, and ends at 0.001", "Dice 0.001, sum of traces 0.18. The run has swap"),
        "starts": ("0.965, at step 75, .* from step 175 on. .* uniform .* by step 25,", "Step 75: Dice 0.965"),
        "equal": ("Dice of 0.932. .* ends at 0.684", "Step 4,260: Dice 0.684"),
        "hsic-swap": ("from 1.70 to 0.30. .* stays at 0.1225", "HSIC 0.1225"),
        "blind": ("floor of 0, but the trace is 1.00", "HSIC 0.0000"),
        "rare": ("stays at 1.70, while HSIC shrinks to 0.0159. .* now 1.25", "HSIC 0.01591 + 2 tr C = 1.25"),
    }
    assert page.locator("ol > li").count() == len(lessons)
    for name, (claim, shown) in lessons.items():
        assert re.search(claim, text(page, f"#try-{name}"))
        page.dispatch_event(f"#try-{name} button", "click")
        assert shown in text(page, f"section:has(#try-{name}) .panel")


@pytest.mark.parametrize(
    ("lam", "steps", "lessons"),
    [(0, 1, ["play", "no-penalty"]), (0.2, 100, ["play"])],
)
def test_a_page_of_other_runs_claims_only_what_they_show(page, tmp_path, lam, steps, lessons):
    page.goto(lab.explore(tmp_path / "short.html", lams=[lam], steps=steps, workers=1).path.as_uri())
    found = settled(page).locator("#training ol > li").evaluate_all("all => all.map(lesson => lesson.id)")
    assert found == [f"try-{name}" for name in lessons]
    assert "NaN" not in page.inner_html("main")


@pytest.mark.parametrize("way", ["back", "reload"])
def test_the_page_is_as_it_was_left_and_still_works(page, tmp_path, way):
    page.select_option("#constraint", "column")
    page.fill("#t", "0.3")
    page.select_option("#preset", "blank")
    page.select_option("#lam", "0.0")
    page.fill("#step", "1000")
    page.click("#swap")
    before = settled(page).evaluate(EVERYTHING_SHOWN)
    if way == "back":
        (tmp_path / "other.html").write_text("<p>Another page")
        page.goto((tmp_path / "other.html").as_uri())
        page.go_back()
    else:
        page.reload()
    assert settled(page).evaluate(EVERYTHING_SHOWN) == before
    page.press("#step", "ArrowRight")
    assert text(page, "#toy-result").startswith(f"Step 1,025: Dice {run_of('blank', 0.0, 'warmup').dice_curve[41]:.3f}")


def test_play_runs_to_the_end_and_the_slider_stops_it(page):
    from playwright.sync_api import expect

    choose(page, step=4200)
    page.click("#play")
    expect(page.locator("#toy-result")).to_contain_text("Step 4,260: Dice 0.001")
    expect(page.locator("#play")).to_have_text("Play")
    page.click("#play")
    assert (text(page, "#play"), page.get_attribute("#toy-result", "aria-live")) == ("Pause", "off")
    page.fill("#step", "4000")
    assert (text(page, "#play"), page.get_attribute("#toy-result", "aria-live")) == ("Play", "polite")


@pytest.mark.parametrize("screen", SCREENS)
def test_the_charts_stay_in_view_while_a_control_is_used(page, screen):
    page.set_viewport_size(SCREENS[screen])
    for part, slider, lesson in [("pixel", "t", "minority"), ("training", "step", "equal"), ("hsic", "fpr", "rare")]:
        for edge in ("start", "end"):
            page.locator(f"#{slider}").evaluate("(slider, block) => slider.scrollIntoView({block})", edge)
            page.press(f"#{slider}", "ArrowLeft")
            assert page.evaluate(OUT_OF_VIEW, part) == []
        page.click(f"#try-{lesson} button")
        assert page.evaluate(OUT_OF_VIEW, part) == []
    page.click("#play")
    assert page.evaluate(OUT_OF_VIEW, "training") == []
    page.evaluate("document.querySelectorAll('details').forEach(table => table.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= SCREENS[screen]["width"]


def test_axes_and_marks_have_labels_that_do_not_collide_on_a_phone(page):
    page.set_viewport_size(SCREENS["phone"])
    cases = [{"t": t, "constraint": constraint} for t, constraint in product(T_VALUES, CONSTRAINTS)]
    cases += [{"preset": preset, "lam": lam} for preset, lam in product(["sloppy", "blank", "equal"], ["0.0", "0.55"])]
    assert page.evaluate(f"cases => cases.flatMap(each => (({SET})(each), ({OVERLAPPING_LABELS})()))", cases) == []
    assert [chart.locator("text.title").count() for chart in page.locator("svg").all()] == [2] * 5
    labels = set(page.locator("svg text").all_text_contents())
    assert labels >= {"lowest trace", "your point", "model", "majority 0.932", "weighted 0.932", "true sum 5.40"}


def test_a_screen_reader_gets_real_values_and_described_charts(page):
    session = page.context.new_cdp_session(page)
    nodes = session.send("Accessibility.getFullAXTree")["nodes"]
    session.detach()
    sliders = {node["name"]["value"]: node["value"]["value"] for node in nodes if node["role"]["value"] == "slider"}
    assert sliders == pytest.approx(
        {"Chance of a yes, t": 0.8, "Your point: s": 0.8, "Your point: b": 0.4, "Step": 2300}
        | {"False-positive rate b": 0.1, "False-negative rate a": 0.2, "Prevalence p": 0.5}
    )
    pictures = [node["name"]["value"] for node in nodes if node["role"]["value"] == "image"]
    assert len(pictures) == 12 and all(re.search(r"\d\.\d\d", description) for description in pictures)
    assert "At step 2,300 it is 0.965" in page.get_attribute("#dice", "aria-label")
    page.press("#step", "End")
    assert page.get_attribute("#step", "aria-valuetext") == "step 4,260 of 4,260"
    assert "At step 4,260 it is 0.001" in page.get_attribute("#dice", "aria-label")
