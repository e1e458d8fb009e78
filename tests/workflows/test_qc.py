import shutil

import pytest

import kneekit
from tests.series import write_series
from tests.support import MICRO, contents, rows_of, write_rows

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


@pytest.mark.slow
def test_a_sound_cache_says_first_that_nothing_is_in_doubt_and_names_no_study(cache_dir, tmp_path):
    doubts = kneekit.qc(cache_dir, tmp_path / "qc.html")
    page = (tmp_path / "qc.html").read_text()
    assert "</h1>\n<p>0 of 30 studies in doubt." in page and "--study UID" in page
    assert not any(doubt.reasons or doubt.uid in page for doubt in doubts)


@pytest.mark.slow
def test_a_failed_study_is_named_until_it_is_cached_or_leaves_the_data(own_corpus, cli, tmp_path):
    def build(**options):
        kneekit.build_cache(
            own_corpus, tmp_path / "cache", split="test", recipe="tiny", overrides=MICRO, workers=1, **options
        )
        return [notice.where for notice in kneekit.open_cache(tmp_path / "cache").failures]

    mended, dropped, sound, *_ = sorted((own_corpus / "test_series").iterdir())
    for folder in (mended, dropped):
        folder.rename(tmp_path / folder.name)
        folder.mkdir()
        (folder / "Roe_Jane.dcm").touch()
    assert build() == build(only=[sound.name]) == [mended.name, dropped.name]
    assert not any(b"Roe_Jane" in content for content in contents(tmp_path / "cache").values())
    said = cli("qc", tmp_path / "cache", "--out", tmp_path / "qc.html").stderr
    page = (tmp_path / "qc.html").read_text()
    assert "2 more failed" in page and f"<td>{dropped.name}</td><td>none of its 1 files" in page and mended.name in said
    assert "Those that failed are listed above" in page and "nothing to" not in page

    shutil.copytree(tmp_path / mended.name, mended, dirs_exist_ok=True)
    rows = rows_of(own_corpus / "test.csv")
    write_rows(own_corpus / "test.csv", [row for row in rows if row["StudyInstanceUID"] != dropped.name])
    assert build() == []


@pytest.mark.slow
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


def test_a_negative_number_of_sheets_is_refused(cache_dir, tmp_path):
    with pytest.raises(kneekit.KneekitError, match="contact sheets"):
        kneekit.qc(cache_dir, tmp_path / "qc.html", sheets=-1)
