import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import kneekit
import lab
from kneekit.errors import KneekitError
from kneekit.findings import FINDINGS
from kneekit.tables.label_files import write_labels
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.tables.sidecar import Sidecar
from lab.comparison.difference import Difference
from lab.comparison.results import MeasuredGap, Pair
from lab.simulation.world import ANNOTATED_PREVALENCE, RivalTables, draw_truth

RNG = np.random.default_rng(0)
TRUTH = draw_truth(400, ANNOTATED_PREVALENCE, RNG)
A, B = RivalTables(0.82, 0.79).draw(TRUTH, RNG)
POOR = RivalTables(0.65).draw(TRUTH, RNG)[0]

compare = partial(lab.compare, resamples=100)


def frame(values):
    return findings_frame([f"1.2.{row}" for row in range(len(values))], values)


def planned_and_filled(tables, truth, out, budget):
    lab.plan(tables, truth, out, budget=budget)
    cells = pd.read_csv(out, dtype=str)
    return cells.assign(
        label=[f"{TRUTH[int(uid[4:]), FINDINGS.index(name)]:g}" for uid, name in cells.to_numpy()[:, :2]]
    )


def codes(result):
    return [notice.code for notice in result.notices]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two tables and the annotations. Tests only read them."""
    paths = [tmp_path_factory.mktemp("compare") / name for name in ("a.csv", "b.csv", "train.csv")]
    for path, values in zip(paths, (A, B, TRUTH[:58]), strict=True):
        write_labels(path, LabelTable(frame(values)))
    return paths[:2], paths[2]


@pytest.fixture(scope="module")
def filled_cells(files, tmp_path_factory):
    return planned_and_filled(*files, tmp_path_factory.mktemp("plan") / "worklist.csv", 1500)


@pytest.fixture(scope="module")
def settled(files, filled_cells):
    return compare(*files, worklist=filled_cells).pairs[0]


@pytest.fixture
def worklist(filled_cells, tmp_path):
    """A function that writes the filled list after an edit."""

    def write(edit=lambda frame: frame, **format):
        edit(filled_cells).to_csv(tmp_path / "filled.csv", index=False, **format)
        return tmp_path / "filled.csv"

    return write


def test_verdicts_and_json(files, table, lab_json):
    result = lab_json("compare", *files[0], table("poor.csv", POOR), "--truth", files[1])
    assert [pair["verdict"] for pair in result["pairs"]] == ["cannot tell", "a.csv is better", "b.csv is better"]
    pair, aucs = result["pairs"][0], [roc_auc_score(TRUTH[:58], scores[:58]) for scores in (A, B)]
    assert pair["difference"] == pytest.approx(aucs[0] - aucs[1])
    assert pair["low"] < 0 < pair["difference"] < pair["high"]
    assert result["tables"]["a.csv"]["macro_auc"] == pytest.approx(aucs[0])
    assert list(pair["findings"]) == list(FINDINGS)
    lowest = min((gap for each in result["pairs"] for gap in each["findings"].values()), key=lambda gap: gap["p"])
    assert lowest["p_adjusted"] == pytest.approx(36 * lowest["p"])


def test_the_order_of_the_tables_only_turns_the_sign(files, table):
    tables = [table("poor.csv", POOR), files[0][0]]
    forward, backward = (compare(order, files[1]).pairs[0] for order in (tables, tables[::-1]))
    assert forward.macro.delong.low == pytest.approx(-backward.macro.delong.high)
    assert forward.verdict == backward.verdict == "a.csv is better"


@pytest.mark.parametrize("told_by", ["sidecar", "usual column", "named column"])
def test_the_intervals_are_evaluates_and_a_patients_repeated_studies_narrow_none(told_by):
    first, second, truth = (frame(np.tile(values[:30], (3, 1))) for values in (A, B, TRUTH))
    groups, options = {uid: truth.index[place % 30] for place, uid in enumerate(truth.index)}, {}
    if told_by == "sidecar":
        first = LabelTable(first, sidecar=Sidecar(made_by="predict", patient_groups=groups))
    elif told_by == "usual column":
        truth["PatientID"] = groups
    else:
        truth["who"], options = groups, {"patient_column": "who"}
    result = compare({"a": first, "b": second}, truth, **options)
    once = compare({"a": frame(A[:30]), "b": frame(B[:30])}, frame(TRUTH[:30]))
    evaluated = kneekit.evaluate(first, truth, against=second, **options)
    gap, single = result.pairs[0].macro.delong, once.pairs[0].macro.delong
    assert (result.studies, result.patients) == (90, 30)
    assert (gap.difference, gap.low, gap.high) == pytest.approx(evaluated.comparison.macro.difference)
    assert (gap.low, gap.high) == pytest.approx((single.low, single.high))
    assert result.tables["a"].macro.interval == pytest.approx(evaluated.card.macro.interval)
    assert result.tables["a"].macro.interval == pytest.approx(once.tables["a"].macro.interval)


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd")
def test_a_truth_from_a_pipe_is_read_once(files):
    output, feed = os.pipe()
    os.write(feed, files[1].read_bytes())
    os.close(feed)
    result = compare(files[0], f"/dev/fd/{output}")
    os.close(output)
    assert (result.studies, codes(result)) == (58, ["group-ignored"])


def test_five_positive_studies_of_one_patient_decide_nothing(table):
    scores, groups = np.linspace(0.9, 0.1, 58), {f"1.2.{row}": "1.2.0" for row in range(5)}
    tables = [
        table("a.csv", scores, sidecar=Sidecar(made_by="predict", patient_groups=groups)),
        table("b.csv", 1 - scores),
    ]
    result = compare(tables, table("train.csv", np.arange(58) < 5))
    assert "5 positive and 5 negative patients" in result.pairs[0].reason and "rare-class" in codes(result)


def test_the_gain_from_grading_is_shown_apart_and_wins_no_verdict(files, table, cli, lab_json, tmp_path):
    arguments = "compare", files[0][0], table("hard.csv", B > 0.5), "--truth", files[1], "--resamples=100"
    (pair,) = lab_json(*arguments)["pairs"]
    graded, cut, hard = (roc_auc_score(TRUTH[:58], scores[:58]) for scores in (A, A > 0.5, B > 0.5))
    assert pair["cut"] == {"finer": dict.fromkeys(FINDINGS, "a.csv"), "by": "score"}
    assert (pair["difference"], pair["from_grading"]) == pytest.approx((graded - hard, graded - cut))
    assert pair["like_for_like"]["difference"] == pytest.approx(cut - hard)
    assert pair["low"] > 0 > pair["like_for_like"]["low"] and pair["verdict"] == "cannot tell"
    shown = cli("lab", *arguments, "--plot", tmp_path / "forest.svg").stdout
    assert f"{graded - cut:+.3f} comes from grading, and {cut - hard:+.3f} remains like for like" in shown
    assert f"{cut - hard:+.3f} like for like, {graded - cut:+.3f} from grading" in (tmp_path / "forest.svg").read_text()


def test_a_plan_settles_the_like_for_like_gap(files, tmp_path):
    tables = {"graded": frame(A), "hard": frame(1.0 * (B > 0.5))}
    cells = planned_and_filled(tables, files[1], tmp_path / "list.csv", 1500)
    before, after = (compare(tables, files[1], worklist=own).pairs[0].macro for own in (None, cells))
    graded, cut, hard = (roc_auc_score(TRUTH, scores) for scores in (A, A > 0.5, B > 0.5))
    assert after.like_for_like.low < cut - hard < after.like_for_like.high < after.powered.low < graded - hard
    assert after.like_for_like.half_width < before.like_for_like.half_width / 3


def test_a_table_against_itself(files):
    pair = compare([files[0][0]] * 2, files[1]).pairs[0]
    gap = pair.macro.delong
    assert (gap.difference, gap.se, gap.p, pair.verdict) == (0, 0, 1, "cannot tell") and "equally well" in pair.reason
    assert gap.low < 0 < gap.high and pair.macro.bootstrap == gap


def test_a_win_that_the_correction_takes_away_says_so():
    gap = Difference(0.021, 0.001, 0.041, se=0.01, p=0.04)
    pair = Pair("a", "b", MeasuredGap(gap, gap, None, None, p_adjusted=0.1), {}, None)
    assert pair.verdict == "cannot tell"
    assert "number of comparisons" in pair.reason


@pytest.mark.parametrize("cells", [np.s_[:58], np.s_[:20], np.s_[:58, 3]])
def test_copied_annotations_are_called_out(files, table, tmp_path, cells):
    copied = B.copy()
    copied[cells] = TRUTH[cells]
    tables = [files[0][0], table("copied.csv", copied)]
    result = compare(tables, files[1])
    assert [(notice.code, notice.where) for notice in result.notices] == [("copied-annotations", "copied.csv")]
    assert (result.pairs[0].verdict, result.pairs[0].macro) == ("cannot tell", None)
    assert set(result.tables["copied.csv"].auc.values()) == {None}
    with pytest.raises(KneekitError, match="copied into it"):
        lab.plan(tables, files[1], tmp_path / "worklist.csv", budget=10)


def test_a_copy_has_no_figures_and_leaves_the_other_tables_theirs(files, table, cli, lab_json):
    arguments = [table("copied.csv", TRUTH), *files[0], "--truth", files[1]]
    result, alone = lab_json("compare", *arguments), lab_json("compare", *arguments[1:])
    assert result["pairs"][2] == alone["pairs"][0]
    assert result["pairs"][0].keys() == alone["pairs"][0].keys()
    assert (result["pairs"][0]["difference"], result["tables"]["copied.csv"]["macro_auc"]) == (None, None)
    shown = cli("lab", "compare", *arguments).stdout
    assert "a.csv minus b.csv" in shown and "copied.csv minus" not in shown


def test_a_graded_table_is_not_its_own_judge(files):
    result = compare(files[0], files[0][0])
    assert (result.tables["a.csv"].macro_auc, result.pairs[0].verdict) == (None, "cannot tell")


def test_a_good_table_of_hard_labels_is_no_copy_and_a_disguised_copy_is_suspected(files, table):
    good = np.where(np.random.default_rng(0).random(TRUTH.shape) < 0.03, 1 - TRUTH, TRUTH)
    assert codes(compare([files[0][0], table("good.csv", good)], files[1])) == []
    assert codes(compare([files[0][0], table("soft.csv", 0.1 + 0.8 * TRUTH)], files[1])) == ["copied-annotations"]


def test_what_is_left_out_is_named(table):
    truth, holed = TRUTH[:58].copy(), B[5:, :11].copy()
    truth[:, 1] = np.arange(58) == 30
    holed[:4, 0] = np.nan
    arguments = [table("a.csv", A), table("b.csv", holed, first=5)], table("train.csv", truth)
    result = compare(*arguments)
    assert (result.studies, result.dropped) == (58, ["MCL", "Fracture"])
    assert codes(result) == ["mismatched-studies", "blank-score", "unscored-finding", "one-class"]
    assert result.tables["a.csv"].auc["ACL"] == pytest.approx(roc_auc_score(truth[:, 0], A[:58, 0]))
    filled = compare(*arguments, blank_score=0.2).tables["b.csv"].auc
    assert filled["ACL"] == pytest.approx(roc_auc_score(truth[:, 0], np.where(np.arange(58) < 9, 0.2, B[:58, 0])))
    assert filled["Fracture"] is None


@pytest.mark.parametrize("way", ["blank", "failed", "deleted"])
def test_a_table_gains_nothing_by_passing_over_its_worst_studies(files, table, way):
    worst = np.argsort(abs(B - TRUTH).sum(1)[:58])[-15:]
    uids, halves = [f"1.2.{row}" for row in worst], B.copy()
    halves[worst] = 0.5
    shy = table("shy.csv", B, sidecar=Sidecar(made_by="predict", unscored=uids) if way == "failed" else None)
    frame = pd.read_csv(shy, index_col=0)
    if way != "failed":
        frame.drop(uids).reindex(frame.index if way == "blank" else None).to_csv(shy)
    result = compare([files[0][0], shy], files[1])
    assert result.studies == 58
    assert result.tables["shy.csv"].macro_auc == pytest.approx(roc_auc_score(TRUTH[:58], halves[:58]))


def test_folds_are_compared_on_the_studies_that_they_held_out(files, table):
    folds = table("oof.csv", A[10:], first=10, sidecar=Sidecar(made_by="train", holds_predictions=True))
    result = compare([folds, table("poor.csv", POOR)], files[1])
    assert (result.studies, result.pairs[0].verdict) == (48, "oof.csv is better")


def test_a_table_of_a_part_is_measured_on_it_but_cannot_win(table):
    truth = table("train.csv", TRUTH)
    ahead = compare([table("part.csv", A[:150]), table("poor.csv", POOR)], truth)
    assert ahead.tables["part.csv"].macro_auc == pytest.approx(roc_auc_score(TRUTH[:150], A[:150]))
    assert (ahead.pairs[0].macro.delong.low > 0, ahead.pairs[0].verdict) == (True, "cannot tell")
    assert compare([table("part.csv", POOR[:150]), table("a.csv", A)], truth).pairs[0].verdict == "a.csv is better"


def test_a_plan_for_a_pilot_run_stays_within_it(files, table, tmp_path):
    lab.plan([files[0][0], table("pilot.csv", B[:100])], files[1], tmp_path / "list.csv", budget=50)
    assert max(int(uid[4:]) for uid in pd.read_csv(tmp_path / "list.csv").StudyInstanceUID) < 100


@pytest.mark.parametrize(
    ("truth", "first", "message"),
    [
        (TRUTH[:58], 1000, "other.csv: none of its 58"),
        (0 * TRUTH[:58], 0, "one class"),
        (np.nan * TRUTH[:5], 0, "no annotation"),
    ],
)
def test_annotations_that_cannot_judge(files, table, truth, first, message):
    with pytest.raises(KneekitError, match=message):
        compare(files[0], table("other.csv", truth, first=first))


def test_a_handful_of_studies_decides_nothing(table):
    tables = [table("a.csv", [0.9, 0.8, 0.2, 0.1]), table("b.csv", [0.1, 0.2, 0.8, 0.9])]
    pair = compare(tables, table("train.csv", [1, 1, 0, 0])).pairs[0]
    assert (pair.macro.delong.difference, pair.verdict) == (1, "cannot tell")


@pytest.mark.parametrize(("positives", "verdict"), [(4, "cannot tell"), (5, "a.csv is better")])
def test_a_few_positives_among_many_studies_decide_nothing(table, positives, verdict):
    scores = np.linspace(0.9, 0.1, 58)
    tables = [table("a.csv", scores), table("b.csv", scores[::-1])]
    result = compare(tables, table("train.csv", np.arange(58) < positives))
    assert result.pairs[0].macro.p_adjusted < 0.05
    assert (result.pairs[0].verdict, "rare-class" in codes(result)) == (verdict, positives < 5)


def test_tables_with_nothing_to_compare(files, table):
    late = np.where(np.arange(400)[:, None] < 58, np.nan, B)
    for values, message in [
        (np.nan * A, "b.csv: holds no score"),
        (A[:, :1], "share a finding"),
        (late, "blank on every annotated cell"),
    ]:
        with pytest.raises(KneekitError, match=message):
            compare([table("a.csv", np.where(np.arange(12) > 0, A, np.nan)), table("b.csv", values)], files[1])


def test_blank_and_grades_are_the_truths_as_in_evaluate(files, tmp_path, cli, lab_json):
    graded = pd.read_csv(files[1], index_col=0).replace({0: np.nan, 1: 3})
    graded.to_csv(tmp_path / "graded.csv")
    options = ["--truth", tmp_path / "graded.csv", "--blank=0", "--grades=3=1", "--empty-rows=fill"]
    result = lab_json("compare", *files[0], *options)
    assert [notice["code"] for notice in result["notices"]] == ["blank-rows"]  # one study has no finding at all
    assert result | {"notices": []} == lab_json("compare", *files[0], "--truth", files[1])
    evaluated = json.loads(cli("evaluate", files[0][0], *options, "--json").stdout)
    assert result["tables"]["a.csv"]["auc"] == pytest.approx(evaluated["auc"])
    assert lab_json("plan", *files[0], *options, "--budget=20", "--out", tmp_path / "list.csv")["cells"] == 20


def test_grades_reach_a_compared_table_only_by_its_name(files, table, tmp_path):
    grades = np.digitize(B, np.quantile(B, [0.4, 0.6, 0.8]))
    pd.read_csv(files[0][1], index_col=0).mul(0).add(grades).to_csv(tmp_path / "graded.csv")
    result = compare([files[0][0], tmp_path / "graded.csv"], files[1], grades=["graded.csv:0=0,1=0.2,2=0.6,3=1"])
    assert result.tables["graded.csv"].macro_auc == pytest.approx(roc_auc_score(TRUTH[:58], grades[:58]))


def test_a_fused_truth_judges_only_tables_that_are_not_in_it(files, table, tmp_path):
    tables, fused = [files[0][0], table("poor.csv", POOR)], tmp_path / "fused.csv"
    for third, verdict in [(table("third.csv", TRUTH[:58]), "a.csv is better"), (tables[0], "cannot tell")]:
        lab.fuse([files[1], table("second.csv", TRUTH[:58]), third], fused, method="majority")
        result = compare(tables, fused)
        assert (result.pairs[0].verdict, codes(result)[-1]) == (verdict, "derived-truth")
        assert (result.tables["a.csv"].macro_auc is None) == (third == tables[0])


def test_a_models_predictions_are_never_the_judge(files, table):
    predictions = table("oof.csv", B, sidecar=Sidecar(made_by="train", values="probabilities"))
    result = compare([files[0][0], table("poor.csv", POOR)], predictions)
    assert result.pairs[0].macro.delong.low > 0
    assert (result.pairs[0].verdict, codes(result)) == ("cannot tell", ["derived-truth"])
    assert (result.measures, compare(*files).measures) == ("agreement", "accuracy")


def test_only_studies_that_no_model_trained_on_are_compared(files, table):
    def run(seen):
        own = table("own.csv", A, sidecar=Sidecar(made_by="predict", in_sample=[f"1.2.{n}" for n in range(seen)]))
        return compare([own, files[0][1]], files[1])

    assert (run(8).studies, codes(run(8))) == (50, ["in-sample"])
    with pytest.raises(KneekitError, match="in-sample"):
        run(58)


def test_a_filled_worklist_settles_it(files, settled):
    before, after = compare(*files).pairs[0], settled
    assert (before.verdict, after.verdict) == ("cannot tell", "a.csv is better")
    assert after.macro.powered.low < roc_auc_score(TRUTH, A) - roc_auc_score(TRUTH, B) < after.macro.powered.high
    assert after.macro.delong == before.macro.delong


def test_the_plan_foresees_its_interval_and_is_seeded(files, filled_cells, settled, tmp_path):
    outlook = lab.plan(*files, tmp_path / "again.csv", budget=1500).pairs[0]
    lab.plan(*files, tmp_path / "other.csv", budget=1500, seed=1)
    again, other = (pd.read_csv(tmp_path / name, dtype=str) for name in ("again.csv", "other.csv"))
    assert again.drop(columns="label").equals(filled_cells.drop(columns="label")) and not again.equals(other)
    assert outlook.half_width_expected == pytest.approx(settled.macro.powered.half_width, rel=0.2)


def test_a_worklist_survives_a_spreadsheet(files, worklist, settled):
    def retyped(cells):
        labels = cells.label.map({"1": "TRUE", "0": "no"})
        return cells.assign(label=labels, draw_chance=cells.draw_chance.str.replace(".", ","))[::-1]

    assert compare(*files, worklist=worklist(retyped, sep=";")).pairs[0].macro.powered == settled.macro.powered


@pytest.mark.parametrize("words", [("yes", "none"), ("present", "absent"), ("Positive", "nil"), ("1", "negative")])
def test_a_worklist_can_be_filled_in_words(files, worklist, settled, words):
    worded = worklist(lambda cells: cells.assign(label=cells.label.map(dict(zip("10", words, strict=True)))))
    assert compare(*files, worklist=worded).pairs[0].macro == settled.macro


def test_rows_left_blank_or_deleted_widen_the_interval_alike(files, worklist, settled):
    deleted = compare(*files, worklist=worklist(lambda cells: cells[:600]))
    blank = compare(*files, worklist=worklist(lambda cells: cells.assign(label=cells.label[:600])))
    assert deleted.pairs[0].macro.powered == blank.pairs[0].macro.powered
    assert blank.pairs[0].macro.powered.se > 1.4 * settled.macro.powered.se
    assert (codes(blank), blank.worklist_cells) == (["unfilled-cells"], 600)


def test_planned_cells_merged_into_the_truth_are_not_counted_as_annotations(files, worklist, settled, table):
    merged = np.where(np.arange(400)[:, None] < 58, TRUTH, np.nan)
    for uid, name, label in pd.read_csv(worklist()).to_numpy()[:, :3]:
        merged[int(uid[4:]), FINDINGS.index(name)] = label
    result = compare(files[0], table("merged.csv", merged), worklist=worklist())
    assert result.pairs[0].macro == settled.macro
    assert codes(result) == ["already-annotated"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda cells: cells.assign(label=""), "0 of 1500 cells"),
        (lambda cells: cells.assign(label=cells.label.replace("0", "None")), "can mean absent, or no answer"),
        (lambda cells: cells.assign(label="ask Jane Doe"), "line 2: 'label' is <text of 12 characters>"),
        (lambda cells: cells.assign(label="0.5"), "line 2: 'label' is 0.5"),
        (lambda cells: cells.assign(label="maybe"), "line 2: 'label' is 'maybe'. Give 1 for present"),
        (lambda cells: cells.assign(draw_chance=cells.draw_chance.astype(float).round(2)), "has been rounded"),
        (lambda cells: cells.assign(label=cells.label.replace("0", "")), "only 1s and blanks"),
        (lambda cells: cells.assign(label=cells.label.mask(cells.finding == "MCL")), "cells of MCL filled in"),
        (lambda cells: cells.assign(draw_chance="0.00"), "with all its digits"),
        (lambda cells: cells.assign(StudyInstanceUID="9.9"), "no study 9.9, so this is not a cell of this plan"),
        (lambda cells: cells.assign(finding=["PCL", *cells.finding[1:]]), "line 2: 'finding' is 'PCL'"),
        (lambda cells: pd.concat([cells[:20], cells[:1]]), "also on line 2"),
        (lambda cells: cells.assign(plan="n1500-00000000"), "planned for other cells"),
        (lambda cells: cells.drop(columns="plan"), "no column 'plan'"),
    ],
)
def test_bad_worklists(files, worklist, edit, message):
    with pytest.raises(KneekitError, match=message):
        compare(*files, worklist=worklist(edit))


def test_a_chance_that_is_round_by_rights_is_taken(table, tmp_path):
    first = A[:98, :2]
    arguments = (
        [table("a.csv", first), table("b.csv", np.where([True, False], first, 1 - first))],
        table("t.csv", TRUTH[:58]),
    )
    lab.plan(*arguments, tmp_path / "list.csv", budget=78)
    cells = pd.read_csv(tmp_path / "list.csv", dtype=str).assign(label=[0, 1] * 39)
    cells.to_csv(tmp_path / "list.csv")
    assert set(cells.draw_chance) == {"1", "0.95"}
    assert compare(*arguments, worklist=tmp_path / "list.csv").worklist_cells == 78


def test_a_plan_draws_blank_cells_too(files, table, tmp_path):
    holed = B.copy()
    holed[200:, 0] = np.nan
    lab.plan([files[0][0], table("holed.csv", holed)], files[1], tmp_path / "list.csv", budget=300)
    assert any(int(uid[4:]) >= 200 for uid in pd.read_csv(tmp_path / "list.csv").query("finding == 'ACL'").iloc[:, 0])


@pytest.mark.parametrize(("name", "findings"), [("worklist.csv", 2), ("worklist-blank-score.csv", 3)])
def test_worklists_that_the_first_release_planned_are_taken(name, findings):
    """Table a has blank cells and lacks two studies; b has a failed study and an in-sample one."""
    folder = Path(__file__).with_name("planned_by_0.1.0")
    tables, truth = [folder / "a.csv", folder / "b.csv"], folder / "truth.csv"
    result = compare(tables, truth, worklist=folder / name)
    assert (result.worklist_cells, result.studies, len(result.pairs[0].findings)) == (20, 24, findings)
    assert result.pairs[0].findings["ACL"].delong == compare(tables, truth).pairs[0].findings["ACL"].delong
    assert result.pairs[0].macro.powered.se > 0
    assert ("unfilled-cells" in codes(result)) == (name == "worklist.csv")


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace(",,", ",présent,", 1),
        lambda text: text.replace(",,", ",1,", 1).rstrip() + ",a remark\n",
        lambda text: text.replace(",plan", ",plan,answer").rstrip() + ",1\n",
    ],
)
def test_only_an_untouched_list_is_replaced(files, tmp_path, edit):
    out = tmp_path / "list.csv"
    for _ in range(2):
        lab.plan(*files, out, budget=20)
    out.write_bytes(content := edit(out.read_text()).encode("cp1252"))
    with pytest.raises(KneekitError, match="would be lost"):
        lab.plan(*files, out, budget=20)
    assert out.read_bytes() == content


def test_a_plan_never_overwrites_annotations(files, worklist):
    filled = worklist()
    for out, budget, message in [(filled, 5, "would be lost"), (files[1], 5, "is the input")]:
        before = out.read_bytes()
        with pytest.raises(KneekitError, match=message):
            lab.plan(*files, out, budget=budget)
        assert out.read_bytes() == before
    with pytest.raises(KneekitError, match="4,104 are not annotated"):
        lab.plan(*files, filled.with_name("new.csv"), budget=5000)
    with pytest.raises(KneekitError, match="needs 10 cells"):
        lab.plan(*files, filled.with_name("new.csv"), budget=9)
