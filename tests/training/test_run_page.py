"""A run's one out-of-fold score, and the page about it."""

import html
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

import kneekit
from kneekit.files.seals import is_sealed
from kneekit.findings import FINDINGS
from kneekit.notices import Code
from kneekit.packages.manifest import read_members
from kneekit.packages.runs import runs_folder
from kneekit.plots.charts import ChartAxis, ChartLine, LineChart
from kneekit.plots.results import roc_charts
from kneekit.training import page as run_page
from tests.support import codes, flags

QUICK = ["train.folds=3", "train.epochs=1"]


def rows_on(page):
    """The cells of every table's rows, as a reader sees them."""
    rows = re.findall(r"<tr>(.*?)</tr>", page.read_text(encoding="utf-8"))
    return [[html.unescape(cell) for cell in re.findall(r"<td>(.*?)</td>", row)] for row in rows]


def text_of(page):
    return html.unescape(page.read_text(encoding="utf-8"))


@pytest.fixture
def train(corpus, cache_dir, tmp_path):
    def run(*overrides, **options):
        options = {"labels": corpus / "truth.csv", "device": "cpu"} | options
        return kneekit.train(cache_dir, tmp_path / "package", overrides=[*QUICK, *overrides], **options)

    return run


@pytest.fixture(scope="module")
def crossed(corpus, cache_dir, tmp_path_factory):
    """All folds, on labels that are wrong for three studies, lack two, and have the five test studies to spare."""
    folder = tmp_path_factory.mktemp("crossed")
    labels = pd.read_csv(corpus / "truth.csv", index_col=0)
    labels.iloc[:3] = 1 - labels.iloc[:3]
    labels.drop(labels.index[20:22]).to_csv(folder / "mine.csv")
    tables = {"labels": folder / "mine.csv", "studies": corpus / "train.csv"}
    return folder, labels, kneekit.train(cache_dir, folder / "package", fold="all", overrides=QUICK, **tables)


def test_the_one_score_pools_the_folds_and_is_against_the_labels(crossed, corpus):
    folder, labels, result = crossed
    predicted = pd.read_csv(folder / "package.runs" / "oof.csv", index_col=0)
    expected = {name: roc_auc_score(labels.loc[predicted.index, name], predicted[name]) for name in FINDINGS}
    pooled = result.out_of_fold
    assert (pooled.card.studies, pooled.folds, pooled.annotated.studies) == (28, (0, 1, 2), 15)
    assert pooled.card.auc == pytest.approx(expected)
    assert pooled.macro_auc == pytest.approx(np.mean(list(expected.values())))
    assert pooled.mean_of_folds == pytest.approx(np.mean([each.member.holdout_auc for each in result.trained]))
    evaluated = kneekit.evaluate(folder / "package", corpus / "train.csv").card
    assert pooled.annotated.auc == pytest.approx(evaluated.auc)
    assert pooled.annotated.macro.interval == pytest.approx(evaluated.macro.interval)
    shown = [row[:2] for row in rows_on(result.page)]
    assert all([name, f"{auc:.3f}"] in shown for name, auc in expected.items())
    assert "Measured against the training labels (label table 1)" in text_of(result.page)


def test_the_page_says_what_was_run_and_on_which_studies(crossed):
    folder, labels, result = crossed
    rows = rows_on(result.page)
    assert result.page == folder / "package.runs" / "report.html"
    assert ["Recipe", "tiny"] in rows and ["train.folds", "3", "5"] in rows and ["image.size", "32", "64"] in rows
    assert not any(row[:1] == ["train.head_rate"] for row in rows)
    assert ["Trained by", f"kneekit {kneekit.__version__}"] in rows and [
        "label table 1",
        "you or another tool",
        "28",
    ] in rows
    counts = {row[0]: row[1:] for row in rows if len(row) == 4}
    assert [counts[name][0] for name in ("In the cache", "Used", "Left out", "Not in the cache")] == [
        "30",
        "28",
        "2",
        "5",
    ]
    assert counts["Left out"][1:] == ["has no label, and is left out", ", ".join(sorted(labels.index[20:22]))]
    assert sum(int(row[1]) for row in rows if row[:1] in (["0"], ["1"], ["2"])) == 28
    assert text_of(result.page).count("<circle") == 6  # the kept epoch of three members, in two charts
    assert str(folder) not in text_of(result.page) and not list((folder / "package").rglob("*.html"))


