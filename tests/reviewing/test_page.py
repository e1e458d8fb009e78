import base64
import json
import re
import stat

import cv2
import numpy as np
import pandas as pd
import pytest

import kneekit
import lab
from kneekit.errors import KneekitError
from kneekit.progress import no_progress
from kneekit.reviewing.slices import page_pictures
from tests.support import codes, rows_of

MARKUP = "</script><img src=x onerror=alert(1)> {{ 7 }} <!-- 🦵"


def data_of(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page.read_text())[1])


def decoded(picture):
    return cv2.imdecode(np.frombuffer(base64.b64decode(picture), np.uint8), cv2.IMREAD_GRAYSCALE)


def test_the_page_holds_only_the_queued_reports_as_text_and_is_private(flipped, tmp_path):
    case, page = flipped(20, ["ACL"]), tmp_path / "review.html"
    reports = pd.DataFrame({"Report": [f"{MARKUP} Number {uid}. The ACL is torn." for uid in case.uids]}, case.uids)
    for _ in ("written", "replaced"):
        queue = kneekit.review(case.labels, case.model, page, studies=reports, findings="ACL", limit=3)
    text = page.read_text()
    assert stat.S_IMODE(page.stat().st_mode) == 0o600 and "default-src 'none'" in text and "<img" not in text
    assert re.findall(r"Number ([\d.]+)\. ", text) == queue.uids
    passages = data_of(page)["cells"][0]["report"]
    assert "".join(piece for piece, _ in passages) == reports.Report[queue.uids[0]]
    assert [(piece.count("ACL is torn"), mark) for piece, mark in passages if mark] == [(1, "present")]


def test_a_blind_page_is_the_same_file_whatever_the_scores(flipped, tmp_path):
    case = flipped(20)
    reports = pd.DataFrame({"Report": "The ACL is torn."}, case.uids)
    pages = [tmp_path / folder / "blind.html" for folder in "ab"]
    for page, labels, model in zip(pages, (case.labels, case.truth), (case.model, 1 - case.model), strict=True):
        kneekit.review(labels, model, page, studies=reports, blind=True)
    assert pages[0].read_bytes() == pages[1].read_bytes()
    assert all(cell["report"] == [["The ACL is torn.", ""]] for cell in data_of(pages[0])["cells"])


def test_the_page_says_what_a_yes_means_for_your_own_findings(tmp_path):
    own, page = tmp_path / "mine.toml", tmp_path / "blind.html"
    own.write_text('[findings.PCL]\ndefinition = "any tear."\n[findings.Effusion]\n')
    kneekit.review(pd.DataFrame({"StudyInstanceUID": ["a"]}), out=page, blind=True, definitions=own)
    assert data_of(page)["definitions"] == [["PCL", "any tear."], ["Effusion", "moderate or large."]]


def test_a_right_knee_is_shown_as_it_was_scanned_and_its_edges_say_so(cache_dir):
    cache = kneekit.open_cache(cache_dir)
    pictures, notices = page_pictures(cache, [*cache, "absent"], 1e9, no_progress)
    assert codes(notices) == ["uncached-study"]
    for side, left_edge, step in ((kneekit.Side.LEFT, "medial", 1), (kneekit.Side.RIGHT, "lateral", -1)):
        uid = next(uid for uid in cache if cache.facts(uid).side is side)
        coronal = next(series for series in pictures[uid]["series"] if series["plane"] == "Coronal")
        shown, cached = np.array(list(map(decoded, coronal["slices"])), int), cache[uid].pixels[coronal["name"]]
        assert coronal["edges"][3] == left_edge
        assert np.abs(shown - cached[:, :, ::step]).mean() < np.abs(shown - cached[:, :, ::-step]).mean() / 2


def test_pictures_shrink_to_the_limit_with_no_slice_left_out(cache_dir):
    cache = kneekit.open_cache(cache_dir)

    def pictures_within(limit):
        pictures, notices = page_pictures(cache, list(cache), limit, no_progress)
        return [series["slices"] for study in pictures.values() for series in study["series"]], notices

    limit = 0.95 * len("".join(map("".join, pictures_within(1e9)[0])))
    series, _ = pictures_within(limit)
    assert len("".join(map("".join, series))) <= limit and set(map(len, series)) == {5}
    with pytest.raises(KneekitError, match="Lower --limit"):
        pictures_within(1000)


