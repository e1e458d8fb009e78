"""The commands in the manual of release 0.1.0 still run: those in its blocks, and those in its prose."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kneekit
from kneekit.testing import read_manifest
from tests.release.examples import PAGES
from tests.reports.llm.stub import TORN, Stub
from tests.series import write_series
from tests.support import flags, rows_of

FLAGS = tomllib.loads(Path(__file__).with_name("flags.toml").read_text())
UID = "StudyInstanceUID"
FINDINGS = [
    *("ACL", "MCL", "Medial Meniscus", "Lateral Meniscus", "Medial OA", "Lateral OA", "PF OA", "Effusion"),
    *("Synovitis", "Baker's", "Contusion", "Fracture"),
]


def assert_complete_submission():
    submission = pd.read_csv("submission.csv")
    assert list(submission) == [UID, *FINDINGS] and submission.notna().all(axis=None)
    assert list(submission[UID]) == list(pd.read_csv("data/test.csv")[UID])
    assert set(json.loads(Path("submission.csv.json").read_text())["status"].values()) == {"ok"}


def json_of(result):
    return json.loads(result.stdout)


@pytest.mark.parametrize("command", FLAGS)
def test_every_flag_is_still_offered(cli, command):
    assert set(FLAGS[command].split()) <= set(re.findall(r"--[\w-]+", cli(*command.split(), "--help").stdout))


def test_readme(run, capsys):
    run(*PAGES["README"]["commands"])
    assert_complete_submission()
    exec(PAGES["dicom"]["python"][0], {})
    assert capsys.readouterr().out.count("'AX_FLUID_FS': (5, 32, 32)") == 30


@pytest.mark.slow
def test_competition(run):
    run(*PAGES["competition"]["commands"])
    assert_complete_submission()
    assert len(rows_of("blended.csv")) == 30 and Path("bundle/score.ipynb").is_file()
    run("kneekit blend labels.csv folds --out weighted.csv --weight 0.5,Synovitis=1.5 --weight 1")
    assert rows_of("weighted.csv") != rows_of("blended.csv")


@pytest.mark.slow
def test_hospital(run, workspace, package_dir):
    reports = pd.read_csv("data/train.csv").head(10)
    for uid in reports[UID]:
        write_series(workspace / "dicom" / uid[-12:], StudyInstanceUID=uid, AccessionNumber=uid[-8:])
    pd.DataFrame({"Accession": reports[UID].str[-8:], "Text": reports.Report}).to_excel("reports.xlsx", index=False)
    shutil.copytree(package_dir, "their-package")
    run(*PAGES["hospital"]["commands"])
    assert sorted(row[UID] for row in rows_of("predictions.csv")) == sorted(reports[UID])


def test_bundle(run, package_dir):
    shutil.copytree(package_dir, "package")
    run(*PAGES["bundle"]["commands"], extra=["--skip-wheel", "all"])
    contents = json.loads(Path("bundle/kneekit-bundle.json").read_text())
    assert {"format", "kneekit", "wheel", "pythons", "needed", "added", "sha256"} <= contents.keys()
    assert all(Path("bundle", name).is_file() for name in ("score.ipynb", "package/manifest.json", contents["wheel"]))


def test_phantom(run, workspace):
    (workspace / "data").unlink()
    small, _, odd, trial, link, labels = PAGES["phantom"]["commands"]
    run(small, trial, extra=["--studies", 2])
    run(odd, link, labels)
    assert set(read_manifest("odd")[0].quirks) == {"dixon", "transpose"}
    assert len(rows_of("data/train.csv")) == len(rows_of("labels.csv")) == 2
    assert "dixon" in run("kneekit synth --list-quirks").stdout


@pytest.mark.slow
def test_phantom_of_real_size(run):
    run(PAGES["phantom"]["commands"][1], extra=["--studies", 1, "--test-studies", 0])
    assert min(stack.n_slices for stack in read_manifest("big")[0].stacks) >= 27


@pytest.mark.slow
def test_reports(run):
    shutil.copy("data/train.csv", "train.csv")
    Path("it.toml").write_text(PAGES["reports"]["toml"][0])
    run("kneekit labels train.csv --out labels.csv", "kneekit coverage train.csv --plot coverage.png")
    assert Path("coverage.png").read_bytes().startswith(b"\x89PNG")
    uid = rows_of("train.csv")[0][UID]
    assert "ACL" in run(f"kneekit explain train.csv --study {uid} --terms --lexicon it.toml").stdout
    assert "Macro" in run("kneekit evaluate labels.csv --truth train.csv").stdout


def test_own_golden_reports(run):
    Path("my_golden").mkdir()
    Path("my_golden/en.toml").write_text(PAGES["reports"]["toml"][2])
    run(PAGES["reports"]["commands"][-1])
    assert [row["ACL__state"] for row in rows_of("my_golden/baseline.csv")] == ["present"]


@pytest.mark.slow
def test_regress(run, workspace, monkeypatch):
    Path("my_rules.py").write_text(
        "from kneekit.reports import read_report\n\n\n"
        "def extract(text, side):\n"
        "    return {finding: reading.score for finding, reading in read_report(text, side).items()}\n"
    )
    monkeypatch.syspath_prepend(workspace)
    built_in, save, against_saved, export, table, _ = PAGES["reports"]["commands"]
    run(built_in, save, against_saved, export)
    run("kneekit labels reports.csv --out its_labels.csv", extra=["--max-failed", 10**6])
    run(table)
    assert len(rows_of("before.csv")) == len(rows_of("reports.csv")) > 84 * 9


@pytest.mark.slow
def test_llm_reader(run, monkeypatch):
    pytest.importorskip("openai")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    studies = pd.read_csv("data/train.csv")
    studies.assign(Report=[f"Knee MRI {number}. {TORN} No fracture." for number in studies.index]).to_csv(
        "train.csv", index=False
    )
    labels, evaluate = PAGES["llm-reader"]["commands"]
    stub = Stub()
    try:
        run(labels.replace("http://127.0.0.1:8080/v1", stub.url), evaluate)
        kneekit.labels("train.csv", "again.csv", reader="llm", endpoint=stub.url, model="NAME")
    finally:
        stub.close()
    assert {row["ACL__state"] for row in rows_of("llm.csv")} == {"present"}
    assert rows_of("again.csv") == rows_of("llm.csv") and Path("llm.csv.journal.jsonl").is_file()


@pytest.fixture
def lab_commands(workspace):
    """The lab's commands, beside five label tables that are the truth with noise."""
    truth = pd.read_csv("data/truth.csv", index_col=UID).loc[pd.read_csv("data/train.csv")[UID]]
    for seed, name in enumerate(["rules", "llm", "a", "b", "c"]):
        noise = np.random.default_rng(seed).normal(0, 0.25, truth.shape)
        (0.3 + 0.4 * truth + noise).clip(0.01, 0.99).to_csv(f"{name}.csv")
    return PAGES["lab"]["commands"]


