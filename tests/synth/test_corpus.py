import json
import re
import shlex
import subprocess
import sys
from itertools import product

import numpy as np
import pydicom
import pytest
from click.testing import CliRunner

import kneekit
from kneekit.cli.commands.synth import command
from kneekit.errors import DataError, OutputError, RecipeError
from kneekit.findings import FINDINGS
from kneekit.synth.encoding import SYNTAXES
from kneekit.synth.plan import draw_study
from kneekit.synth.reporting import ReportNoise
from kneekit.tables.sidecar import read_sidecar
from kneekit.testing import QUIRKS, disagreements, read_manifest, write_study
from kneekit.workflows.synth import synthesise
from tests.support import REPOSITORY, rows_of
from tests.synth.folders import digests


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    root = tmp_path_factory.mktemp("corpus")
    return root, synthesise(root, 3, seed=5, workers=1)


def test_the_layout_is_the_competitions(corpus):
    root, studies = corpus
    train, truth = rows_of(root / "train.csv"), rows_of(root / "truth.csv")
    assert list(train[0]) == ["StudyInstanceUID", "Report", *FINDINGS]
    assert [row["Report"] for row in train] == [study.report for study in studies[:3]]
    assert [row["ACL"] != "" for row in train] == [True, False, False]
    assert all(train[0][name] == truth[0][name] for name in FINDINGS)
    assert truth == [{"StudyInstanceUID": s.study_uid, **{k: str(v) for k, v in s.truth.items()}} for s in studies]
    assert rows_of(root / "test.csv") == [{"StudyInstanceUID": studies[3].study_uid}]
    assert rows_of(root / "sample_submission.csv") == [rows_of(root / "test.csv")[0] | dict.fromkeys(FINDINGS, "0.5")]
    for split in ("train", "test"):
        listed = {(row["StudyInstanceUID"], row["SeriesInstanceUID"]) for row in rows_of(root / f"{split}_series.csv")}
        assert listed == {path.parts[-2:] for path in root.glob(f"{split}_series/*/*")}
    file = studies[0].stacks[0].files[0]
    header = pydicom.dcmread(file)
    uids = (header.StudyInstanceUID, header.SeriesInstanceUID, header.SOPInstanceUID)
    assert file == root / "train_series" / uids[0] / uids[1] / f"{uids[2]}.dcm"
    assert all(len(uid) == 64 and uid.is_valid for uid in uids)
    assert list(studies[0].stacks[0].files) != sorted(studies[0].stacks[0].files)


def test_a_manifest_of_format_1_opens_and_asks_nothing_about_flags(tmp_path):
    stack = {"study_uid": "1.2", "series_uid": "1.2.3", "n_slices": 1, "step_mm": 9.8, "plane": "Axial"}
    stack |= {"weighting": "PD", "fat_suppressed": True, "fluid_bright": True, "may_fill_slot": True, "side": "L"}
    stack |= {"files": ["a.dcm"], "frames": [0], "pixel_mm": [2, 2], "unsettled": []}
    record = {"study_uid": "1.2", "accession_number": "01", "folder": "train_series/1.2", "quirks": ["gap"]}
    record |= {"side": "L", "is_knee": True, "severities": {}, "stacks": [stack], "damaged_files": []}
    record |= {"other_files": [], "report": "", "report_language": "en", "report_states": {}}
    (tmp_path / "synth-manifest.json").write_text(json.dumps({"format": 1, "settings": {}, "studies": [record]}))
    (study,) = read_manifest(tmp_path)
    assert study.stacks[0].files == (tmp_path / "train_series" / "1.2" / "a.dcm",)
    for flagged in (False, True):
        assert disagreements(study, [{"SeriesInstanceUID": "1.2.3", "flagged": flagged, "PatientID": "any"}]) == []


def test_the_manifest_reads_back(corpus, tmp_path):
    root, studies = corpus
    assert read_manifest(root) == studies
    with pytest.raises(DataError, match="kneekit synth"):
        read_manifest(tmp_path)
    (tmp_path / "synth-manifest.json").write_text('{"format": 3}')
    with pytest.raises(DataError, match="Upgrade"):
        read_manifest(tmp_path)


def test_a_corpus_does_not_pass_for_a_damaged_package(corpus, cli):
    assert "neither a cache nor a package" in cli("verify", corpus[0], status=1).stderr


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_same_seed_same_bytes(corpus, tmp_path, workers):
    synthesise(tmp_path, 3, seed=5, workers=workers)
    assert digests(tmp_path) == digests(corpus[0])


def test_only_pixels_and_the_report_depend_on_the_findings(tmp_path):
    sick, well = (write_study(tmp_path / str(len(f)), "full-headers", findings=f) for f in (FINDINGS, []))
    for stack, other in zip(sick.stacks, well.stacks, strict=True):
        header_bytes = stack.files[0].stat().st_size - stack.pixels[0].nbytes
        for file, twin in zip(stack.files, other.files, strict=True):
            assert (file.name, file.read_bytes()[: header_bytes - 16]) == (
                twin.name,
                twin.read_bytes()[: header_bytes - 16],
            )


def test_studies_vary_as_real_ones_do():
    plans = [draw_study((0, 0, number)) for number in range(200)]
    assert 80 < sum(plan.side == "L" for plan in plans) < 120
    assert 80 < sum(plan.side_tagged for plan in plans) < 120
    assert {plan.vendor for plan in plans} == {"siemens", "philips", "ge", "canon"}
    assert {len(plan.series) for plan in plans} >= {3, 4, 5, 6}
    assert len({plan.series[0].stacks[0].view.spacing_mm for plan in plans}) > 20
    assert {len(draw_study((0, 0, number), "real").series) for number in range(20)} == {5, 6}