def exported(page, key, folder):
    with page.expect_download() as download:
        page.keyboard.press(key)
    download.value.save_as(folder / download.value.suggested_filename)
    return folder / download.value.suggested_filename


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


@pytest.mark.slow
def test_500_cells_are_answered_by_keyboard_and_come_back_as_labels(flipped, corpus, tmp_path, open_in_browser):
    kneekit.build_cache(corpus, tmp_path / "cache", recipe="tiny", overrides=["image.size=128"], workers=1)
    reports = pd.read_csv(corpus / "train.csv", usecols=["StudyInstanceUID", "Report"])
    reports = pd.concat([reports, reports.head(20).assign(StudyInstanceUID=[f"=1+{n}" for n in range(20)])])
    reports["Report"] = MARKUP + "\n" + reports.Report
    case, path = flipped(uids=list(reports.StudyInstanceUID)), tmp_path / "review.html"
    options = {"studies": reports, "cache": tmp_path / "cache"}
    cells = kneekit.review(case.labels, case.model, path, **options).cells
    page = open_in_browser(path)
    assert page.inner_text("#count") == "0 of 500 answered" and page.inner_text("#report").startswith(MARKUP)

    press(page, "r")
    page.keyboard.type("@yun")
    press(page, "Enter y n y z u")
    page.reload()
    assert (page.inner_text("#count"), page.inner_text("#place")) == ("3 of 500 answered", "Cell 4")
    press(page, "z u")
    page.keyboard.down("n")
    page.keyboard.down("n")  # held down
    page.keyboard.up("n")
    assert page.inner_text("#count") == "4 of 500 answered"

    while page.inner_text("#study").startswith("="):
        press(page, "ArrowRight")
    seen = {page.get_attribute("#picture img", "src")}
    for key in ("1", "2", "ArrowDown", "3"):
        press(page, key)
        seen.add(page.get_attribute("#picture img", "src"))
    assert len(seen) >= 4 and re.match(r"(Left|Right) knee · Axial · slice \d+ of", page.inner_text("#caption"))

    press(page, "n " * 496)
    assert page.is_visible("#finished") and page.is_hidden("#unsaved")
    fixes = exported(page, "e", tmp_path)
    assert not re.search(r'(^|,)"?[=@]', fixes.read_text(), re.MULTILINE)
    labels = kneekit.labels(reports, corrections=fixes)
    first = list(cells.iloc[:3, :2].itertuples(index=False, name=None))
    assert [labels.decided_by().at[cell] for cell in first] == ["reviewer: @yun", "reviewer: @yun", "lexicon"]
    assert [labels.scores.at[cell] for cell in first[:2]] == [1, 0] and labels.edited.to_numpy().sum() == 499

    kneekit.review(case.labels, case.model**2, path)
    page.reload()
    assert page.inner_text("#count") == "0 of 500 answered" and page.is_hidden("#viewer")


@pytest.mark.slow
def test_a_blind_page_fills_a_worklist_without_storage(flipped, tmp_path, open_in_browser):
    case, worklist, path = flipped(200, kneekit.FINDINGS[:2]), tmp_path / "worklist.csv", tmp_path / "blind.html"
    tables, truth = [case.labels, case.model], case.truth.head(100)
    lab.plan(tables, truth, worklist, budget=80)
    kneekit.review(worklist, out=path, blind=True)
    page = open_in_browser(path)
    page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw new Error('denied'); }})")
    page.reload()
    assert page.is_visible("#unsaved") and page.locator("#scores").count() == 0
    rows = rows_of(worklist)
    press(page, " ".join("ny"[int(case.truth.at[row["StudyInstanceUID"], row["finding"]])] for row in rows[:-2]) + " u")
    assert lab.compare(tables, truth, worklist=exported(page, "e", tmp_path)).worklist_cells == 78


@pytest.mark.slow
def test_a_blind_page_exports_a_truth_table(tmp_path, open_in_browser):
    studies, path = pd.DataFrame({"Case": ["007", "a,b"]}), tmp_path / "test.html"
    first, second = kneekit.review(studies, out=path, blind=True, id_column="Case", findings=["PCL", "ACL"]).uids
    page = open_in_browser(path)
    press(page, "y n u y")
    truth = kneekit.read_labels(exported(page, "t", tmp_path), id_column="Case", findings=["PCL", "ACL"]).scores
    assert truth.fillna(-1).T.to_dict("list") == {first: [1, 0], second: [-1, 1]}
