import pytest

import kneekit
from tests.series import write_series
from tests.support import rows_of, write_rows

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def hostile_page(tmp_path):
    with pytest.warns(UserWarning, match="Invalid value"):
        write_series(tmp_path / "data", StudyInstanceUID=HOSTILE, PatientName="Roe^Jane", centre_mm=(0, 0, 0))
    kneekit.build_cache(tmp_path / "data", tmp_path / "cache", recipe="tiny", workers=1)
    kneekit.qc(tmp_path / "cache", tmp_path / "qc.html")
    return tmp_path / "qc.html"


def test_header_text_stays_text_and_no_name_is_shown(hostile_page):
    page = hostile_page.read_text()
    assert "&lt;img src=x" in page and HOSTILE not in page and "Roe^Jane" not in page and "side-unknown" in page


def test_a_knee_on_the_wrong_side_is_the_most_in_doubt(corpus, tmp_path):
    kneekit.scan(corpus, tmp_path / "series.csv", workers=1)
    row = rows_of(tmp_path / "series.csv")[40]
    wrong = write_rows(tmp_path / "wrong.csv", [row | {"side": {"L": "R", "R": "L"}[row["side"]]}])
    kneekit.build_cache(corpus, tmp_path / "cache", recipe="tiny", corrections=wrong, workers=1)
    first, second, *_ = kneekit.qc(tmp_path / "cache", tmp_path / "qc.html", sheets=0)
    assert (first.uid, first.reasons, second.reasons) == (
        row["StudyInstanceUID"],
        ["looks more like the others when mirrored"],
        [],
    )


def test_a_named_study_is_shown(cache_dir, cli, tmp_path):
    uid = list(kneekit.open_cache(cache_dir))[7]
    cli("qc", cache_dir, "--out", tmp_path / "qc.html", "--study", uid)
    page = (tmp_path / "qc.html").read_text()
    assert f"<h3>{uid}</h3>" in page and page.count("<img") == 3
    assert "has no study 9.9" in cli("qc", cache_dir, "--out", tmp_path / "qc.html", "--study", "9.9", status=1).stderr


@pytest.mark.slow
def test_the_page_in_a_browser(hostile_page, open_in_browser):
    page = open_in_browser(hostile_page)
    assert page.locator("h3").all_inner_texts() == [HOSTILE]
    assert page.locator("img").count() == 3
