import stat
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import kneekit
from kneekit.errors import KneekitError
from kneekit.tables.label_files import save_labels
from kneekit.tables.labels import LabelTable
from kneekit.tables.sidecar import Sidecar
from tests.support import codes, rows_of

SCALES = {
    "calibrated": lambda scores: scores,
    "overconfident": lambda scores: expit(4 * logit(scores) + 6),
    "squeezed": lambda scores: 0.01 + scores / 100,
    "ranks": lambda scores: scores.rank(pct=True),
}


def predictions(scores, **marks):
    return LabelTable(
        scores, sidecar=Sidecar(made_by="predict", values="probabilities", holds_predictions=True, **marks)
    )


def cells_of(queue):
    return list(queue.cells.iloc[:, :2].itertuples(index=False, name=None))


@pytest.mark.parametrize(("seed", "scale"), list(enumerate(SCALES)))
@pytest.mark.parametrize("graded", [False, True])
def test_80_of_the_first_100_cells_are_wrong_labels(flipped, seed, scale, graded):
    case = flipped(seed=seed)
    labels = (case.labels - graded * case.random.uniform(0, 0.4, case.labels.shape)).abs()
    queue = kneekit.review(labels, SCALES[scale](case.model))
    assert case.wrong_among_first(queue.cells) >= 80
    assert queue.cells.chance_wrong.is_monotonic_decreasing and len(queue.cells) == case.labels.size


def test_one_finding_of_your_own_with_another_id_column(flipped):
    case = flipped(2500, ["PCL"])
    labels, model = (frame.rename_axis("Case").reset_index() for frame in (case.labels, case.model))
    queue = kneekit.review(labels, model.iloc[::-1], findings="PCL", id_column="Case")
    assert list(queue.cells.columns[:3]) == ["Case", "finding", "chance_wrong"]
    assert case.wrong_among_first(queue.cells) >= 80
    assert queue.cells.chance_wrong.sum() == pytest.approx(case.wrong.sum().item(), rel=0.25)


def test_useless_and_partial_opinions_do_not_spoil_a_good_one(flipped):
    case = flipped()
    noise = case.frame(case.random.integers(0, 2, case.labels.shape))
    queue = kneekit.review(case.labels, [noise, case.model, 1 - case.model.head(50), noise * 0])
    assert case.wrong_among_first(queue.cells) >= 80 and codes(queue.notices) == ["partial-input"]


def test_a_reader_that_shares_the_labels_errors_does_not_drown_out_the_model(flipped):
    case = flipped()
    second_reader = case.labels.mask(case.random.random(case.labels.shape) < 0.03, 1 - case.labels)
    assert case.wrong_among_first(kneekit.review(case.labels, [second_reader, case.model]).cells) >= 80


def test_hedged_labels_come_first_where_they_are_the_wrong_ones(flipped):
    case = flipped()
    hedged = case.wrong | (case.random.random(case.wrong.shape) < 0.05)
    plain, graded = (kneekit.review((case.labels - gap * hedged).abs(), case.model).cells for gap in (0, 0.4))
    assert case.wrong_among_first(graded, 250) > case.wrong_among_first(plain, 250) + 10


def test_a_dozen_studies_are_enough_for_a_plain_disagreement(flipped):
    case = flipped(12)
    labels = case.truth.copy()
    labels.iloc[3, 0] = 1 - labels.iloc[3, 0]
    assert cells_of(kneekit.review(labels, 0.1 + 0.8 * case.truth))[0] == ("1.2.3", "ACL")


def test_in_sample_predictions_and_fillers_are_left_out(flipped):
    case = flipped(40)
    marks = {"in_sample": case.uids[:10], "unscored": case.uids[10:12], "unscored_findings": ["MCL"]}
    queue = kneekit.review(case.labels, predictions(case.model, **marks))
    assert set(queue.uids) == set(case.uids[12:]) and "MCL" not in set(queue.cells.finding)
    assert codes(queue.notices).count("in-sample") == 10
    with pytest.raises(KneekitError, match="in-sample"):
        kneekit.review(case.labels, predictions(case.model, in_sample=case.uids))