def test_the_command_gives_the_score_in_words_and_as_json(crossed, corpus, cache_dir, cli):
    folder, _, result = crossed
    tables = ["--labels", folder / "mine.csv", "--studies", corpus / "train.csv"]
    arguments = ["train", cache_dir, "--out", folder / "package", "--fold", "all", *tables, *flags(QUICK)]
    said = cli(*arguments)
    assert f"Out-of-fold macro AUC {result.out_of_fold.macro_auc:.3f} (95% interval" in said.stdout
    assert "on 28 studies in all 3 folds" in said.stdout and str(result.page) in said.stderr
    printed = json.loads(cli(*arguments, "--json").stdout)
    assert printed["out_of_fold"]["auc"] == result.out_of_fold.card.auc and printed["page"] == str(result.page)
    assert printed["out_of_fold"]["folds"] == [member["fold"] for member in printed["members"]] == [0, 1, 2]


@pytest.mark.slow
def test_folds_of_separate_commands_add_up_and_other_runs_stay_apart(train, tmp_path):
    first = train(fold=0)
    other = train("train.seed=1", fold=1)
    second = train(fold=2)
    assert [each.out_of_fold.folds for each in (first, other, second)] == [(0,), (1,), (0, 2)]
    assert first.run.name == second.run.name != other.run.name and "2 of 3 folds" in text_of(second.page)
    refit = train(fold="none")
    assert refit.out_of_fold is None and refit.as_json()["out_of_fold"] is None
    assert "There is no held-out score: with --fold none" in text_of(refit.page)
    assert "Training loss" in text_of(refit.page) and "95% interval" not in text_of(refit.page)
    kept = {each.run.name for each in (second, other, refit)}
    assert {path.name.removesuffix(".report.html") for path in tmp_path.glob("package.runs/*.report.html")} == kept


def test_given_folds_and_their_test_set_are_counted(train, cache_dir):
    uids = list(kneekit.open_cache(cache_dir))
    folds = pd.DataFrame({"StudyInstanceUID": uids[:29], "fold": ["train"] * 15 + ["val"] * 10 + ["test"] * 4})
    result = train(folds=folds, fold="all")
    rows = [row[:3] for row in rows_on(result.page)]
    assert "on 10 studies in the one fold" in text_of(result.page) and ["never held out", "15"] in rows
    assert ["Left out", "4", "is in the test set, and is not read"] in rows
    assert sum(int(row[1]) for row in rows if row[:1] in (["Left out"], ["Used"])) == len(uids)


@pytest.mark.slow
def test_a_fold_trained_on_other_labels_is_no_part_of_the_run(train, crossed):
    train(fold=0)
    assert train(fold=1, labels=crossed[0] / "mine.csv").out_of_fold.folds == (1,)


def test_labels_that_a_model_taught_give_no_score(train, crossed):
    result = train(labels=crossed[0] / "package.runs" / "oof.csv")
    assert result.out_of_fold is None and "predictions of models that saw" in text_of(result.page)


def test_a_changed_table_or_log_is_left_out_and_said(train, tmp_path):
    member = train(fold=0).trained[0].member
    (tmp_path / "package.runs" / member.oof_file).write_text("mine")
    (tmp_path / "package.runs" / member.metrics_file).unlink()
    result = train(fold=1)
    assert result.out_of_fold.folds == (1,) and Code.PARTIAL_INPUT in codes(result.notices)
    assert "its log is gone or changed" in text_of(result.page)


