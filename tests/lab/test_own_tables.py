"""The user's own findings, id column and tables in memory, through every command that reads tables."""

import json
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

import lab
from kneekit import KneekitError, read_labels
from kneekit.tables.sidecar import read_sidecar

FINDINGS = ["T2*", "T2", "macro", "$\\frac$ [b]", "=Ödem", "None"]
OWN = {"findings": FINDINGS, "id_column": "Case"}
OPTIONS = [*(f"--finding={name}" for name in FINDINGS), "--id-column=Case"]

RNG = np.random.default_rng(0)
CASES = pd.Index([f"{number:04}" for number in range(120)], name="Case")
TRUTH = pd.DataFrame(RNG.random((120, len(FINDINGS))) < 0.4, CASES, FINDINGS).astype(float)
A, B, C = ((0.3 * TRUTH + 0.7 * RNG.random(TRUTH.shape)).round(4) for _ in range(3))
ANNOTATED = TRUTH[:50]


def codes(result):
    return [notice.code for notice in result.notices]


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, frame in {"a": A.assign(Plica=0), "b": B, "truth": ANNOTATED}.items():
        frame.to_csv(f"{name}.csv")


def filled(path):
    cells = read(path)
    return cells.assign(label=[TRUTH.loc[case, name.lstrip("'")] for case, name in cells.to_numpy()[:, :2]])


@pytest.mark.parametrize(
    "command",
    [
        "fuse a.csv b.csv --out out.csv",
        "agree a.csv b.csv --out out.csv",
        "fuse a.csv b.csv --truth truth.csv --method stack --out out.csv",
        "plan a.csv b.csv --truth truth.csv --budget 20 --out out.csv",
        "simulate --truth a.csv --out out",
    ],
)
def test_outputs_keep_the_findings_and_the_id_column(cli, command):
    assert cli("lab", *command.split(), *OPTIONS).stderr.count("Plica") == 1
    out = "out/source-1.csv" if "simulate" in command else "out.csv"
    assert (read_sidecar(out).findings, read_sidecar(out).id_column) == (FINDINGS, "Case")
    assert set(read(out).Case) <= set(CASES)
    assert "--finding Plika" in cli("lab", *command.split(), *OPTIONS, "--finding=Plika", status=1).stderr


def test_each_finding_gets_its_own_figures_and_its_name_stays_text(cli):
    command = ["lab", "compare", "a.csv", "b.csv", "--truth=truth.csv", "--resamples=100", *OPTIONS]
    result = json.loads(cli(*command, "--json").stdout)
    aucs = {name: roc_auc_score(ANNOTATED[name], A[name][:50]) for name in FINDINGS}
    assert result["tables"]["a.csv"]["auc"] == pytest.approx(aucs)
    assert list(result["pairs"][0]["findings"]) == FINDINGS
    shown = cli(*command, "--plot=forest.svg")
    assert [shown.stdout.count(name) for name in FINDINGS[2:]] == [4, 2, 2, 2]  # the mean is called macro too
    assert "Plica" in shown.stderr
    assert [text for text in ET.parse("forest.svg").getroot().itertext() if text in FINDINGS] == [*FINDINGS, "macro"]


def test_sidecars_give_the_findings_and_the_id_column():
    paths = [each.path for each in lab.write_sources(TRUTH, "sources", **OWN)]
    lab.fuse(paths, "fused.csv", method="mean")
    fused = read_labels("fused.csv")
    assert (list(fused.findings), fused.id_column) == (FINDINGS, "Case")
    mean = pd.concat([read_labels(path).scores for path in paths]).groupby(level=0).mean()
    assert fused.scores.to_numpy() == pytest.approx(mean.loc[fused.uids].to_numpy(), abs=1e-5, nan_ok=True)


def test_tables_in_memory_give_what_files_give():
    tables = {"rules": A.reset_index(), "gpt/4": read_labels(B, **OWN)}
    in_memory = lab.compare(tables, ANNOTATED, resamples=100, **OWN).pairs[0]
    assert (in_memory.first, in_memory.second) == ("rules", "gpt/4")
    assert in_memory.macro == lab.compare(["a.csv", "b.csv"], "truth.csv", resamples=100, **OWN).pairs[0].macro
    assert lab.agree(tables, "out.csv", **OWN).kappa["T2"] == pytest.approx(cohen_kappa_score(A.T2 > 0.5, B.T2 > 0.5))
    assert list(read("out.csv")) == ["Case", "finding", "rules", "gpt/4"]
    assert "rules" not in read_sidecar("out.csv").model_dump_json()
    assert lab.fuse([A, "b.csv", C], **OWN).sources == ["table 1", "b.csv", "table 3"]
    assert lab.fuse([C, B, C], **OWN).sources == ["table 1", "table 2"]


@pytest.mark.parametrize("graded", [3 * TRUTH, "graded.csv"])
def test_a_tables_name_serves_in_errors_and_in_grades(graded):
    (3 * TRUTH).to_csv("graded.csv")
    tables = {"reader": graded, "rules": TRUTH.where(A > 0.2)}
    with pytest.raises(KneekitError, match=r"^(reader|graded.csv), line \d+: 'T2\*' is '3"):
        lab.fuse(tables, **OWN)
    assert np.array_equal(lab.fuse(tables, grades=["reader:0=0,3=1"], **OWN).labels.scores, TRUTH)