def test_lab_on_tables(run, lab_commands):
    compare, _, plan, compare_with_worklist, agree, fuse, _ = lab_commands
    (pair,) = json_of(run(compare, extra=["--json"]))["pairs"]
    documented = "first second difference low high bootstrap prediction_powered p_adjusted verdict reason findings"
    assert set(documented.split()) <= pair.keys()

    run(plan, extra=["--budget", 60])
    worklist, truth = pd.read_csv("worklist.csv", dtype=str), pd.read_csv("data/truth.csv", index_col=UID)
    worklist["label"] = [truth.loc[cell] for cell in zip(worklist[UID], worklist["finding"], strict=True)]
    worklist.to_csv("worklist.csv", index=False)
    assert json_of(run(compare_with_worklist, extra=["--json"]))["pairs"][0]["prediction_powered"] is not None

    run(agree, fuse)
    assert rows_of("disagreements.csv") and len(rows_of("fused.csv")) == 30


def test_lab_on_closed_forms(run):
    interval = json_of(run("kneekit lab interval --auc 0.8 --positives 9 --negatives 49 --gap 0.02 --json"))
    assert interval["low"] < 0.8 < interval["high"] and interval["se"] > 0
    assert json_of(run("kneekit lab pixel --json")) and json_of(run("kneekit lab hsic --json"))
    toy = json_of(run("kneekit lab toy --seed 0 --seeds 2 --objective joint --json", extra=["--steps", 50]))
    assert {"dice", "peak_dice", "majority_dice", "weighted_dice"} <= toy.keys()
    run("kneekit lab simulate --truth data/truth.csv --out sources")
    assert len(list(Path("sources").glob("*.csv"))) == 4


@pytest.mark.slow
def test_lab_on_models(run, lab_commands, cache_dir):
    _, compare_packages, *_, train = lab_commands
    shutil.copytree(cache_dir, "cache")
    run(train)
    assert kneekit.verify("package").problems == []
    for name in "ab":
        command = f"kneekit train cache --labels {name}.csv --studies data/train.csv --out package-{name} --fold all"
        run(command, extra=flags(["train.folds=2"]))
    assert len(json_of(run(compare_packages, extra=["--json"]))["pairs"]) == 1


@pytest.mark.slow
def test_lab_experiments(run):
    assert "dawid-skene" in run("kneekit lab simulate", extra=["--studies", 300, "--seeds", 1]).stdout
    run("kneekit lab explore --out explorer.html", extra=["--steps", 100, "--workers", 1])
    assert "</html>" in Path("explorer.html").read_text()