def test_a_numpy_seed_is_the_same_seed(corpus, tmp_path):
    synthesise(tmp_path / "corpus", np.int64(3), seed=np.int64(5), workers=1)
    assert digests(tmp_path / "corpus") == digests(corpus[0])
    assert write_study(tmp_path / "study", seed=np.int64(5)).study_uid == corpus[1][0].study_uid


def test_accession_numbers_are_distinct_even_without_their_zeros(corpus):
    numbers = [draw_study(key).accession_number for key in product((0, 1, 10, 99_999), (0, 1), (0, 1, 10, 10**6))]
    assert len({number.lstrip("0") for number in numbers}) == len(numbers)
    assert all(re.fullmatch(r"00\d{13}", number) for number in numbers)
    for study in corpus[1]:
        assert {pydicom.dcmread(stack.files[0]).AccessionNumber for stack in study.stacks} == {study.accession_number}


def test_the_documented_rehearsal_links_every_report_to_its_study(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (REPOSITORY / "docs/reference/phantom.md").read_text(encoding="utf-8")
    for line in re.search(r"## Rehearse.*?```sh\n(.*?)```", page, re.DOTALL)[1].splitlines():
        cli(*shlex.split(line.replace("--studies 40", "--studies 3"))[1:])
    train = {row["StudyInstanceUID"]: row["Report"] for row in rows_of("trial/train.csv")}
    assert list(rows_of("trial/reports.csv")[0]) == ["AccessionNumber", "Report"]
    assert {row["StudyInstanceUID"]: row["Report"] for row in rows_of("studies.csv")} == train
    assert [row["StudyInstanceUID"] for row in rows_of("labels.csv")] == list(train)
    assert read_sidecar("studies.csv").notices == []
    assert len(kneekit.link("trial", "trial/reports.csv").rows) == 3


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"studies": 10**7 - 1, "size": "real"}, OutputError, "MB are free"),
        ({"studies": 10**400}, RecipeError, "from 1 to"),
        ({"studies": 0}, RecipeError, "from 1 to"),
        ({"studies": 2.5}, RecipeError, "whole number"),
        ({"test_studies": -1}, RecipeError, "test_studies"),
        ({"lesions": None}, RecipeError, "lesions"),
        ({"seed": -1}, RecipeError, "seed"),
        ({"size": "rael"}, RecipeError, "Did you mean 'real'"),
        ({"annotated": 3}, RecipeError, "annotated"),
        ({"omit_rate": float("nan")}, RecipeError, "omit_rate"),
        ({"syntax": "rle", "quirks": ["jpeg-ls"]}, RecipeError, "cannot hold"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, settings, error, message):
    with pytest.raises(error, match=message):
        synthesise(tmp_path / "out", **{"studies": 2} | settings)
    assert not (tmp_path / "out").exists()


def test_a_bad_study_strikes_once_and_templates_repeat(tmp_path):
    studies = synthesise(tmp_path, 3, test_studies=0, seed=5, quirks=["bad-study"], duplicate_rate=1)
    assert [bool(study.stacks) for study in studies] == [False, True, True]
    assert len({study.report for study in studies}) == len({study.side for study in studies})


def test_the_command_writes_and_lists(tmp_path):
    arguments = [str(tmp_path), "--studies", "1", "--test-studies", "0", "--syntax", "rle", "--quirk", "flags-differ"]
    assert CliRunner().invoke(command, [*arguments, "--quirk", "t1-fat-suppressed"]).exit_code == 0
    assert pydicom.dcmread(next(tmp_path.rglob("*.dcm"))).file_meta.TransferSyntaxUID == pydicom.uid.RLELossless
    assert any(row["Fluid_Sensitive"] != row["Fat_Suppression"] for row in rows_of(tmp_path / "train_series.csv"))
    listed = CliRunner().invoke(command, ["--list-quirks"]).stdout.split()
    assert set(QUIRKS) <= set(listed)


def test_the_help_and_the_docs_keep_up():
    options = {option.name: option for option in command.params}
    assert list(options["syntax"].type.choices) == list(SYNTAXES)
    assert all(options[name].show_default == str(rate) for name, rate in vars(ReportNoise()).items())
    page = (REPOSITORY / "docs/reference/quirks.md").read_text(encoding="utf-8")
    assert [name for name in QUIRKS if f"`{name}`" not in page] == []


def test_the_generator_shares_no_code_with_the_readers_and_needs_no_test_tools():
    code = "import sys, kneekit.testing, kneekit.workflows.synth; print(*sys.modules)"
    loaded = set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    )
    assert not loaded & {
        "kneekit.stacks",
        "kneekit.dicom",
        "kneekit.imaging",
        "kneekit.reports",
        "pytest",
        "hypothesis",
        "torch",
        "pandas",
    }


@pytest.mark.slow
def test_real_size(tmp_path):
    (study,) = synthesise(tmp_path, 1, test_studies=0, size="real")
    for stack in study.stacks:
        header = pydicom.dcmread(stack.files[stack.n_slices // 2])
        assert 27 <= stack.n_slices <= 33 and 320 <= header.Rows <= 640 and len(header) > 100
        assert header.pixel_array.max() < 4096 and len(set(header.pixel_array.ravel().tolist())) > 300
