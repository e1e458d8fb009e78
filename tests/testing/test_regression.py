import json
import sys
from types import SimpleNamespace

import pandas as pd
import pytest
from click.testing import CliRunner

import kneekit
from kneekit.cli.main import main
from kneekit.reports import ReportError
from kneekit.testing import assert_no_regression
from kneekit.testing.regression import compare, run_extractor
from kneekit.testing.regression_golden import load_golden

GOLDEN = """
language = "en"

[[report]]
id = "torn"
text = "ACL torn."
present = ["ACL"]

[[report]]
id = "denied"
kinds = ["negation"]
text = "The ACL is not torn."
absent = ["ACL"]

[[report]]
id = "hedged"
text = "ACL possibly torn."
uncertain = ["ACL"]

[[report]]
id = "right-only"
side = "R"
text = "Right knee: ACL ruptured. Left knee: ACL intact."
present = ["ACL"]
"""


def naive(text):
    return {"ACL": 0.9} if "torn" in text else {}


def run(*arguments):
    return CliRunner().invoke(main, ["regress", *arguments], catch_exceptions=False)


@pytest.fixture(autouse=True)
def golden(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "golden").mkdir()
    (tmp_path / "golden" / "en.toml").write_text(GOLDEN)
    return load_golden("golden")


def test_figures_worked_out_on_paper(golden):
    # Positives score 0.9 and blank, the one negative 0.9: a tie and a loss. The hedged report is left out.
    acl = compare(golden, run_extractor(naive, golden)).by_finding["ACL"]
    assert (acl.macro_auc, acl.missed, acl.false, acl.right) == (0.25, 0.5, 1.0, 0.25)


def test_a_gain_does_not_excuse_a_loss(golden):
    before = run_extractor(naive, golden)
    now = run_extractor(lambda text: {"ACL": "present" if "ruptured" in text else "absent"}, golden)
    regression = compare(golden, now, before)
    changes = [(change.report, change.worse) for change in regression.changes]
    assert changes == [("torn", True), ("denied", False), ("right-only", False)]
    assert regression.regressed and regression.by_kind["negation"].better == 1


def test_a_fall_in_auc_is_a_regression_though_no_state_changes(golden):
    before = run_extractor(lambda text: {"ACL": 0.1 if "not" in text else 0.4}, golden)
    regression = compare(golden, run_extractor(lambda text: {"ACL": 0.4}, golden), before)
    assert (regression.changes, regression.auc_change, regression.regressed) == ([], -0.5, True)


def test_a_harmful_lexicon_exits_with_1_until_it_is_accepted(tmp_path):
    assert run("golden", "--save", "golden/baseline.csv").exit_code == 0
    assert "No regression" in run("golden").stderr
    (tmp_path / "bad.toml").write_text('language = "en"\n[terms]\nfiller = ["not"]')
    result = run("golden", "--lexicon", "bad.toml")
    assert result.exit_code == 1
    assert ["denied", "ACL", "absent", "absent", "present", "worse"] in map(str.split, result.stdout.splitlines())
    assert run("golden", "--lexicon", "bad.toml", "--save", "other.csv").exit_code == 1
    assert run("golden", "--lexicon", "bad.toml", "--save", "golden/baseline.csv").exit_code == 0
    assert run("golden", "--lexicon", "bad.toml").exit_code == 0


def test_an_extractor_in_the_working_folder(tmp_path):
    (tmp_path / "my_knee_rules.py").write_text(
        "def extract(text, side):\n    print(text)\n    return {'ACL': side == 'R'}"
    )
    result = run("golden", "--extractor", "my_knee_rules:extract", "--json")
    assert result.exit_code == 0 and json.loads(result.stdout)["overall"]["macro_auc"] == 0.75


@pytest.mark.parametrize("answer", [{}, {"ACL": None}, {"ACL": "silent"}, {"ACL": 0}, {"ACL": 1}, {"ACL": 0.5}])
def test_a_useless_extractor_does_not_pass_without_a_baseline(answer):
    assert kneekit.regress("golden", extractor=lambda text: answer).regressed


