import numpy as np
import pytest

import lab

MODEL_PIXELS = "[...[...document.querySelectorAll('canvas')].at(-1).getContext('2d').getImageData(0, 0, 48, 48).data]"


@pytest.mark.slow
def test_the_page_is_seeded_and_names_no_other_file(tmp_path):
    pages = [lab.explore(tmp_path / name, lams=[0.3], steps=25, workers=1) for name in ("a.html", "b.html")]
    assert [(page.path.name, page.runs) for page in pages] == [("a.html", 9), ("b.html", 9)]
    page = (tmp_path / "a.html").read_text()
    assert page == (tmp_path / "b.html").read_text()
    assert not any(reference in page for reference in ("http:", "https:", " src=", " href=", "@import"))


@pytest.mark.slow
def test_the_page_shows_what_the_library_computed(tmp_path, cli, open_in_browser):
    from playwright.sync_api import expect

    cli("lab", "explore", "--out", tmp_path / "page.html", "--lam=0", "--lam=0.55", "--steps=500", "--workers=1")
    page, errors = open_in_browser(tmp_path / "page.html"), []
    page.on("pageerror", lambda error: errors.append(error))

    expect(page.locator("#pixel-result")).to_have_text("Lowest trace 0.00, at s = 0.20")
    page.select_option("#constraint", "row")
    expect(page.locator("#pixel-result")).to_have_text("Lowest trace 1.00, at any s")
    page.select_option("#constraint", "column")
    page.fill("#t", "6")
    expect(page.locator("#pixel-result")).to_have_text("Lowest trace 1.20, as s approaches 0")

    expect(page.locator("#toy-result")).to_contain_text("Dice 0.786")
    for preset, lam, start, record in [("sloppy", 0.55, "identity", 4), ("blank", 0.0, "warmup", 20)]:
        run = lab.train_toy(preset, lam=lam, start=start, steps=500)
        for name, value in {"preset": preset, "lam": lam, "start": start}.items():
            page.select_option(f"#{name}", str(value))
        page.fill("#step", str(record))
        expect(page.locator("#toy-result")).to_have_text(f"Dice {run.dice_curve[record]:.3f} at step {25 * record}")
        red, _, blue, _ = np.reshape(page.evaluate(MODEL_PIXELS), (-1, 4)).T
        assert np.array_equal(abs(red - blue) > 30, run.model.probabilities_[record] > 0.5)  # blue or orange

    page.select_option("#preset", "sloppy")
    page.select_option("#lam", "0.55")
    page.select_option("#start", "identity")
    page.click("#play")
    expect(page.locator("#play")).to_have_text("Play")
    expect(page.locator("#toy-result")).to_have_text("Dice 0.001 at step 500: the run has swapped")

    expect(page.locator("#trace-value")).to_have_text("1.70")
    page.click("#swap")
    expect(page.locator("#trace-value")).to_have_text("0.30")
    expect(page.locator("#hsic-value")).to_have_text("0.1225")
    assert errors == []