@pytest.mark.parametrize("findings", [FINDINGS, ["T2"]])
def test_a_truth_that_was_fused_in_memory_does_not_judge_its_source(findings):
    truth = lab.fuse([A, TRUTH, 0.9 * TRUTH], method="majority", **OWN).labels
    result = lab.compare(["a.csv", B], truth, resamples=100, findings=findings, id_column="Case")
    assert [card.macro_auc is None for card in result.tables.values()] == [True, False]


def test_a_second_truth_is_not_dropped():
    with pytest.raises(KneekitError, match="the truth: is given as a list"):
        lab.compare(["a.csv", "b.csv"], ["truth.csv", "a.csv"], **OWN)


def test_a_worklist_comes_back_as_a_file_or_a_dataframe_with_the_findings_in_any_order():
    arguments = ["a.csv", "b.csv"], "truth.csv"
    lab.plan(*arguments, "list.csv", budget=420, **OWN)
    cells = filled("list.csv")
    gap = roc_auc_score(TRUTH, A) - roc_auc_score(TRUTH, B)
    backwards = lab.compare(*arguments, worklist=cells, resamples=100, findings=FINDINGS[::-1], id_column="Case")
    assert backwards.pairs[0].macro.powered.difference == pytest.approx(gap)
    cells.assign(remark=["hard to tell", *[""] * 419], empty="").to_csv("list.csv", index=False)
    by_sidecar = lab.compare(*arguments, worklist="list.csv", resamples=100, id_column="Case")
    assert by_sidecar.pairs[0].macro.powered.difference == pytest.approx(gap)
    assert str(by_sidecar.notices[-1]) == "nothing is read from 1 column (list.csv: remark)"
    with pytest.raises(KneekitError, match="has cells of None, which this comparison does not read"):
        lab.compare(*arguments, worklist=cells, findings=FINDINGS[:-1], id_column="Case")


def test_a_worklist_of_one_finding_settles_only_that():
    lab.plan([A, B], ANNOTATED, "list.csv", budget=30, findings="T2", id_column="Case")
    result = lab.compare([A, B], ANNOTATED, worklist=filled("list.csv"), resamples=100, **OWN)
    assert (list(result.pairs[0].findings), result.worklist_cells) == (["T2"], 30)
    assert (codes(result), len(result.dropped)) == (["unscored-finding"], len(FINDINGS) - 1)


@pytest.fixture
def long_frame():
    by_source = pd.concat({"a": A, "b": B}, names=["source"])
    return by_source.rename_axis(columns="finding").stack().rename("label").reset_index()


def test_a_long_table_takes_an_id_column_and_findings(long_frame):
    assert lab.fuse(long_frame, id_column="Case").probabilities.keys() == set(FINDINGS)
    result = lab.fuse(long_frame.assign(weight=2), "out.csv", id_column="Case", findings=["T2", "none"])
    assert result.probabilities["T2"][:, 1] == pytest.approx((A.T2 + B.T2).to_numpy() / 2)
    assert list(read("out.csv"))[:3] == ["Case", "finding", "label"]
    assert read_sidecar("out.csv").findings == ["T2", "none"]
    column, rows = map(str, result.notices[:2])
    assert "weight" in column and rows.startswith("T2*, macro") and "on 960 rows" in rows
    with pytest.raises(KneekitError, match="--finding PCL"):
        lab.fuse(long_frame, id_column="Case", findings="PCL")
    with pytest.raises(KneekitError, match="for --finding to choose from"):
        lab.fuse(long_frame.drop(columns="finding"), id_column="Case", findings="PCL")


def test_findings_of_a_long_table_that_vanish_or_merge_are_named():
    rows = [(1, finding, source, 1) for finding in ("ACL", "ACL+") for source in "ab"] + [(1, "PCL", "a", None)]
    frame = pd.DataFrame(rows, columns=["item", "finding", "source", "label"])
    notices = {(notice.code, notice.where) for notice in lab.agree(frame).notices}
    assert notices > {("similar-names", "ACL, ACL+"), ("unscored-finding", "PCL")}
    assert list(lab.agree(frame, findings=["ACL", "ACL+"]).kappa) == ["ACL", "ACL+"]


def test_other_sheets_and_unnamed_columns_of_a_long_table_are_named(long_frame):
    with pd.ExcelWriter("long.xlsx") as workbook:
        long_frame.query("finding == 'T2'").to_excel(workbook, sheet_name="first reading")
        pd.DataFrame({"id": ["0001"], "label": [1]}).to_excel(workbook, sheet_name="second reading")
    assert sorted(codes(lab.agree("long.xlsx", id_column="Case"))) == ["unused-column", "unused-sheet"]


@pytest.mark.parametrize("option", ["--truth=a.csv", "--id-column=Study"])
def test_a_second_value_of_an_option_is_not_dropped(cli, option):
    refusal = cli("lab", "compare", "a.csv", "b.csv", "--truth=truth.csv", *OPTIONS, option, status=2)
    assert "more than once" in refusal.stderr