def test_a_weak_extractor_passes_once_it_has_a_baseline(tmp_path):
    (tmp_path / "my_weak_rules.py").write_text("def extract(text):\n    return {'ACL': 0.9} if 'torn' in text else {}")
    weak = ["golden", "--extractor", "my_weak_rules:extract"]
    result = run(*weak)
    assert result.exit_code == 1 and "--baseline" in result.stderr
    assert [run(*weak, flag, "before.csv").exit_code for flag in ("--save", "--save", "--baseline")] == [0, 0, 0]


@pytest.mark.parametrize("rows", ["torn,1", "torn,\ndenied,\nhedged,\nright-only,"])
def test_a_table_of_few_or_no_answers_neither_passes_nor_lets_another_pass(tmp_path, rows):
    (tmp_path / "thin.csv").write_text(f"StudyInstanceUID,ACL\n{rows}\n")
    for flags in ([], ["--baseline", "thin.csv"], ["--save", "new.csv"]):
        assert run("golden", "--table", "thin.csv", *flags).exit_code == 1
    assert not (tmp_path / "new.csv").exists()
    assert "the baseline" in kneekit.regress("golden", extractor=naive, baseline="thin.csv").unproven
    assert not kneekit.regress("golden", baseline="thin.csv").got_worse


def test_saving_over_a_baseline_without_a_sidecar_keeps_the_old_one(tmp_path):
    old = "StudyInstanceUID,ACL\ntorn,1\ndenied,0\n"
    for name in ("golden/baseline.csv", "mine.csv"):
        (tmp_path / name).write_text(old)
    assert [run("golden", flag, "mine.csv").exit_code for flag in ("--save", "--export")] == [1, 1]
    first, second = (run("golden", "--save", "golden/baseline.csv") for _ in range(2))
    assert (first.exit_code, second.exit_code) == (0, 0)
    assert "set-aside" in first.stderr and "set-aside" not in second.stderr
    assert (tmp_path / "golden/baseline.csv.earlier").read_text() == (tmp_path / "mine.csv").read_text() == old


@pytest.mark.parametrize(
    "extractor", [float, lambda text: {text: 1}, lambda text: {"ACL": text}, lambda text: {"ACL": text.split()}]
)
def test_no_error_quotes_a_report(golden, extractor):
    with pytest.raises(ReportError) as stopped:
        run_extractor(extractor, golden[1:])
    assert "torn" not in str(stopped.value)


def test_another_tools_table_by_way_of_export(tmp_path):
    assert run("golden", "--export", "reports.csv").exit_code == 0
    CliRunner().invoke(main, ["labels", "reports.csv", "--sides", "reports.csv", "--out", "theirs.csv"])
    assert json.loads(run("golden", "--table", "theirs.csv", "--json").stdout)["overall"]["right"] == 1
    (tmp_path / "short.csv").write_text("StudyInstanceUID,ACL\ntorn,1\n")
    result = run("golden", "--table", "short.csv", "--baseline", "theirs.csv")
    assert result.exit_code == 1 and "lacks denied, hedged, right-only" in result.stderr


@pytest.mark.parametrize(
    ("extractor", "complaint"),
    [
        (lambda text: 1 / 0, "torn: the extractor raised ZeroDivisionError"),
        (lambda text: sys.exit(0), "torn: the extractor raised SystemExit"),
        (max, "returned str"),
        (lambda text: {"ACL": SimpleNamespace(score=1, state=["present"])}, "gave the state"),
        (lambda text: [0.5] * 12, "returned list"),
        (lambda text: {"acl": 1}, "named 'acl'"),
        (lambda text: {"ACL": 90}, "gave 90"),
        (lambda text: {"ACL": "yes"}, "the state 'yes'"),
    ],
)
def test_a_faulty_extractor_is_told_its_fault(golden, extractor, complaint):
    with pytest.raises(ReportError, match=complaint):
        run_extractor(extractor, golden)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('id = "denied"', 'id = "torn"', "used twice"),
        ('absent = ["ACL"]', 'absent = ["ACl"]', "Did you mean 'ACL'"),
        ('absent = ["ACL"]', 'absent = ["ACL"]\nminor = ["ACL"]', "listed twice"),
        ("absent =", "absnet =", "absnet"),
    ],
)
def test_a_faulty_golden_file_is_refused(tmp_path, old, new, complaint):
    (tmp_path / "golden" / "en.toml").write_text(GOLDEN.replace(old, new))
    result = run("golden")
    assert result.exit_code == 1 and "en.toml" in result.stderr and complaint in result.stderr


