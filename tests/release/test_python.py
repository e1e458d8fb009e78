"""The Python in the manual of release 0.1.0 still runs: its blocks, and the names and calls in its prose and tables."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kneekit
import lab
from kneekit import reports, testing
from tests.release.examples import PAGES
from tests.support import MICRO, REPOSITORY, rows_of

TABLE = "encoding blank grades"
COLUMNS = "id_column report_column"
TRAINING = f"studies recipe overrides fold init device restart replace progress {COLUMNS} {TABLE}"
LLM = "reader endpoint model key_env concurrency timeout retries proxy request journal"
CALLS = {  # module, function: its positional parameters and its keywords
    (kneekit, "benchmark"): ("data", "studies recipe overrides workers progress"),
    (kneekit, "blend"): ("inputs out", "weights combine encoding"),
    (kneekit, "build_cache"): ("data out", "split recipe overrides only corrections shard workers scheduler progress"),
    (kneekit, "bundle"): ("package out", "pythons add_wheels skip_wheels time_budget progress"),
    (kneekit, "coverage"): ("studies", f"out plot lexicons encoding {COLUMNS} progress"),
    (kneekit, "demo"): ("folder", "seed studies test_studies overrides workers progress"),
    (kneekit, "evaluate"): ("table truth", f"id_column {TABLE}"),
    (kneekit, "explain"): ("text side", "lexicons scores"),
    (kneekit, "labels"): ("studies out", f"sides lexicons scores encoding {COLUMNS} {LLM} progress"),
    (kneekit, "link"): ("data table out", f"{COLUMNS} ignore_leading_zeros encoding workers progress"),
    (kneekit, "open_cache"): ("path", ""),
    (kneekit, "predict"): ("data package out", "combine only corrections explain time_budget device workers progress"),
    (kneekit, "qc"): ("cache out", "studies progress"),
    (kneekit, "regress"): ("golden", "extractor table baseline save lexicons scores progress"),
    (kneekit, "scan"): ("data out", "split recipe overrides only corrections workers progress"),
    (kneekit, "synthesise"): (
        "out studies",
        "test_studies seed size quirks lesions syntax annotated omit_rate overcall_rate duplicate_rate workers",
    ),
    (kneekit, "train"): ("cache out", f"labels objective {TRAINING}"),
    (kneekit, "verify"): ("path", "progress"),
    (reports, "described_sides"): ("text", "lexicon"),
    (reports, "read_report"): ("text side", "lexicon scores"),
    (reports, "read_reports"): ("reports sides", "lexicon scores"),
    (testing, "write_study"): ("folder quirks", "seed side findings size lesions"),
    (lab, "agree"): ("tables out", TABLE),
    (lab, "compare"): ("tables truth", f"worklist seed {TABLE}"),
    (lab, "explore"): ("out", "lams steps seed"),
    (lab, "fuse"): ("tables out", f"method {TABLE}"),
    (lab, "plan"): ("tables truth out", f"budget seed {TABLE}"),
    (lab, "simulate"): ("scenarios", "methods seeds studies annotated"),
    (lab, "sweep_toy"): ("annotators", "lams seeds objective column_dominant steps"),
    (lab, "train_on_sources"): ("cache out", f"sources settings per_study {TRAINING}"),
    (lab, "train_toy"): ("annotators", "lam objective column_dominant steps seed"),
    (lab, "write_sources"): ("truth out", f"scenario seed {TABLE}"),
}


@pytest.mark.parametrize(("module", "name"), CALLS, ids=[name for _, name in CALLS])
def test_a_call_that_was_valid_still_binds(module, name):
    positional, keywords = (names.split() for names in CALLS[module, name])
    bound = inspect.signature(getattr(module, name)).bind(*positional, **dict.fromkeys(keywords))
    assert all(bound.arguments[parameter] == parameter for parameter in positional)


def test_the_pipeline_as_functions(workspace):
    class Squared(kneekit.Objective):
        def forward(self, output, targets, progress):
            errors = output.logits.sigmoid()[:, None] - targets.scores
            return (errors**2 * targets.weights).mean((1, 2))

    kneekit.labels("data/train.csv", "labels.csv")
    kneekit.build_cache("data", "cache", recipe="tiny", overrides=MICRO, workers=1)
    kneekit.train("cache", "package", labels=["labels.csv", "data/truth.csv"], objective=Squared(), device="cpu")
    kneekit.predict("data", "package", "submission.csv", device="cpu", workers=1)
    assert len(rows_of("submission.csv")) == 5
    with pytest.raises(kneekit.KneekitError):
        kneekit.open_cache("data")


def test_a_notice_has_a_code_a_detail_and_a_place():
    notice = kneekit.Notice("gap", "a detail", "a place")
    assert (notice.code, notice.detail, notice.where) == ("gap", "a detail", "a place")


def test_the_example_recipe(workspace, cli):
    Path("mine.toml").write_text(PAGES["recipes"]["toml"][0])
    cli("cache", "data", "--split", "test", "--shard", "0/2", "--out", "cache", "--recipe", "mine.toml", "--workers", 1)
    cache = kneekit.open_cache("cache")
    assert {volume.shape[1:] for study in cache.values() for volume in study.pixels.values()} == {(384, 384)}


def test_reading_reports(tmp_path):
    exec(PAGES["reports"]["python"][0], {})
    text = "Right knee: ACL torn, small effusion. Left knee: normal."
    reading = reports.read_report(text, "R", scores=reports.load_scores())
    assert isinstance(reading, reports.ReportReading) and isinstance(reading["ACL"], reports.Reading)
    assert isinstance(reading["ACL"].mentions[0], reports.Mention)
    assert reading.sides == reports.described_sides(text) == {"L", "R"}
    assert [notice.code for notice in reading.notices] == ["two-knee-report"]
    both = reports.read_reports({"right": text, "left": text, "missing": ""}, {"right": "R", "left": "L"})
    assert both["right"]["ACL"].state == "present" != both["left"]["ACL"].state

    (tmp_path / "it.toml").write_text(PAGES["reports"]["toml"][0])
    lexicon = reports.load_lexicon([tmp_path / "it.toml"])
    italian = reports.read_report("Rottura del legamento crociato anteriore. Senza versamento.", lexicon=lexicon)
    assert (italian["ACL"].state, italian["Effusion"].state) == ("present", "absent")


def test_regress_gives_a_verdict(tmp_path):
    (tmp_path / "en.toml").write_text(PAGES["reports"]["toml"][2])
    kneekit.regress(tmp_path, save=tmp_path / "baseline.csv")
    assert not kneekit.regress(tmp_path, baseline=tmp_path / "baseline.csv").regressed
    assert kneekit.regress(tmp_path, extractor=lambda text: {"ACL": 0.1}, baseline=tmp_path / "baseline.csv").regressed


@pytest.mark.slow
def test_a_baseline_of_the_golden_reports_still_holds_every_one_of_them():
    """The release saved this baseline, with the first extractor below. It is keyed by the golden reports' ids."""
    saved = Path(__file__).with_name("golden-baseline.csv")
    same = kneekit.regress(extractor=lambda text: {"ACL": "ACL" in text}, baseline=saved)
    assert (same.changes, same.auc_change, same.got_worse) == ([], 0, False)
    assert same.reports - len(same.new) == len(rows_of(saved)) == 1520
    worse = kneekit.regress(extractor=lambda text: {"ACL": "ACL" in text and "Netball" not in text}, baseline=saved)
    assert worse.got_worse and "en-r1-01" in [change.report for change in worse.changes if change.worse]