def test_a_silent_label_is_queued_a_blank_one_is_not_and_a_silent_opinion_shows_no_number(flipped):
    case = flipped(60, ["ACL"])
    labels, states = case.truth.copy(), case.frame(np.where(case.truth, "present", "absent"))
    missed = case.model.ACL.idxmax()
    labels.loc[missed], states.loc[missed], labels.loc["1.2.0"] = 0.08, "silent", np.nan
    other = LabelTable(case.truth.mask(states == "silent", 0.08), states=states)
    queue = kneekit.review(LabelTable(labels, states=states), [case.model, other])
    row = queue.cells.set_index("StudyInstanceUID").loc[missed]
    assert (row.current_state, row["against:table 2"]) == ("silent", "silent") and missed in queue.uids[:3]
    assert "1.2.0" not in queue.uids and "1 cell where the label is blank" in queue.notices[-1].detail


def test_the_command_takes_tables_and_packages_either_way(cli, corpus, package_dir, tmp_path):
    labels, truth = tmp_path / "labels.csv", corpus / "truth.csv"
    kneekit.labels(corpus / "train.csv", labels)
    cli("review", labels, "--against", package_dir, truth, "--out", tmp_path / "a.csv")
    cli("review", labels, "--out", tmp_path / "b.csv", "--against", package_dir, "--against", truth)
    rows = rows_of(tmp_path / "a.csv")
    assert rows == rows_of(tmp_path / "b.csv") and list(rows[0])[:2] == ["StudyInstanceUID", "finding"]
    held_out = kneekit.read_labels(f"{package_dir}.runs/oof.csv").uids
    assert {row["StudyInstanceUID"] for row in rows if row["against:package"]} == set(held_out)

    quoted = tmp_path / "quoted.csv"
    said = cli(
        "review", labels, f"--against={truth}", "--studies", corpus / "train.csv", "--limit", 90, "--out", quoted
    )
    assert "90 of 360 cells" in said.stderr and stat.S_IMODE(quoted.stat().st_mode) == 0o600
    assert all(row["evidence"] for row in rows_of(quoted) if row["current_state"] != "silent")


def test_what_cannot_be_reviewed_is_refused(cli, flipped, tmp_path):
    case, labels, out = flipped(20), tmp_path / "labels.csv", tmp_path / "queue.csv"
    case.labels.to_csv(labels)
    case.model.rename(index="9{}".format).to_csv(tmp_path / "strangers.csv")
    case.model.to_csv(tmp_path / "model.csv")
    ranks = predictions(case.model)
    save_labels(tmp_path / "ranks.csv", replace(ranks, sidecar=ranks.sidecar.model_copy(update={"values": "ranks"})))
    for arguments, message in [
        ((labels, "--against", labels), "against itself"),
        ((labels, "--against", tmp_path / "strangers.csv"), "none of the studies"),
        ((tmp_path / "ranks.csv", "--against", labels), "holds ranks"),
        ((labels, "--against", tmp_path / "model.csv", "--finding", "ACL", "--finding", "PCL"), "--finding PCL"),
        ((labels, "--blind", "--cache", tmp_path), "only a page"),
    ]:
        assert message in cli("review", *arguments, "--out", out, status=1).stderr
    assert "--against" in cli("review", labels, "--out", out, status=2).stderr and not out.exists()


def test_a_blind_queue_has_the_same_cells_in_an_order_that_ignores_the_scores(flipped):
    case = flipped(30)
    seen, blind = (kneekit.review(case.labels, case.model, blind=blind, limit=50) for blind in (False, True))
    assert set(cells_of(blind)) == set(cells_of(seen))
    assert list(blind.cells.columns) == ["StudyInstanceUID", "finding", "answer", "reviewer"]
    whole, opposite = (kneekit.review(labels, case.model, blind=True) for labels in (case.labels, 1 - case.labels))
    assert cells_of(whole) == cells_of(opposite)


def test_a_folds_file_gives_its_test_set_to_annotate():
    folds = pd.DataFrame({"StudyInstanceUID": list("abcd"), "fold": [0, "test", 1, "test"]})
    assert codes(kneekit.review(folds.assign(LCL=[0, 1, 0, 1]), blind=True).notices) == ["unused-column"]
    queue = kneekit.review(folds, blind=True, findings=["PCL", "ACL"])
    assert sorted(cells_of(queue)) == [("b", "ACL"), ("b", "PCL"), ("d", "ACL"), ("d", "PCL")]