@pytest.mark.slow
def test_a_page_that_fails_loses_no_member_and_leaves_no_stale_page(train, tmp_path, monkeypatch):
    latest = train(fold=0).page
    with monkeypatch.context() as patch:
        patch.setattr(run_page, "learning_charts", lambda curves: 1 / 0)
        failed = train(fold=1)
    assert failed.page is None and not latest.exists() and Code.NO_PAGE in codes(failed.notices)
    assert failed.out_of_fold.folds == (0, 1) and len(read_members(tmp_path / "package")) == 2
    again = train(fold=1)
    assert again.trained[0].already_there and again.page.is_file()


def test_a_page_that_the_user_changed_is_kept(train):
    train().page.write_text("mine")
    result = train()
    assert result.page.with_name("report.html.earlier").read_text() == "mine"
    assert Code.SET_ASIDE in codes(result.notices) and is_sealed(result.page.read_bytes())


@pytest.mark.slow
def test_a_slow_fold_cannot_put_its_older_page_over_a_newer_one(train, tmp_path, monkeypatch):
    drawing, other_is_trained, render = threading.Event(), threading.Event(), run_page.render_page

    def slow_at_first(*arguments):
        if not drawing.is_set():
            drawing.set()
            other_is_trained.wait(timeout=1.5)  # the lock keeps the other fold from finishing, so this times out
        return render(*arguments)

    monkeypatch.setattr(run_page, "render_page", slow_at_first)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(train, fold=0)
        assert drawing.wait(timeout=120)
        result = train(fold=1)
        other_is_trained.set()
        assert slow.result().out_of_fold.folds == (0,)
    assert "2 of 3 folds" in text_of(result.page) and is_sealed(result.page.read_bytes())
    assert not list(runs_folder(tmp_path / "package").glob("*.earlier*"))


def test_a_findings_name_stays_text(train, corpus):
    name = '<img src="x">{{ 1 }}'
    labels = pd.read_csv(corpus / "truth.csv").rename(columns={"ACL": name})
    page = train(labels=labels, findings=[name]).page
    assert "<img" not in page.read_text(encoding="utf-8") and name in [row[0] for row in rows_on(page) if row]


@pytest.mark.parametrize(("low", "high"), [(0.5, 0.5), (0, 0), (-3.2, 1e4), (0.6931, 0.6932), (0.12, 0.98)])
def test_an_axis_covers_its_values_with_a_few_ticks(low, high):
    axis = ChartAxis.covering(low, high, 0.001)
    assert 2 <= len(axis.ticks) <= 7 and -1e-9 <= axis.share(low) <= axis.share(high) <= 1 + 1e-9


def test_a_roc_curve_is_scikit_learns_with_ties_and_blanks():
    rng = np.random.default_rng(0)
    scores, truth = (pd.DataFrame({"A": rng.integers(6, size=40) / 5, "B": 0.0}) for _ in range(2))
    truth.loc[:4, "A"] = np.nan
    (chart,) = roc_charts(scores, truth[::-1])
    expected = roc_curve(truth["A"][5:] > 0.5, scores["A"][5:], drop_intermediate=False)[:2]
    assert np.allclose(chart.lines[-1].points, np.transpose(expected))


def test_a_line_lies_where_its_values_say_and_breaks_at_a_gap():
    line = ChartLine([(0, 0), (1, 0.5), (2, None), (4, 1)], marked=1)
    chart = LineChart("", ChartAxis((0, 4)), ChartAxis((0, 1)), [line], width=400, height=100)
    assert (chart.path(line), chart.rings(line)) == ("M0 100 100 50h0M400 0h0", [(100, 50)])


@pytest.mark.slow
def test_the_page_opens_offline_and_fits_a_phone(crossed, open_in_browser):
    page = open_in_browser(crossed[2].page)
    assert page.locator("svg").count() == len(FINDINGS) + 2
