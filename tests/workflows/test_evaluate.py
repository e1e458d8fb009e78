import json

import pytest

import kneekit
from kneekit.notices import Code
from tests.support import codes, write_scores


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
    assert result["interval"]["ACL"] == [pytest.approx(0.2085, abs=1e-3), 1]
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


def test_a_readers_output_as_the_truth_is_called_out(corpus, tmp_path):
    kneekit.labels(corpus / "train.csv", tmp_path / "labels.csv")
    assert Code.DERIVED_TRUTH in codes(kneekit.evaluate(corpus / "truth.csv", tmp_path / "labels.csv").notices)
