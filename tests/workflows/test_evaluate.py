import base64
import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics

import kneekit
from kneekit.notices import Code
from kneekit.packages.manifest import uid_hash
from kneekit.tables.sidecar import Sidecar
from tests.support import codes, write_scores

FINDINGS = ["ACL", "Effusion", "Fracture"]


@pytest.fixture
def truth(tmp_path):
    return write_scores(
        tmp_path / "truth.csv", {"a": [1] * 11 + [0], "b": [1] * 11 + [0], "c": 0, "d": 0, "unread": ""}
    )


def test_json_has_the_macro_and_each_finding(truth, cli, tmp_path):
    table = write_scores(tmp_path / "t.csv", {"d": 0.1, "c": 0.6, "b": 0.4, "a": 0.9, "unread": 1})
    result = json.loads(cli("evaluate", table, "--truth", truth, "--json").stdout)
    assert (result["macro_auc"], result["auc"]["ACL"], result["auc"]["Fracture"], result["studies"]) == (
        0.75,
        0.75,
        None,
        4,
    )
    assert result["hanley_mcneil_interval"]["ACL"] == [pytest.approx(0.2085, abs=1e-3), 1]
    assert result["interval"]["ACL"][0] < 0.2085 and result["macro_interval"][0] < 0.75 < result["macro_interval"][1]
    assert "0.750" in cli("evaluate", table, "--truth", truth).stdout


def test_blank_scores_and_missing_rows_are_counted_and_gain_nothing(truth, tmp_path):
    result = kneekit.evaluate(write_scores(tmp_path / "t.csv", {"a": 0.9, "b": "", "c": 0.6}), truth)
    assert result.card.macro_auc == 0.5
    assert set(codes(result.notices)) == {Code.UNSCORED_STUDY, Code.BLANK_SCORE, Code.UNSCORED_FINDING}


def test_blank_truth_can_be_declared_negative(truth, cli, tmp_path):
    table = write_scores(tmp_path / "t.csv", {"a": 0.9, "unread": 0.1})
    assert (
        json.loads(cli("evaluate", table, "--truth", truth, "--blank", 0, "--empty-rows", "fill", "--json").stdout)[
            "macro_auc"
        ]
        == 1
    )


def test_tables_of_different_studies_are_refused(truth, cli, tmp_path):
    assert (
        "same split" in cli("evaluate", write_scores(tmp_path / "t.csv", {"x": 1}), "--truth", truth, status=1).stderr
    )


def test_a_table_by_accession_number_is_sent_to_link(cache_dir, cli, tmp_path):
    scores, sheet = write_scores(tmp_path / "t.csv", {"1.1": 0.9, "1.2": 0.1}), tmp_path / "sheet.csv"
    sheet.write_text("Acc Nr,ACL\nA1,1\nA2,0\n")
    for command in (
        ("evaluate", scores, "--truth", sheet),
        ("review", sheet, "--against", scores, "--out", tmp_path / "queue.csv"),
        ("train", cache_dir, "--labels", sheet, "--out", tmp_path / "package"),
    ):
        said = cli(*command, "--id-column", "Acc Nr", "--finding", "ACL", status=1).stderr
        assert "kneekit link DATA TABLE --id-column 'Acc Nr'" in said and "same split" not in said


def test_a_readers_output_as_the_truth_is_called_out(corpus, tmp_path):
    kneekit.labels(corpus / "train.csv", tmp_path / "labels.csv")
    assert Code.DERIVED_TRUTH in codes(kneekit.evaluate(corpus / "truth.csv", tmp_path / "labels.csv").notices)


@pytest.fixture(scope="module")
def study():
    """A truth with sites and patients, and a good and a poor model's scores."""
    rng, uids = np.random.default_rng(0), pd.Index([f"s{number:03}" for number in range(150)], name="StudyInstanceUID")
    positive = pd.DataFrame(rng.random((150, 3)) < [0.4, 0.25, 0], uids, FINDINGS).astype(int)
    positive.iloc[:3, 2] = 1
    good, poor = (expit(shift * positive + rng.normal(-1.5, 1, positive.shape)).round(2) for shift in (2.5, 0.5))
    return positive.assign(Site=["North", " north", "<b>=South", ""] * 37 + ["North"] * 2), good, poor


