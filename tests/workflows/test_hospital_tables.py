"""Grades, blanks and other column names, as they reach training and scoring."""

import re

import pandas as pd
import pytest

import kneekit
from kneekit.errors import TableError
from kneekit.notices import Code
from tests.support import codes

UID = "StudyInstanceUID"


@pytest.fixture
def studies(corpus):
    """The training studies' reports, with the planted truth as their annotations."""
    reports = pd.read_csv(corpus / "train.csv")[[UID, "Report"]]
    return reports.merge(pd.read_csv(corpus / "truth.csv")[[UID, *kneekit.FINDINGS]])


@pytest.fixture
def train(cache_dir, tmp_path):
    def run(frame=None, **options):
        if frame is not None:
            frame.to_csv(options.setdefault("studies", tmp_path / "studies.csv"), index=False)
        return kneekit.train(cache_dir, tmp_path / "package", fold="none", device="cpu", **options)

    return run


def where(notices, code):
    return [notice.where for notice in notices if notice.code == code]


def test_the_suggested_grades_change_only_the_graded_column(studies):
    graded = studies.assign(ACL=3 * studies.ACL)
    with pytest.raises(TableError) as refusal:
        kneekit.read_labels(graded)
    grades = re.findall(r'--grades "(.*)"', str(refusal.value))
    assert kneekit.read_labels(graded, grades=grades).scores.equals(kneekit.read_labels(studies).scores)


def test_grades_that_erase_a_column_are_refused(studies, train):
    with pytest.raises(TableError, match="'MCL' has no grade above 1, so --grades would erase"):
        train(labels=studies.assign(ACL=3 * studies.ACL), grades=["0=0,1=0,2=1,3=1"])
    result = train(labels=studies, grades=["MCL:0=0,1=0"])
    assert where(result.notices, Code.UNLABELLED_FINDING) == result.trained[0].member.unlearned == ["MCL"]


def test_grades_reach_the_annotations_when_kneekit_made_the_labels(corpus, studies, train, tmp_path):
    kneekit.labels(corpus / "train.csv", labels := tmp_path / "labels.csv")
    train(studies, labels=labels)
    assert train(studies.assign(ACL=3 * studies.ACL), labels=labels, grades=["ACL:0=0,3=1"]).trained[0].already_there


@pytest.mark.slow
def test_annotations_of_ones_and_blanks_are_refused_until_the_user_says_what_blanks_mean(studies, train):
    ones = studies.assign(MCL=studies.MCL.where(studies.MCL == 1))
    with pytest.raises(kneekit.KneekitError, match="MCL: has positives but no negatives"):
        train(ones)
    train(studies)
    assert train(ones, blank=0).trained[0].already_there
    assert not train(ones, blank="unknown").trained[0].already_there


@pytest.mark.slow
def test_blank_does_not_label_the_studies_that_nobody_annotated(corpus, train):
    with pytest.raises(TableError, match="15 of its 30 rows have no label at all"):
        train(studies=corpus / "train.csv", blank=0)
    train(studies=corpus / "train.csv")
    assert train(studies=corpus / "train.csv", blank=0, empty_rows="skip").trained[0].already_there
    assert Code.BLANK_ROWS in codes(train(studies=corpus / "train.csv", blank=0, empty_rows="fill").notices)


def test_other_column_names_give_the_same_member_and_the_same_score(corpus, studies, train, cli, tmp_path):
    train(studies)
    renamed = studies.rename(columns={UID: "Studie", "Report": "Befund"})
    assert train(renamed, id_column="Studie", report_column="Befund").trained[0].already_there
    said = cli("evaluate", corpus / "truth.csv", "--truth", tmp_path / "studies.csv", "--id-column", "Studie", "--json")
    assert '"macro_auc": 1.0' in said.stdout
    with pytest.raises(TableError, match="has no column 'Text'"):
        train(renamed, id_column="Studie", report_column="Text")


def test_an_unknown_study_is_named_with_its_line(studies, train, tmp_path):
    pd.concat([studies, studies[:1].assign(**{UID: "9.9"})]).drop(columns="Report").to_csv(path := tmp_path / "t.csv")
    for notices in (train(labels=path).notices, kneekit.evaluate(path, studies).notices):
        assert ["(line 32)" in notice.detail for notice in notices if notice.where == "9.9"] == [True]