def test_the_testing_kit(tmp_path, corpus):
    names = {}
    exec(PAGES["testing"]["python"][1], names)
    study = testing.write_study(tmp_path / "plain", [], seed=3, side="R", findings=["ACL"], size="small")
    testing.assert_conforms(study, names["load"](study.folder))
    dixon = testing.write_study(tmp_path / "dixon", ["dixon"], lesions="bold")
    assert testing.disagreements(dixon, names["load"](dixon.folder))

    assert isinstance(study, testing.ExpectedStudy) and isinstance(study.stacks[0], testing.ExpectedStack)
    stack = "series_uid n_slices step_mm plane weighting fat_suppressed fluid_bright side files pixels may_fill_slot"
    for found, attributes in [
        (study, "study_uid accession_number folder stacks side truth report damaged_files other_files"),
        (study.stacks[0], f"{stack} frames pixel_mm unsettled"),
        (testing.QUIRKS["dixon"], "name summary same_pixels"),
    ]:
        assert [name for name in attributes.split() if not hasattr(found, name)] == []
    assert len(testing.read_manifest(corpus)) == 35


def test_the_testing_kits_fixtures(plain_study, make_study):
    assert len(plain_study.stacks) == 6
    assert make_study("dixon", "transpose", seed=3, side="R").side == "R"


@pytest.mark.slow
def test_the_testing_kits_examples_under_pytest(tmp_path):
    for block in PAGES["testing"]["python"]:
        (tmp_path / re.match(r"# (\S+)", block)[1]).write_text(block)
    command = [sys.executable, "-m", "pytest", "-q", "-k", "any_order or transpose or truncated-header"]
    environment = {**os.environ, "PYTHONPATH": str(REPOSITORY)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "1 failed, 2 passed" in done.stdout and "test_my_loader[truncated-header]" in done.stdout, done.stdout


def test_the_labs_loss(capsys):
    exec(PAGES["lab"]["python"][0], {})
    assert capsys.readouterr().out.startswith("torch.Size([3, 12, 2])")


def test_the_labs_statistics():
    assert lab.auc_interval(0.8, positives=9, negatives=49).se == pytest.approx(0.093, abs=0.001)
    assert lab.SampleSize(0.8, prevalence=0.2).studies_for(0.02) > 58
    votes = lab.Votes.from_scores(np.array([[1, 1, 1], [0, 0, 1], [0, 0, 0], [1, 1, 0]]))
    assert list(lab.DawidSkene().fit(votes).probabilities_.argmax(axis=1)) == [1, 0, 0, 1]
    assert lab.pixel_minimum(0.8, constraint="none") != lab.pixel_minimum(0.8, constraint="column")
    assert lab.dependence(np.eye(2)).trace == 2
    assert {"swapped", "collapsed", "dependent-sources", "tie", "copied-annotations"} <= set(lab.Caution)