def test_json_has_scikit_learns_figures_overall_and_by_subgroup(study, cli, tmp_path):
    truth, scores, _ = study
    truth.to_csv(tmp_path / "truth.csv")
    scores[::-1].to_csv(tmp_path / "t.csv")
    options = ["--truth", tmp_path / "truth.csv", "--threshold", 0.3, "--by", "site"]
    result = json.loads(cli("evaluate", tmp_path / "t.csv", *options, "--json").stdout)
    assert list(result["by"]) == ["<b>=South", "North", "(blank)"]
    for figures, rows in ((result, truth.index), (result["by"]["North"], truth.Site.str.contains("orth"))):
        positive, own = truth.loc[rows, "ACL"], scores.loc[rows, "ACL"]
        expected = {
            "auc": metrics.roc_auc_score(positive, own),
            "average_precision": metrics.average_precision_score(positive, own),
            "brier": metrics.brier_score_loss(positive, own),
            "sensitivity": metrics.recall_score(positive, own > 0.3),
            "specificity": metrics.recall_score(positive, own > 0.3, pos_label=0),
            "ppv": metrics.precision_score(positive, own > 0.3),
            "npv": metrics.precision_score(positive, own > 0.3, pos_label=0),
        }
        assert {key: figures[key]["ACL"] for key in expected} == pytest.approx(expected)
        assert all(figures[key]["MCL"] is None for key in expected)
        assert figures["ppv_interval"]["ACL"][0] < expected["ppv"] < figures["ppv_interval"]["ACL"][1]
    lacking = result["by"]["(blank)"]
    assert lacking["auc"]["Fracture"] is lacking["sensitivity"]["Fracture"] is None
    assert lacking["specificity"]["Fracture"] > 0.5
    assert "site: North" in cli("evaluate", tmp_path / "t.csv", *options).stdout


def test_a_patients_studies_count_as_one_unless_the_id_is_a_placeholder(study):
    truth, scores, _ = study
    twice = [
        pd.concat([frame, frame.rename(lambda uid: f"{uid}b")]) for frame in (scores, truth.assign(MRN=range(150)))
    ]
    once, repeated = kneekit.evaluate(scores, truth).as_json(), kneekit.evaluate(*twice).as_json()
    assert repeated["patients"] == 150 and repeated["macro_interval"] == pytest.approx(once["macro_interval"])
    anonymous = kneekit.evaluate(scores, truth.assign(Who=["anonymous"] * 149 + [""]), patient_column="Who")
    assert anonymous.overall.patients == 150 and Code.GROUP_IGNORED in codes(anonymous.notices)


def test_an_unreadable_column_of_patients_is_refused_only_if_it_was_named(study):
    truth, scores, _ = study
    assert Code.GROUP_IGNORED in codes(kneekit.evaluate(scores, truth.assign(MRN="1.23E+15")).notices)
    with pytest.raises(kneekit.KneekitError, match="rounded"):
        kneekit.evaluate(scores, truth.assign(MRN="1.23E+15"), patient_column="MRN")