def test_a_script_that_exits_as_it_is_imported_is_no_success(tmp_path):
    (tmp_path / "my_knee_script.py").write_text("raise SystemExit(0)")
    result = run("golden", "--extractor", "my_knee_script:extract")
    assert result.exit_code == 1 and "cannot be imported (SystemExit" in result.stderr


@pytest.mark.parametrize("flag", ["--save", "--export"])
@pytest.mark.parametrize("name", ["mine.txt", "golden/en.toml", "rules.py"])
def test_no_output_replaces_a_golden_file_or_an_extractor(tmp_path, flag, name):
    for path in ("mine.txt", name):
        (tmp_path / path).write_text(GOLDEN)
    assert run("mine.txt", flag, name).exit_code == 1
    assert (tmp_path / name).read_text() == GOLDEN


@pytest.mark.parametrize("flags", ["--table t.csv --extractor a:b", "--export r.csv --lexicon mine.toml"])
def test_flags_that_exclude_each_other_are_wrong_usage(flags):
    assert run("golden", *flags.split()).exit_code == 2


def test_the_function_returns_the_regression(tmp_path):
    assert kneekit.regress("golden", save="before.csv").baseline is None
    regression = kneekit.regress("golden", extractor=naive, baseline="before.csv")
    assert (regression.regressed, regression.reports, regression.baseline) == (True, 4, "before.csv")


def test_the_assertion_names_the_reports_that_got_worse():
    kneekit.regress("golden", save="before.csv")
    assert assert_no_regression("golden", baseline="before.csv").overall.right == 1
    with pytest.raises(AssertionError) as failure:
        assert_no_regression("golden", extractor=naive, baseline="before.csv")
    assert "denied, ACL: should be absent, was absent, is now present" in str(failure.value)
    assert "right-only, ACL" in str(failure.value) and "torn" not in str(failure.value)
    with pytest.raises(AssertionError, match="silent on every finding"):
        assert_no_regression("golden", extractor=lambda text: {})


def test_findings_of_ones_own_are_judged_on_ones_own_golden_reports(tmp_path):
    (tmp_path / "golden" / "en.toml").write_text(GOLDEN.replace("ACL", "PCL"))

    def sound(text):
        return {"PCL": "not" not in text and "possibly" not in text, "Plica": 1}

    first = kneekit.regress("golden", extractor=sound, save="before.csv")
    assert (list(first.by_finding), first.overall.macro_auc, first.regressed) == (["PCL"], 1, False)
    assert [notice.code for notice in first.notices] == ["unused-column"]
    later = kneekit.regress("golden", extractor=lambda text: {"PCL": "torn" in text}, baseline="before.csv")
    assert {change.report for change in later.changes if change.worse} == {"denied", "right-only"}
    with pytest.raises(ReportError, match="Did you mean 'PCL'"):
        kneekit.regress("golden", extractor=lambda text: {"pcl": 1})


def test_answers_may_be_a_dataframe_with_any_id_column():
    answers = pd.DataFrame({"Case": ["torn", "denied", "hedged", "right-only"], "ACL": [1, 0, 0.5, 1]})
    assert kneekit.regress("golden", table=answers, baseline=answers, id_column="Case").overall.macro_auc == 1
