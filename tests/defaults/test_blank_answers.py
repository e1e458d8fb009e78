"""What was not read, trained or scored gets no number, and what is known to be wrong is not trained on or evaluated."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import kneekit
from kneekit.errors import CacheError, TableError
from kneekit.notices import Code
from kneekit.packages.manifest import uid_hash
from kneekit.training.objectives import SoftLabels
from tests.series import write_series
from tests.support import MICRO, codes, flip_bit, rows_of

UID = "StudyInstanceUID"
SIDED = ("MCL", "Medial Meniscus", "Lateral Meniscus", "Medial OA", "Lateral OA")
CPU = {"device": "cpu", "workers": 1}


class Spy(SoftLabels):
    """Collects the weight that each finding of each study is trained with."""

    weights = []  # noqa: RUF012 - shared with the copies that training makes

    def forward(self, output, targets, progress):
        self.weights.extend((targets.weights.sum(1) + targets.annotation_weights).tolist())
        return super().forward(output, targets, progress)


def train(cache, out, **options):
    """The member, and the weights of its labels: a row for each study in no order, and a column for each finding."""
    Spy.weights.clear()
    result = kneekit.train(
        cache, out, fold="none", overrides=["train.epochs=1"], objective=Spy(), device="cpu", **options
    )
    return result.trained[0].member, pd.DataFrame(Spy.weights, columns=kneekit.FINDINGS)


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """Two sound knees, one of unknown side, one with a disputed side, a shoulder, and a knee that is called a thigh."""
    root = tmp_path_factory.mktemp("odd")
    kinds = {
        "1.1": {},
        "1.2": {},
        "1.3": {"centre_mm": (0, 0, 0)},
        "1.4": {"Laterality": "R"},
        "1.5": {"BodyPartExamined": "SHOULDER", "StudyDescription": "MRI SHOULDER"},
        "1.6": {"BodyPartExamined": "THIGH"},
    }
    for uid, tags in kinds.items():
        write_series(root / "dicom" / uid, StudyInstanceUID=uid, **tags)
    kneekit.build_cache(root / "dicom", root / "cache", recipe="tiny", overrides=MICRO, workers=1)
    return root


def test_a_failed_study_is_blank_anywhere_but_in_a_submission(own_corpus, package_dir, cli, tmp_path):
    lost = rows_of(own_corpus / "test.csv")[1][UID]
    cli("predict", own_corpus, "--package", package_dir, "--out", tmp_path / "whole.csv", "--workers", 1)
    shutil.rmtree(own_corpus / "test_series" / lost)
    for name in ("test_series", "test.csv"):
        (own_corpus / name).replace(own_corpus / name.replace("test", "train"))
    options = ("--package", package_dir, "--split", "train", "--workers", 1)
    said = cli("predict", own_corpus, *options, "--out", tmp_path / "whole.csv", status=3).stderr
    written = pd.read_csv(tmp_path / "whole.csv", index_col=0)
    assert written.loc[lost].isna().all() and written.drop(lost).notna().all(axis=None)
    assert "earlier-kept" in said and pd.read_csv(tmp_path / "whole.csv.stale").notna().all(axis=None)


def test_a_blend_of_submissions_is_complete_and_keeps_its_fillers_marked(own_corpus, package_dir, tmp_path):
    lost = rows_of(own_corpus / "test.csv")[1][UID]
    shutil.rmtree(own_corpus / "test_series" / lost)
    kneekit.predict(own_corpus, package_dir, tmp_path / "a.csv", **CPU)
    for combine in ("rank", "probability"):
        blended = kneekit.blend([tmp_path / "a.csv"] * 2, combine=combine)
        assert blended.scores.notna().all(axis=None) and blended.failed == [lost]


def test_only_trained_findings_get_scores_except_in_a_submission(corpus, cache_dir, tmp_path):
    truth = pd.read_csv(corpus / "truth.csv")
    labels = truth[[UID, "ACL"]].assign(MCL=0, Effusion=0.2, Effusion__state="silent")
    kneekit.train(cache_dir, tmp_path / "acl", labels=labels, device="cpu")
    for table in (
        kneekit.predict(corpus / "test_series", tmp_path / "acl", **CPU).table,
        kneekit.read_labels(tmp_path / "acl.runs" / "oof.csv"),
    ):
        assert list(table.scores.dropna(axis=1, how="all")) == ["ACL"]
    kneekit.predict(corpus, tmp_path / "acl", tmp_path / "submission.csv", **CPU)
    assert pd.read_csv(tmp_path / "submission.csv", index_col=0).drop(columns="ACL").eq(0.5).all(axis=None)
    scored = kneekit.evaluate(tmp_path / "submission.csv", truth).auc
    assert [finding for finding, auc in scored.items() if auc is not None] == ["ACL"]


def test_in_an_ensemble_a_finding_is_scored_by_the_members_that_learned_it(corpus, cache_dir, package_dir, own_package):
    labels = pd.read_csv(corpus / "truth.csv")[[UID, "ACL"]]
    kneekit.train(cache_dir, own_package, labels=labels, overrides=["train.seed=1"], device="cpu")
    both, one = (kneekit.predict(cache_dir, path, **CPU).table.scores for path in (own_package, package_dir))
    assert list(both.columns[(both != one).any()]) == ["ACL"]


def test_rows_that_the_model_trained_on_are_left_out_of_an_evaluation(corpus, cache_dir, package_dir, cli, tmp_path):
    table = kneekit.predict(cache_dir, package_dir, tmp_path / "all.csv", **CPU).table
    pd.read_csv(tmp_path / "all.csv").round(6).to_csv(tmp_path / "all.csv", index=False)
    found = json.loads(cli("evaluate", tmp_path / "all.csv", "--truth", corpus / "truth.csv", "--json").stdout)
    held_out = kneekit.evaluate(package_dir, corpus / "truth.csv").card
    assert (found["studies"], found["in_sample"]) == (held_out.studies, 30 - held_out.studies)
    assert found["macro_auc"] == pytest.approx(held_out.macro_auc)
    with pytest.raises(TableError, match="trained on all"):
        kneekit.evaluate(tmp_path / "all.csv", kneekit.read_labels(corpus / "truth.csv").scores.loc[table.in_sample])


def test_silence_in_the_truth_is_no_negative():
    table = pd.DataFrame({UID: list("abc"), "ACL": [0.8, 0.2, 0.9]})
    truth = table.assign(ACL=[0.9, 0.04, 0.1], ACL__state=["present", "absent", "silent"])
    assert kneekit.evaluate(table, truth).auc["ACL"] == 1


def test_damaged_pixels_are_neither_trained_on_nor_scored(corpus, cache_dir, package_dir, tmp_path):
    cache = shutil.copytree(cache_dir, tmp_path / "cache")
    uid, entry = next(iter(kneekit.open_cache(cache).entries.items()))
    flip_bit(entry.path, -100)
    for memory_share in (0, 0.5):
        with pytest.raises(CacheError, match="checksum"):
            kneekit.train(
                cache, tmp_path / "p", labels=corpus / "truth.csv", overrides={"train.memory_share": memory_share}
            )
    table = kneekit.predict(cache, package_dir, **CPU).table
    assert (table.sidecar.status[uid], list(table.scores.index[table.scores.isna().any(axis=1)])) == ("failed", [uid])


def test_sided_findings_need_a_side_and_another_body_part_is_not_trained_on(odd, tmp_path):
    labels = pd.DataFrame({UID: [f"1.{n}" for n in range(1, 7)], **dict.fromkeys(kneekit.FINDINGS, [0, 1] * 3)})
    labels.to_csv(tmp_path / "annotated.csv", index=False)
    for given in ({"labels": labels}, {"studies": tmp_path / "annotated.csv"}):
        member, weights = train(odd / "cache", tmp_path / "package", **given)
        assert uid_hash("1.5") not in member.trained_on
        assert (weights > 0).sum().to_dict() == {name: 3 if name in SIDED else 5 for name in kneekit.FINDINGS}


@pytest.mark.parametrize("source", ["dicom", "cache"])
def test_another_body_part_gets_a_blank_row(odd, package_dir, source):
    table = kneekit.predict(odd / source, package_dir, **CPU).table
    assert [table.sidecar.status[uid] for uid in ("1.1", "1.5", "1.6")] == ["ok", "degraded", "degraded"]
    assert list(table.scores.index[table.scores.isna().any(axis=1)]) == table.failed == ["1.5"]


@pytest.mark.parametrize("given", ["labels", "studies", "both", "another reader's"])
def test_a_report_on_the_other_knee_or_an_unread_one_is_not_trained_on(odd, tmp_path, given):
    reports = {
        "1.1": "MRI of the left knee. Complete ACL tear.",
        "1.2": "MRI of the right knee. Complete ACL tear.",
        "1.3": "MRI of the right knee. The ACL is intact.",
        "1.6": "",
    }
    studies, labels = tmp_path / "studies.csv", tmp_path / "labels.csv"
    pd.DataFrame(reports.items(), columns=[UID, "Report"]).to_csv(studies, index=False)
    table = kneekit.labels(studies, labels)
    options = {
        "labels": {"labels": labels},
        "studies": {"studies": studies},
        "both": {"labels": labels, "studies": studies},
        "another reader's": {"labels": replace(table, sidecar=None), "studies": studies},
    }
    member, _ = train(odd / "cache", tmp_path / "package", **options[given])
    assert member.trained_on == sorted(map(uid_hash, ["1.1", "1.3"]))


def test_an_edited_silent_cell_trains_at_full_weight(odd, tmp_path):
    studies, labels = tmp_path / "studies.csv", tmp_path / "labels.csv"
    pd.DataFrame({UID: ["1.1", "1.2"], "Report": ["Complete ACL tear.", "ACL intact."]}).to_csv(studies, index=False)
    kneekit.labels(studies, labels)
    pd.read_csv(labels).assign(Fracture=[1, 0]).to_csv(labels, index=False)
    _, weights = train(odd / "cache", tmp_path / "package", labels=labels)
    np.testing.assert_allclose(weights[["Fracture", "Contusion"]], [[1, 0.25]] * 2)


def test_duplicate_reports_share_a_fold_without_the_study_table(corpus, cache_dir, tmp_path):
    reports = pd.read_csv(corpus / "train.csv")[[UID, "Report"]]
    reports.loc[:9, "Report"] = "Complete ACL tear. No effusion."
    reports.to_csv(tmp_path / "studies.csv", index=False)
    kneekit.labels(tmp_path / "studies.csv", tmp_path / "labels.csv")
    overrides = ["train.epochs=1", "train.folds=2"]
    result = kneekit.train(cache_dir, tmp_path / "p", labels=tmp_path / "labels.csv", overrides=overrides, device="cpu")
    assert len({uid_hash(uid) in result.trained[0].member.trained_on for uid in reports[UID][:10]}) == 1
    assert Code.NO_REPORTS not in codes(result.notices)