def test_a_patient_whom_the_model_has_seen_is_left_out(study):
    truth, scores, _ = study
    table = replace(kneekit.read_labels(scores), sidecar=Sidecar(made_by="predict", in_sample=["s000"]))
    result = kneekit.evaluate(table, truth.assign(PatientID=np.arange(150) // 3))
    assert result.left_out == {"Trained on": 1, "Patient trained on": 2} and result.card.studies == 147


def test_each_study_outside_the_test_set_gets_its_own_reason(study):
    truth, scores, _ = study
    marks = {"in_sample": ["s000"], "trained_on": [uid_hash("s001")], "status": {"s003": "failed"}}
    table = replace(kneekit.read_labels(scores.drop("s001")), sidecar=Sidecar(made_by="predict", **marks))
    folds = pd.DataFrame({"fold": ["0"] * 3 + ["test"] * 147}, truth.index).drop(["s003", "s004"])
    assert kneekit.evaluate(table, truth, folds=folds).left_out == {
        "Trained on": 2,
        "In a fold, not in the test set": 1,
        "Could not be scored, and in no fold": 1,
        "In no fold, and not in the test set": 1,
    }


def test_a_comparison_names_both_tables_without_their_whole_paths(study, tmp_path):
    for name, scores in (("new", study[1]), ("old", study[2])):
        (tmp_path / name).mkdir()
        scores.to_csv(tmp_path / name / "p.csv")
    result = kneekit.evaluate(
        tmp_path / "new/p.csv", study[0], against=tmp_path / "old/p.csv", findings="ACL", report=tmp_path / "r.html"
    )
    page = (tmp_path / "r.html").read_text()
    assert "<b>new/p.csv</b>" in page and "<b>old/p.csv</b>" in page and tmp_path.name not in page
    assert "compared with those of old/p.csv on" in result.methods


def test_the_methods_say_where_the_training_labels_came_from(corpus, cache_dir, package_dir):
    table = kneekit.predict(cache_dir, package_dir).table
    result = kneekit.evaluate(table, corpus / "truth.csv", against=package_dir)
    assert "labels came from a table that the user supplied." in result.methods
    assert result.compared[1] == "package (1 network with the encoder small_cnn and the head 'slots')"
    assert "a table that the user supplied." in kneekit.evaluate(package_dir, corpus / "truth.csv").methods


def test_a_blank_is_never_called_positive(truth, tmp_path):
    table = write_scores(tmp_path / "t.csv", {"a": 0.9, "b": "", "c": 0.1, "d": 0.1})
    assert kneekit.evaluate(table, truth, threshold=0.2).table.loc["ACL", "sensitivity"] == 0.5


def test_ranks_get_no_figure_of_probabilities(study, tmp_path):
    truth, scores, _ = study
    ranks = scores.rank(method="first", pct=True)
    result = kneekit.evaluate(ranks, truth, figures=tmp_path)
    assert result.table[["brier", "sensitivity", "threshold"]].isna().all(axis=None) and result.auc["ACL"] > 0.9
    assert Code.RANKS in codes(result.notices) and "Brier" not in result.methods
    assert (tmp_path / "roc.svg").exists() and not (tmp_path / "calibration.svg").exists()


def test_no_threshold_is_chosen_on_the_scored_table(study):
    with pytest.raises(kneekit.KneekitError, match="would flatter them"):
        kneekit.evaluate(study[1], study[0], threshold="youden")


def test_the_paired_comparison_gives_a_verdict_only_where_it_can(study):
    truth, good, poor = study
    result = kneekit.evaluate(good, truth, against=poor[:-10])
    gaps = result.as_json()["comparison"]["findings"]
    assert [gap["verdict"] for gap in gaps.values()] == ["higher", "higher", None]
    aucs = [metrics.roc_auc_score(truth.ACL[:-10], each.ACL[:-10]) for each in (good, poor)]
    assert gaps["ACL"]["difference"] == pytest.approx(aucs[0] - aucs[1])
    assert {Code.RARE_CLASS, Code.PARTIAL_INPUT} <= set(codes(result.notices))
    same = kneekit.evaluate(good, truth, against=good).comparison.macro
    assert (same.verdict, same.p) == ("no clear difference", 1) and same.difference.low < 0 < same.difference.high


def test_the_report_holds_its_figures_and_tables_and_users_text_stays_text(study, tmp_path):
    truth, good, poor = study
    page, folder = tmp_path / "report.html", tmp_path / "figures"
    result = kneekit.evaluate(good, truth, by="Site", against=poor, report=page, figures=folder)
    html = page.read_text()
    assert "<b>=South" not in html and "&lt;b&gt;=South" in html and "<script" not in html
    assert not re.search(r'(src|href)="(?!data:|#)', html)
    saved = {name: base64.b64decode(text) for name, text in re.findall(r'download="(.*?)" href=".*?,(.*?)"', html)}
    assert len(saved) == 9 and all((folder / name).read_bytes().startswith(own) for name, own in saved.items())
    assert all(ElementTree.parse(svg).getroot().tag.endswith("svg") for svg in folder.glob("*.svg"))
    table = pd.read_csv(folder / "findings.csv", index_col=0)
    pd.testing.assert_frame_equal(table.astype(float), result.table.astype(float))
    errors = pd.read_csv(folder / "errors.csv").groupby(["kind", "finding"]).first().StudyInstanceUID
    assert errors["miss", "ACL"] == good.ACL[truth.ACL == 1].idxmin()
    assert errors["false alarm", "ACL"] == good.ACL[truth.ACL == 0].idxmax()
    kneekit.evaluate(good, truth, findings="ACL", figures=folder)
    assert not list(folder.glob("subgroups*"))
    page.write_text(f"{html} My notes.")
    with pytest.raises(kneekit.KneekitError, match="would be lost"):
        kneekit.evaluate(good, truth, report=page)


@pytest.mark.slow
def test_the_report_asks_for_nothing_and_fits_a_phone(study, open_in_browser, tmp_path):
    kneekit.evaluate(study[1], study[0], by="Site", against=study[2], report=tmp_path / "report.html")
    assert open_in_browser(tmp_path / "report.html").locator("img").count() == 10
